//! The adapter for Python.

use serde_json::json;

use super::developer::Developer;
use super::fixtures::{expect_in_no_artifact, expect_new_random_numbers, set_secret, with_mock};
use crate::rig::{Launch, run};

const SECRET: &str = "the-first-secret-7f3a";
const EVENT: &str = r#"{"id": 7}"#;

/// Made by another implementation than the guest's.
fn signature(developer: &Developer, secret: &str) -> String {
    let script =
        "import hmac, sys; print(hmac.digest(*(a.encode() for a in sys.argv[1:]), 'sha256').hex())";
    format!(
        "sha256={}",
        run(developer.command("python3").args(["-c", script, secret, EVENT])).stdout.trim()
    )
}

#[test]
fn a_flask_webhook_runs_unmodified() {
    let (server, mock, origin) = with_mock();
    let developer = Developer::of(&server);
    developer.copy("server/tests/projects/flask", "hook");
    let mut deploy = developer.berth(&[
        "deploy",
        "hook",
        "--env",
        &format!("API={origin}"),
        "--allow-outbound",
        &origin,
    ]);
    let output = run(deploy.args(["--limit", "cpu_ms=10000"]).env("WEBHOOK_SECRET", SECRET));
    assert!(output.success && output.stderr.contains("stopped at KeyError"), "{}", output.stderr);
    expect_in_no_artifact(&server, SECRET);

    let function = server.function("default", "hook");
    function.get("/random").expect(500);
    server.await_log(&["KeyError", "WEBHOOK_SECRET"]);
    let send = |secret| {
        let request =
            function.request("POST", "/webhook").header("Content-Type", "application/json");
        request.header("X-Signature", signature(&developer, secret)).send_body(EVENT)
    };
    for (right, wrong) in [(SECRET, "second"), ("second", SECRET)] {
        set_secret(&server, "hook", "WEBHOOK_SECRET", right);
        send(wrong).expect(401);
        assert_eq!(
            send(right).expect(200).json(),
            json!({"told": 200, "length": 100_000, "keys": ["event:7"]})
        );
    }
    assert_eq!(server.admin("GET", "/v1/tenants/default/kv/default/event:7", "").ok(), EVENT);
    assert_eq!(mock.heads().iter().filter(|head| head.starts_with("post /told")).count(), 2);
    assert!(function.get("/elsewhere").ok().contains("HttpRequestDenied"));

    expect_new_random_numbers(&function);
    assert_eq!(function.get("/hello/%3C%C3%A9%3E").ok(), "<p>Hello, &lt;é&gt;</p>");
    assert_eq!(function.get("/late").ok(), "1/2");
    assert_eq!(function.get("/files").ok(), "app.py hello.html");
    let broken = function.get("/broken");
    assert!(!broken.whole || broken.status >= 500, "{broken:?}");
}

#[test]
fn a_snapshot_is_used_only_while_it_is_right() {
    let server = Launch::new().start();
    let developer = Developer::of(&server);
    developer.write("plain/key.pem", SECRET);
    developer
        .write("plain/settings/__init__.py", "import os\nKEY = os.environ.get('KEY', 'unset')\n");
    developer.write(
        "plain/main.py",
        "import os, random, time\nfrom settings import KEY\n\
         own, seeded, imported = random.Random(), random.Random(1), time.time_ns()\n\
         def application(environ, start):\n    \
             start('200 OK', [])\n    \
             yield {'/random': f'{random.random()} {own.random()} {os.urandom(16).hex()}',\n      \
                 '/key': f\"{KEY} {os.path.exists('key.pem')} {seeded.randrange(100)}\",\n      \
                 '/imported': str(imported)}[environ['PATH_INFO']].encode()\n",
    );
    developer.run(&["deploy", "plain", "--env", "OTHER=1"]);
    let function = server.function("default", "plain");
    expect_new_random_numbers(&function);
    assert_eq!(function.get("/key").ok(), "unset False 17");
    assert_eq!(function.get("/imported").ok(), function.get("/imported").ok());
    set_secret(&server, "plain", "KEY", "set");
    assert_eq!(function.get("/key").ok(), "set False 17");
    assert_ne!(function.get("/imported").ok(), function.get("/imported").ok());
}

#[test]
fn what_cannot_work_fails_the_build_by_name() {
    let server = Launch::new().start();
    let developer = Developer::of(&server);
    developer.write("a/pyproject.toml", "[project]\nname = \"a\"\ndependencies = [\"bcrypt\"]\n");
    for (source, cause) in [
        (
            "def later():\n    import bcrypt\n",
            "app.py, line 2: cannot import bcrypt: the package bcrypt needs the native extension",
        ),
        ("import absent\n", "is it in requirements.txt?"),
        ("import os\nos.getenv('A')\nmisspelt()\n", "\"app.py\", line 3"),
        ("async def app(scope, receive, send): pass\n", "app is an ASGI application"),
        ("", "no WSGI application named app"),
    ] {
        developer.write("a/app.py", source);
        let said = developer.fails(&["deploy", "a"]);
        assert!(said.contains(cause), "{said}");
    }
}
