//! The commands that a tenant and an operator run against a server.

use std::fs::{self, File};
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::{Launch, Output, Server, berth, guests, run};

/// Someone on another machine, with a token and a folder.
struct User<'a> {
    server: &'a Server,
    token: String,
    home: TempDir,
}

impl<'a> User<'a> {
    fn new(server: &'a Server, token: &str) -> Self {
        Self { server, token: token.trim().to_owned(), home: TempDir::new().unwrap() }
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs::write(self.home.path().join(name), bytes).unwrap();
        self
    }

    /// Runs `berth WORDS`, with the file `stdin` as its input if there is one.
    fn attempt(&self, words: &str) -> Output {
        let mut command = berth(self.home.path());
        command
            .env("BERTH_URL", self.server.admin_address.to_string())
            .env("BERTH_TOKEN", &self.token);
        if let Ok(input) = File::open(self.home.path().join("stdin")) {
            command.stdin(input);
        }
        run(command.args(words.split(' ')))
    }

    #[track_caller]
    fn run(&self, words: &str) -> String {
        let output = self.attempt(words);
        assert!(output.success, "berth {words}: {output:?}");
        output.stdout
    }

    #[track_caller]
    fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{words} --json"))).unwrap()
    }

    #[track_caller]
    fn fails(&self, words: &str, cause: &str) {
        let output = self.attempt(words);
        assert!(!output.success && output.stderr.contains(cause), "berth {words}: {output:?}");
    }
}

#[test]
fn a_tenant_is_set_up_and_then_releases_and_rolls_back_by_itself() {
    let server = Launch::new().start();
    let operator = User::new(&server, &server.token);
    operator.run(
        "tenant create acme --domain acme.example --quota functions=5 --quota limits.cpu_ms=5000",
    );
    operator.fails("tenant create acme", "exists");
    operator.fails("tenant update acme --quota funtions=1", "`functions`");
    let tenant =
        User::new(&server, &operator.run("token create --tenant acme --expires 1h --note ci"));
    let answer = |path: &str| server.request("GET", "acme.example", path).send().ok();

    tenant.write("shop.wasm", server.probe_artifact());
    let deployed = tenant.run("deploy shop.wasm --route acme.example --env V=1");
    assert!(deployed.ends_with("/acme/shop/\n"), "{deployed}");
    tenant.run("configure shop --env V=2 --no-activate");
    tenant.run("configure shop --env V=3 --limit memory_mib=64 --if-match 2");
    tenant.fails("configure shop --env V=4 --if-match 2", "version 3");
    assert_eq!(answer("/env"), "V=3\n");
    // Version 2 never served, so it is nothing to go back to.
    assert_eq!(tenant.json("rollback shop"), json!({"1": 100}));
    assert_eq!(answer("/env"), "V=1\n");
    tenant.fails("rollback shop", "--to");
    tenant.run("traffic shop 1=90 3=10%");
    assert_eq!(tenant.json("traffic --name shop"), json!({"1": 90, "3": 10}));
    let listed = tenant.run("list");
    assert!(
        listed.starts_with("NAME  SERVING") && listed.contains("shop  1 (90%), 3 (10%)  packed"),
        "{listed}"
    );
    tenant.run("rollback shop --to 2");
    tenant.run("delete shop --version 1");
    assert_eq!(tenant.run("versions shop").lines().count(), 3);

    tenant.write("stdin", "\u{feff}hunter2\r\n").run("secret set KEY --name shop");
    assert_eq!(answer("/env"), "KEY=hunter2\nV=2\n");
    tenant.fails("secret set KEY=hunter2 --name shop", "standard input");
    assert_eq!(tenant.json("secret list shop")[0]["name"], "KEY");
    assert_eq!(operator.json("secret rotate-key")["secrets"], 1);
    tenant.run("secret delete KEY --name shop");
    assert!(tenant.run("audit").contains("secret.delete"));
    assert!(
        operator.run("usage --csv --from 2020-01-01").lines().nth(1).unwrap().contains(",acme,")
    );

    operator.run("tenant suspend acme");
    assert!(operator.run("tenant list").contains("suspended"));
    tenant.fails("delete shop", "suspended");
    operator.run("tenant resume acme");
    tenant.run("delete shop");
    tenant.fails("tenant list", "403");
    let id = operator.json("token list --tenant acme")[0]["id"].as_str().unwrap().to_owned();
    operator.run(&format!("token revoke {id} --tenant acme"));
    tenant.fails("list", "revoked");
    operator.run("tenant delete acme");
    operator.fails("tenant show acme", "no tenant acme");
}

#[test]
fn a_manifest_names_the_function_and_its_settings() {
    let server = Launch::new().start();
    server.create_tenant("acme", json!({"domains": ["acme.example"]}));
    let user = User::new(&server, &server.token);
    let head = "\u{feff}name = \"shop\"\r\ntenant = \"acme\"\r\nartifact = \"app.wasm\"\r\nroutes = [\"acme.example/*\"]\r\n";
    user.write("app.wasm", server.probe_artifact())
        .write("other.wasm", guests::silent_component("", ""));
    user.write(
        "berth.toml",
        format!("{head}[limits]\r\nmemory_mib = 64\r\n[env]\r\nA = \"x\"\r\nPORT = 80\r\n"),
    );
    assert_eq!(user.json("deploy")["settings"]["limits"]["memory_mib"], 64);
    let variables = || server.request("GET", "acme.example", "/env").send().ok();
    assert_eq!(variables(), "A=x\nPORT=80\n");

    // What is taken out of a section goes, and flags come on top.
    user.write("berth.toml", format!("{head}[limits]\n[env]\nA = \"y\"\n"));
    assert_eq!(user.json("deploy app.wasm --env B=z")["settings"]["limits"]["memory_mib"], 128);
    assert_eq!(variables(), "A=y\nB=z\n");
    assert_eq!(user.json("rollback"), json!({"1": 100}));
    assert_eq!(user.json("traffic shop"), json!({"1": 100}));
    assert_eq!(
        user.json("deploy other.wasm")["url"],
        format!("http://{}/default/other/", server.address)
    );

    for (text, cause) in [
        ("[limits]\nmemory = 1", "line 2"),
        ("[limits]\nmemory = 1", "`memory_mib`"),
        ("[env]\nV = 1.10", "quotes"),
        ("routes = [\"https://acme.example\"]", "no scheme"),
        ("name = \"My Shop\"", "My Shop"),
        ("", "artifact"),
    ] {
        user.write("berth.toml", text).fails("deploy", cause);
    }
}

#[test]
fn a_guests_output_cannot_drive_the_terminal_or_forge_a_line() {
    let server = Launch::new().start();
    let probe = server.probe_with(json!({"env": {"A": "\u{1b}[2J\u{9b}1m\u{202e}\rforged"}}));
    let responses = ["/log-env?padding=0", "/trap"].map(|path| probe.get(path));
    let user = User::new(&server, &server.token);
    let (text, lines) = (user.run("logs probe"), user.run("logs probe --json"));
    for printed in [&text, &lines] {
        assert!(
            printed.is_ascii() && !printed.replace('\n', "").contains(char::is_control),
            "{printed:?}"
        );
    }
    assert!(text.contains("forged") && text.contains("trap_on_purpose"), "{text}");
    assert!(
        text.lines().all(|line| responses.iter().any(|response| line.contains(response.id()))),
        "{text}"
    );
    assert_eq!(
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>(),
        server.list("/v1/tenants/default/functions/probe/logs")
    );
    assert_eq!(user.run(&format!("logs probe --request {}", responses[0].id())).lines().count(), 1);

    let followed = std::thread::scope(|scope| {
        let follower = scope.spawn(|| user.attempt("logs probe --follow"));
        // It ends with its function, and is refused if it came too late for that.
        std::thread::sleep(std::time::Duration::from_secs(2));
        server.admin("DELETE", "/v1/tenants/default/functions/probe", "").expect(204);
        follower.join().unwrap()
    });
    assert!(followed.stdout == text || followed.stderr.contains("no function"), "{followed:?}");
}

#[test]
fn completions_offer_the_commands_that_are_not_hidden() {
    for shell in ["bash", "zsh", "fish"] {
        let script = run(berth(Path::new("/")).args(["completions", shell])).stdout;
        assert!(
            script.contains("rollback")
                && script.contains("no-activate")
                && !script.contains("internal-compile")
        );
    }
}
