//! The scheme and the client's address, as guests and the access log have them.

use crate::matrix::Target;
use crate::rig::{PROBE_HOST, Protocol};

const CGI: Target = Target { backend: "packed", probe: "probe-cgi" };

#[test]
fn a_scripts_variables_follow_the_connection() {
    let site = Protocol::Http2Tls.start(CGI.launch());
    site.server.probe();
    let host = format!("Host: {PROBE_HOST}");
    let variables =
        site.send("/env?all=true", &["-H", &host, "-H", "X-Forwarded-Proto: http"]).ok();
    let url = format!("X_FULL_URL=https://{PROBE_HOST}/env?all=true");
    for line in
        ["HTTPS=on", "SERVER_PORT=443", "SERVER_PROTOCOL=HTTP/2.0", "REMOTE_ADDR=127.0.0.1", &url]
    {
        assert!(variables.lines().any(|one| one == line), "no {line} in {variables}");
    }
}

#[test]
fn a_trusted_proxy_names_the_client() {
    let launch = CGI.launch().set("routing.trusted_proxies", ["127.0.0.0/8", "10.0.0.0/8"]);
    let server = launch.set("log.access", true).start();
    let probe = server.probe();
    for (chain, client) in [
        ("192.0.2.1", "192.0.2.1"),
        ("198.51.100.9, 192.0.2.1, 10.0.0.1", "192.0.2.1"),
        ("198.51.100.9\r\nX-Forwarded-For: 192.0.2.1:4711", "192.0.2.1"),
        ("[2001:db8::1]:4711", "2001:db8::1"),
        ("10.0.0.2,10.0.0.1", "10.0.0.2"),
        ("192.0.2.1, unknown", "127.0.0.1"),
        ("", "127.0.0.1"),
    ] {
        let response =
            probe.request("GET", "/env?all=true").header("X-Forwarded-For", chain).send();
        server.await_log(&[response.id(), &format!("client={client} ")]);
        assert!(response.ok().contains(&format!("REMOTE_ADDR={client}\n")), "for {chain}");
    }
}

#[test]
fn only_a_trusted_proxy_names_the_scheme() {
    for probe in ["probe", "probe-cgi"] {
        for (proxies, scheme) in [("127.0.0.0/8", "https"), ("192.0.2.0/24", "http")] {
            let launch = Target { backend: "packed", probe }.launch();
            let server = launch.set("routing.trusted_proxies", [proxies]).start();
            let request = server.probe().request("GET", "/dump");
            assert_eq!(request.send().seen(":scheme"), ["http"]);
            assert_eq!(
                request.header("X-Forwarded-Proto", "HTTPS").send().seen(":scheme"),
                [scheme]
            );
        }
    }
}
