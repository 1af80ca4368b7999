//! Which certificate a client gets, and what comes of a changed or a broken one.

use std::fs;

use rustix::process::Signal;

use crate::rig::{Authority, Launch, Server, curl, eventually, run};

/// The common name of the certificate that is served for `host`.
fn served(server: &Server, host: &str) -> String {
    let mut curl = curl();
    curl.args(["--insecure", "--verbose", "--connect-to", &format!("::{}", server.address)]);
    let said = run(curl.arg(format!("https://{host}/"))).stderr;
    let name = said.lines().find_map(|line| line.split_once("subject: CN="));
    name.unwrap_or_else(|| panic!("no certificate in {said}")).1.to_owned()
}

fn with_site(authority: &Authority) -> Launch {
    let launch = Launch::new().set("tls.certificates", ["site.crt"]).set("tls.keys", ["site.key"]);
    authority.issue(launch.home(), "site", "first", &["localhost", "127.0.0.1"]);
    launch
}

#[test]
fn the_name_that_a_client_asks_for_chooses_the_certificate() {
    let authority = Authority::new();
    let launch = with_site(&authority).set("tls.folder", "more");
    let more = launch.home().join("more");
    authority.issue(&more, "a", "wildcard", &["*.acme.localhost"]);
    authority.issue(&more, "b", "exact", &["other.localhost", "Shop.acme.localhost"]);
    let server = launch.start();
    for (host, label) in [
        ("shop.acme.localhost", "exact"),
        ("SHOP.acme.localhost", "exact"),
        ("other.localhost", "exact"),
        ("blog.acme.localhost", "wildcard"),
        ("a.blog.acme.localhost", "first"),
        ("acme.localhost", "first"),
        ("127.0.0.1", "first"),
    ] {
        assert_eq!(served(&server, host), label, "for {host}");
    }
    authority.issue(&more, "c", "added", &["acme.localhost"]);
    fs::remove_file(more.join("b.crt")).unwrap();
    eventually("the folder is read again", || {
        served(&server, "acme.localhost") == "added"
            && served(&server, "shop.acme.localhost") == "wildcard"
    });
}

#[test]
fn a_good_certificate_replaces_the_old_and_a_broken_one_changes_nothing() {
    let authority = Authority::new();
    let server = with_site(&authority).start();
    let home = server.launch.home();
    server.signal(Signal::HUP);
    server.await_log(&["reloaded the certificates"]);

    authority.issue(home, "next", "second", &["localhost"]);
    fs::rename(home.join("next.crt"), home.join("site.crt")).unwrap();
    server.await_log(&["keeping the old", "site.key does not match", "site.crt"]);
    assert_eq!(served(&server, "localhost"), "first");

    fs::rename(home.join("next.key"), home.join("site.key")).unwrap();
    eventually("the new one is served", || served(&server, "localhost") == "second");
}

#[test]
fn a_broken_certificate_or_key_stops_the_start_and_is_named() {
    let authority = Authority::new();
    let pem = |label| format!("-----BEGIN {label}-----\nAAAA\n-----END {label}-----\n");
    for (file, contents, complaint) in [
        ("site.crt", None, "cannot read site.crt"),
        ("site.key", None, "cannot read site.key"),
        ("site.crt", Some(String::new()), "site.crt holds no certificate"),
        (
            "site.crt",
            Some("-----BEGIN CERTIFICATE-----\nAAAA\n".into()),
            "site.crt is not valid PEM",
        ),
        ("site.crt", Some(pem("CERTIFICATE")), "site.crt is not valid X.509"),
        ("site.key", Some(pem("ENCRYPTED PRIVATE KEY")), "site.key holds no unencrypted"),
        ("site.key", Some(pem("PRIVATE KEY")), "site.key is not RSA"),
        (
            "site.key",
            Some(rcgen::KeyPair::generate().unwrap().serialize_pem()),
            "site.key does not match",
        ),
    ] {
        let launch = with_site(&authority);
        let path = launch.home().join(file);
        contents.map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text)).unwrap();
        let said = launch.refusal();
        assert!(said.contains(complaint), "{said}");
    }
    assert!(with_site(&authority).set("tls.keys", ["a", "b"]).refusal().contains("tls.keys"));
    let said = Launch::new().set("admin_tls.folder", ".").refusal();
    assert!(said.contains("admin_tls") && said.contains("NAME.crt"), "{said}");
}

#[test]
fn urls_say_https_and_a_plain_client_is_told_so() {
    let authority = Authority::new();
    let launch =
        with_site(&authority).set("tls.certificates", ["both.pem"]).set("tls.keys", [""; 0]);
    let both = ["site.key", "site.crt"].map(|file| fs::read(launch.home().join(file)).unwrap());
    fs::write(launch.home().join("both.pem"), both.concat()).unwrap();
    let server = launch.start();

    let url = format!("https://{}/default/hello/", server.address);
    assert!(fs::read_to_string(server.launch.home().join("stdout")).unwrap().contains(&url));
    let hello = server.admin("GET", "/v1/tenants/default/functions/hello", "").json();
    assert_eq!(hello["url"], url);
    for version in ["1.2", "1.3"] {
        let fetched =
            run(curl().args(["--tls-max", version, &url, "--cacert"]).arg(authority.file()));
        assert_eq!(fetched.stdout, "Hello from Berth!\n", "{fetched:?}");
    }
    let plain = server.function("default", "hello").get("/").expect(400);
    assert!(plain.text().ends_with("use https://\n"), "{plain:?}");
}
