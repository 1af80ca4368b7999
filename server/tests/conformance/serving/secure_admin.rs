//! The admin port under TLS and HTTP/2, and the commands that reach it.

use std::path::Path;

use crate::rig::{Authority, Launch, Server, berth, curl, guests, run};

fn start(authority: &Authority, names: &[&str]) -> Server {
    let launch = Launch::new().set("admin_tls.certificates", ["admin.crt"]);
    authority.issue(launch.home(), "admin", "admin", names);
    launch.set("admin_tls.keys", ["admin.key"]).start()
}

#[test]
fn commands_on_the_servers_machine_need_no_settings() {
    let authority = Authority::new();
    // Not for the address that they use.
    let server = start(&authority, &["admin.example"]);
    let home = server.launch.home();
    let mut deploy = berth(home);
    // Away from the server's berth.toml, which is no function's.
    deploy.current_dir(server.launch.data()).arg("deploy").arg(guests::path("probe"));
    let deployed = run(&mut deploy);
    assert!(deployed.success, "{deployed:?}");

    authority.issue(home, "admin", "renewed", &["admin.example"]);
    server.await_log(&["reloaded the certificates"]);
    assert!(run(berth(home).arg("list")).stdout.contains("probe"));

    // Whoever else gets the port does not get the token.
    let (file, other) =
        (server.launch.data().join("server.json"), start(&authority, &["127.0.0.1"]));
    let [own, others] = [&server, &other].map(|server| server.admin_address.to_string());
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replace(&own, &others)).unwrap();
    assert!(run(berth(home).arg("list")).stderr.contains("invalid peer certificate"));
}

#[test]
fn commands_elsewhere_check_the_certificate() {
    let (authority, elsewhere) = (Authority::new(), tempfile::tempdir().unwrap());
    let server = start(&authority, &["localhost"]);
    let list = |origin: &str, trusted: Option<&Path>| {
        let mut command = berth(elsewhere.path());
        command.env("BERTH_URL", format!("{origin}:{}", server.admin_address.port()));
        command.env("BERTH_TOKEN", &server.token).envs(trusted.map(|file| ("BERTH_CA_FILE", file)));
        run(command.arg("list"))
    };
    let (file, stranger) = (authority.file(), Authority::new());
    assert!(list("https://localhost", Some(&file)).stdout.contains("hello"));
    assert!(list("https://127.0.0.1", Some(&server.launch.home().join("admin.crt"))).success);
    for (refused, advice) in [
        (list("https://localhost", None), "--ca-file"),
        (list("https://localhost", Some(&stranger.file())), "--ca-file"),
        (list("https://127.0.0.1", Some(&file)), "use a name"),
        (list("https://localhost", Some(Path::new("missing.pem"))), "missing.pem"),
        (list("http://localhost", None), "https://"),
    ] {
        assert!(!refused.success && refused.stderr.contains(advice), "{refused:?}");
    }
}

#[test]
fn the_admin_port_speaks_http2() {
    let authority = Authority::new();
    for (server, scheme, how) in [
        (start(&authority, &["127.0.0.1"]), "https", "--http2"),
        (Launch::new().start(), "http", "--http2-prior-knowledge"),
    ] {
        let mut curl = curl();
        curl.args([how, "-XPUT", "-d{}", "--write-out", " %{http_version} %{response_code}"]);
        curl.args(["--oauth2-bearer", &server.token, "--cacert"]).arg(authority.file());
        let put = run(curl.arg(format!("{scheme}://{}/v1/tenants/acme", server.admin_address)));
        assert!(put.stdout.ends_with(" 2 201"), "{put:?}");
    }
}
