//! How `allow_outbound` is read, printed and matched.

use crate::network::{Denial, Host, Network, Origin, Rule, Scheme};

fn network(rules: &[Rule]) -> Network<'_> {
    Network { rules, private: &[], admin: ([127, 0, 0, 1], 9000).into() }
}

fn ask(rule: &str, scheme: Scheme, authority: &str) -> Result<(), Denial> {
    let origin = Origin::parse(scheme, authority).unwrap();
    network(&[rule.parse().unwrap()]).destination(origin).map(drop)
}

fn matches(rule: &str, authority: &str) -> bool {
    ask(rule, Scheme::Https, authority).is_ok()
}

fn assert_refused(texts: &[&str], why: &str) {
    for text in texts {
        let parsed = text.parse::<Rule>();
        assert!(parsed.as_ref().is_err_and(|error| error.contains(why)), "{text}: {parsed:?}");
    }
}

#[test]
fn a_rule_prints_in_one_spelling_that_reads_back_the_same() {
    for (written, printed) in [
        ("HTTPS://API.Example.COM.:443/", "https://api.example.com"),
        ("http://example.com:80", "http://example.com"),
        ("http://example.com:443", "http://example.com:443"),
        ("https://*.Example.com.:*", "https://*.example.com:*"),
        ("tcp://*:5432", "tcp://*:5432"),
        ("https://[2001:DB8:0::1]", "https://[2001:db8::1]"),
        ("tcp://[::ffff:10.0.0.1]:1", "tcp://10.0.0.1:1"),
    ] {
        let rule: Rule = written.parse().unwrap();
        assert_eq!(rule.to_string(), printed);
        assert_eq!(printed.parse(), Ok(rule));
    }
}

#[test]
fn a_rule_needs_a_known_scheme_and_a_real_port() {
    assert_refused(&["", "*", "a.test", "ftp://a.test", "*://a.test"], "must begin with");
    assert_refused(&["tcp://a.test"], "needs a port");
    assert_refused(&["tcp://a:0", "tcp://a:65536", "tcp://a:+1", "http://a:"], "1 to 65535");
}

#[test]
fn user_info_and_paths_are_refused() {
    let texts =
        ["http://u@a", "http://u:p@a", "http://a/v1", "http://a//", "http://a?q", "http://a#f"];
    assert_refused(&texts, "no path and no user");
    for authority in ["good.test@evil.test", "good.test:443@evil.test", "evil.test/.good.test", "*"]
    {
        assert!(Origin::parse(Scheme::Https, authority).is_err(), "{authority}");
    }
}

#[test]
fn a_name_is_ascii_labels_of_bounded_length() {
    assert_refused(
        &["http://", "http://a..b", "http://a..", "http://bü.test", "http://a b"],
        "ASCII",
    );
    let parses = |name: String| name.parse::<Host>().is_ok();
    assert!(parses("a".repeat(63)) && !parses("a".repeat(64)));
    assert!(parses("a.".repeat(126) + "a") && !parses("a.".repeat(126) + "aa"));
}

#[test]
fn a_wildcard_stands_for_whole_leading_labels_only() {
    for host in ["a.example.com", "a.b.example.com", "A.EXAMPLE.com."] {
        assert!(matches("https://*.example.com", host), "{host}");
    }
    for host in ["example.com", "badexample.com", "a.example.com.evil.test", "8.8.8.8"] {
        assert!(!matches("https://*.example.com", host), "{host}");
    }
    assert_refused(&["http://*a.test", "http://a.*.test", "http://*.*", "http://*."], "ASCII");
    assert_refused(&["http://*.10.0.0.1"], "only a name");
}

#[test]
fn a_plain_name_matches_itself_whatever_its_case_or_final_dot() {
    assert!(matches("https://example.com", "EXAMPLE.com."));
    assert!(matches("https://Example.com.", "example.com"));
    assert!(!matches("https://example.com", "www.example.com"));
}

#[test]
fn the_port_and_the_scheme_must_match_even_for_any_host() {
    assert!(matches("https://*", "a.test:443") && matches("https://*", "[2001:db8::1]"));
    assert!(!matches("https://*", "a.test:8443") && !matches("https://*:8443", "a.test"));
    assert!(matches("https://*:*", "a.test:8443"));
    assert!(!matches("http://*:*", "a.test") && !matches("tcp://*:*", "a.test"));
}

#[test]
fn an_address_in_disguise_is_neither_a_rule_nor_an_origin() {
    for host in
        ["2130706433", "0x7f.1", "0X7F000001", "017700000001", "127.1", "0177.0.0.1", "127.1."]
    {
        assert_refused(&[&format!("http://{host}")], "four decimal numbers");
        assert!(Origin::parse(Scheme::Http, host).is_err(), "{host}");
    }
    assert_eq!("1.0x7f.test".parse(), Ok(Host::Name("1.0x7f.test".into())));
}

#[test]
fn an_ipv6_address_needs_brackets_and_has_no_zone() {
    for host in ["[fe80::1%eth0]", "[fe80::1%251]:80", "::1", "[::1", "[127.0.0.1]"] {
        assert!(Origin::parse(Scheme::Http, host).is_err(), "{host}");
    }
    assert!(matches("https://127.0.0.1", "[::ffff:7f00:1]"));
    assert!(!matches("https://127.0.0.1", "[64:ff9b::7f00:1]"));
}

#[test]
fn a_lookup_needs_a_tcp_rule_for_its_host() {
    let rules = ["tcp://db.test:5432", "https://web.test"].map(|rule| rule.parse().unwrap());
    let lookup = |host: &str| network(&rules).lookup(host.parse().unwrap());
    assert_eq!(lookup("DB.test").unwrap().host(), &Host::Name("db.test".into()));
    assert_eq!(
        lookup("web.test").unwrap_err().to_string(),
        r#"add "tcp://web.test:PORT" to the function's allow_outbound"#
    );
}

#[test]
fn a_denial_names_the_rule_that_would_allow_it() {
    let denial = ask("https://a.test", Scheme::Http, "B.test:81").unwrap_err();
    assert_eq!(denial.to_string(), r#"add "http://b.test:81" to the function's allow_outbound"#);
    assert_eq!(ask("http://b.test:81", Scheme::Http, "B.test:81"), Ok(()));
}
