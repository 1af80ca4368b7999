//! A rule has one meaning however it is spelled, and allows only what its text says.

use std::net::IpAddr;

use crate::network::{Host, Network, Origin, Rule, Scheme};

fn allows(rule: &Rule, origin: &Origin) -> bool {
    let (rules, admin) = (std::slice::from_ref(rule), ([127, 0, 0, 1], 8081).into());
    Network { rules, private: &[], admin }.destination(origin.clone()).is_ok()
}

/// The scheme, the host and any port, of the one spelling.
fn parts(text: &str) -> (&str, &str, Option<&str>) {
    let (scheme, rest) = text.split_once("://").unwrap();
    let end = rest.find(']').map(|bracket| bracket + 1).or(rest.find(':')).unwrap_or(rest.len());
    (scheme, &rest[..end], rest[end..].strip_prefix(':'))
}

/// An input is a rule, a space, and what a guest asks for.
#[test]
fn fuzz_rules() {
    let examples = [
        "https://api.example.com API.example.com.:443",
        "HTTP://*.example.org:8080/ a.b.example.org:8080",
        "tcp://[::ffff:192.0.2.1]:* 192.0.2.1:5432",
        "https://*:* [2001:db8::1]:1",
    ];
    berth_fuzz::run(&examples, |input| {
        let text = String::from_utf8_lossy(input);
        let (rule, authority) = text.split_once(' ').unwrap_or((&text, ""));
        let Ok(rule) = rule.parse::<Rule>() else { return false };
        let spelled = rule.to_string();
        assert_eq!(spelled.parse(), Ok(rule.clone()));
        let (scheme, hosts, port) = parts(&spelled);
        let schemes = [Scheme::Http, Scheme::Https, Scheme::Tcp];
        for origin in schemes.iter().flat_map(|&scheme| Origin::parse(scheme, authority)) {
            let asked = origin.to_string();
            assert!(allows(&asked.parse().unwrap(), &origin));
            assert!(!matches!(&origin.host, Host::Name(name) if name.parse::<IpAddr>().is_ok()));
            let asked = parts(&asked);
            let has_host = hosts
                .strip_prefix('*')
                .map_or(hosts == asked.1, |end| end.is_empty() || asked.1.ends_with(end));
            let has_port = port == Some("*") || port == asked.2;
            assert_eq!(allows(&rule, &origin), scheme == asked.0 && has_host && has_port);
        }
        true
    });
}
