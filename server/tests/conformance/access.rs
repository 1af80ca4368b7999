//! Every route, with every kind of token.

use std::collections::BTreeSet;

use serde_json::json;

use crate::rig::{Launch, Response, Server, eventually, guests};
use crate::stores::Store;

on_both_stores! {
    the_table_has_every_route_of_the_openapi_document,
    a_token_is_shown_once_stored_hashed_and_lasts_through_a_restart,
    a_deploy_does_not_outlast_its_token,
}

/// Who may use a route.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    Nothing,
    AnyToken,
    /// An operator, or any read-only token.
    Metrics,
    /// A token for the whole server.
    Overview,
    Operator,
    /// A token for the whole server or for that tenant.
    Read,
    Write,
}

/// Each route with its body and its status on success, in an order in which they all succeed.
const ROUTES: &[(&str, &str, Needs, &str, u16)] = &[
    ("GET", "/healthz", Needs::Nothing, "", 200),
    ("GET", "/readyz", Needs::Nothing, "", 200),
    ("GET", "/v1/whoami", Needs::AnyToken, "", 200),
    ("GET", "/v1/backends", Needs::AnyToken, "", 200),
    ("GET", "/v1/stats", Needs::AnyToken, "", 200),
    ("GET", "/v1/timeline", Needs::AnyToken, "", 200),
    ("GET", "/v1/requests", Needs::AnyToken, "", 200),
    ("GET", "/v1/functions", Needs::AnyToken, "", 200),
    ("GET", "/metrics", Needs::Metrics, "", 200),
    ("GET", "/v1/tenants", Needs::Overview, "", 200),
    ("GET", "/v1/tokens", Needs::Overview, "", 200),
    ("GET", "/v1/nodes", Needs::Overview, "", 200),
    ("GET", "/v1/audit", Needs::Overview, "", 200),
    ("GET", "/v1/usage", Needs::Overview, "", 200),
    ("GET", "/v1/backup", Needs::Operator, "", 200),
    ("POST", "/v1/secrets/rotate", Needs::Operator, "", 200),
    ("POST", "/v1/tokens", Needs::Operator, "{}", 201),
    ("DELETE", "/v1/tokens/{id}", Needs::Operator, "", 204),
    ("GET", "{t}", Needs::Read, "", 200),
    ("PUT", "{t}", Needs::Operator, "{}", 200),
    ("PATCH", "{t}", Needs::Operator, "{}", 200),
    ("GET", "{t}/audit", Needs::Read, "", 200),
    ("GET", "{t}/usage", Needs::Read, "", 200),
    ("GET", "{t}/tokens", Needs::Read, "", 200),
    ("POST", "{t}/tokens", Needs::Operator, "{}", 201),
    ("DELETE", "{t}/tokens/{id}", Needs::Operator, "", 204),
    ("GET", "{t}/kv/{store}", Needs::Read, "", 200),
    ("GET", "{t}/kv/{store}/{key}", Needs::Read, "", 200),
    ("PUT", "{t}/kv/{store}/{key}", Needs::Write, "value", 200),
    ("DELETE", "{t}/kv/{store}/{key}", Needs::Write, "", 204),
    ("GET", "{t}/functions", Needs::Read, "", 200),
    ("GET", "{fn}", Needs::Read, "", 200),
    ("PUT", "{fn}", Needs::Write, "artifact", 201),
    ("PATCH", "{fn}", Needs::Write, "{}", 200),
    ("GET", "{fn}/logs", Needs::Read, "", 200),
    ("GET", "{fn}/rollout", Needs::Read, "", 200),
    ("GET", "{fn}/traffic", Needs::Read, "", 200),
    ("PUT", "{fn}/traffic", Needs::Write, r#"{"2": 100}"#, 200),
    ("GET", "{fn}/versions", Needs::Read, "", 200),
    ("GET", "{fn}/versions/{version}", Needs::Read, "", 200),
    ("DELETE", "{fn}/versions/{version}", Needs::Write, "", 204),
    ("GET", "{fn}/secrets", Needs::Read, "", 200),
    ("PUT", "{fn}/secrets/{name}", Needs::Write, "value", 200),
    ("DELETE", "{fn}/secrets/{name}", Needs::Write, "", 204),
    ("DELETE", "{fn}", Needs::Write, "", 204),
    ("DELETE", "{t}", Needs::Operator, "", 204),
];

const SECRET: &str = "correct horse battery staple";

fn template(path: &str) -> String {
    path.replace("{fn}", "{t}/functions/{function}").replace("{t}", "/v1/tenants/{tenant}")
}

/// A server on which the tenant `victim` has something behind every route.
struct Scene {
    server: Server,
    /// Spare tokens to revoke: the server's, and the victim's.
    ids: [String; 2],
}

impl Scene {
    fn new() -> Self {
        let server = Launch::new().start();
        server.create_tenant("other", json!({}));
        server.create_tenant("victim", json!({}));
        server.deploy("victim", "hidden", &guests::silent_component("", ""), json!({})).get("/");
        server.admin("PATCH", "/v1/tenants/victim/functions/hidden", "{}").expect(200);
        server.admin("PUT", "/v1/tenants/victim/functions/hidden/secrets/KEY", SECRET).expect(201);
        server.admin("PUT", "/v1/tenants/victim/kv/default/kept", "value").expect(201);
        let ids = [None, Some("victim")].map(|tenant| server.token_for(tenant, json!({})).id);
        Self { server, ids }
    }

    fn call(
        &self,
        token: Option<&str>,
        (method, path, body): (&str, &str, &str),
        [tenant, function]: [&str; 2],
    ) -> Response {
        let id = &self.ids[usize::from(path.starts_with("{t}"))];
        let path = template(path).replace("{tenant}", tenant).replace("{function}", function);
        let path = path.replace("{id}", id).replace("{version}", "1").replace("{name}", "KEY");
        let path = path.replace("{store}", "default").replace("{key}", "kept");
        let body = if body == "artifact" { guests::silent_component("", "") } else { body.into() };
        let response = match token {
            Some(token) => self.server.bearing(token, method, &path),
            None => self.server.anonymous(method, &path),
        };
        let response = response.send_body(body);
        assert!(!response.text().contains(SECRET), "{method} {path} shows the secret");
        response
    }

    /// Tries each route, and expects the status that `refusal` gives, or else success. A refusal must
    /// change nothing, and must read the same for names that do not exist.
    fn check(&self, token: Option<&str>, refusal: impl Fn(Needs) -> Option<u16>) {
        let changes = || self.server.list("/v1/audit").len();
        for &(method, path, needs, body, success) in ROUTES {
            println!("{method} {path}");
            let (before, route) = (changes(), (method, path, body));
            let real = self.call(token, route, ["victim", "hidden"]);
            let Some(status) = refusal(needs).filter(|_| needs != Needs::Nothing) else {
                real.expect(success);
                continue;
            };
            let real = real.expect_problem(status, "");
            for names in [["victim", "absent"], ["nobody", "hidden"]] {
                let imagined = self.call(token, route, names);
                // A token may know that it is not for `nobody`.
                if names[0] == "nobody" && imagined.status == 404 && status == 403 {
                    continue;
                }
                assert_eq!(
                    (imagined.status, imagined.text().replace("nobody", "victim")),
                    (status, real.text())
                );
            }
            assert_eq!(changes(), before);
        }
    }
}

fn the_table_has_every_route_of_the_openapi_document(store: &Store) {
    let document =
        store.launch().start().anonymous("GET", "/openapi.json").send().expect(200).json();
    let paths = document["paths"].as_object().unwrap().iter();
    let documented = paths.flat_map(|(path, item)| {
        item.as_object().unwrap().keys().map(move |method| (method.to_uppercase(), path.clone()))
    });
    let listed = ROUTES.iter().map(|(method, path, ..)| ((*method).to_owned(), template(path)));
    assert_eq!(documented.collect::<BTreeSet<_>>(), listed.collect());
}

#[test]
fn a_missing_wrong_revoked_or_expired_token_gets_nowhere() {
    let scene = Scene::new();
    let server = &scene.server;
    let revoked = server.token_for(None, json!({"role": "operator"}));
    let expired = server.token_for(Some("victim"), json!({"expires_in_s": 2}));
    server.bearing(&revoked.token, "GET", "/v1/whoami").send().expect(200);
    server.admin("DELETE", &format!("/v1/tokens/{}", revoked.id), "").expect(204);
    eventually("the token expires", || {
        server.bearing(&expired.token, "GET", "/v1/whoami").send().status == 401
    });
    let (longer, shorter) = (format!("{}x", server.token), &server.token[1..]);
    for token in
        [None, Some(""), Some(&longer), Some(shorter), Some(&revoked.token), Some(&expired.token)]
    {
        scene.check(token, |_| Some(401));
    }
    let basic = format!("Basic {}", server.token);
    server.anonymous("GET", "/v1/whoami").header("Authorization", basic).send().expect(401);
}

#[test]
fn another_tenants_token_learns_nothing() {
    let scene = Scene::new();
    for role in ["deploy", "read"] {
        let token = scene.server.token_for(Some("other"), json!({"role": role})).token;
        scene.check(Some(&token), |needs| match needs {
            Needs::Read | Needs::Write => Some(404),
            Needs::Operator | Needs::Overview => Some(403),
            Needs::Metrics if role == "deploy" => Some(403),
            _ => None,
        });
        for path in ["/v1/stats", "/metrics", "/v1/tenants/other/audit", "/v1/tenants/other/usage"]
        {
            let text = scene.server.bearing(&token, "GET", path).send().text();
            assert!(
                !["victim", "hidden", "\"packed\"", "backend="]
                    .iter()
                    .any(|word| text.contains(word)),
                "{path}: {text}"
            );
        }
    }
}

#[test]
fn a_read_only_token_changes_nothing() {
    let scene = Scene::new();
    let [own, general] = [Some("victim"), None]
        .map(|tenant| scene.server.token_for(tenant, json!({"role": "read"})).token);
    scene.check(Some(&general), |needs| {
        matches!(needs, Needs::Write | Needs::Operator).then_some(403)
    });
    scene.check(Some(&own), |needs| {
        matches!(needs, Needs::Write | Needs::Operator | Needs::Overview).then_some(403)
    });
    for path in ["/v1/stats", "/metrics"] {
        assert!(scene.server.bearing(&own, "GET", path).send().ok().contains("hidden"));
    }
}

#[test]
fn a_deploy_token_runs_its_own_tenants_functions_and_nothing_else() {
    let scene = Scene::new();
    let token = scene.server.token_for(Some("victim"), json!({})).token;
    scene.check(Some(&token), |needs| {
        matches!(needs, Needs::Operator | Needs::Overview | Needs::Metrics).then_some(403)
    });
}

#[test]
fn an_operators_token_does_everything() {
    let scene = Scene::new();
    scene.check(Some(&scene.server.token_for(None, json!({"role": "operator"})).token), |_| None);
}

fn a_token_is_shown_once_stored_hashed_and_lasts_through_a_restart(store: &Store) {
    let server = store.launch().start();
    let made = server.token_for(Some("default"), json!({"note": "ci"}));
    let listed = server.list("/v1/tenants/default/tokens");
    assert_eq!(
        (&listed[0]["id"], &listed[0]["note"], listed[0].get("token")),
        (&json!(made.id), &json!("ci"), None)
    );
    server.expect_nowhere(made.token.trim_start_matches("berth_"));
    // Each list revokes only its own.
    server.admin("DELETE", &format!("/v1/tokens/{}", made.id), "").expect(404);

    let server = server.restart();
    assert_eq!(
        server.bearing(&made.token, "GET", "/v1/whoami").send().expect(200).json()["tenant"],
        "default"
    );
    for (body, cause) in [
        (r#"{"role": "operator"}"#, "role"),
        (r#"{"expires": 5}"#, "expires_in_s"),
        (r#"{"expires_in_s": 0}"#, "expires_in_s"),
    ] {
        server.admin("POST", "/v1/tenants/default/tokens", body).expect_problem(400, cause);
    }
}

fn a_deploy_does_not_outlast_its_token(store: &Store) {
    let server = store.launch().start();
    let made = server.token_for(Some("default"), json!({}));
    let path = "/v1/tenants/default/functions/late";
    let upload = server.begin_upload(&made.token, path);
    server.admin("DELETE", &format!("/v1/tenants/default/tokens/{}", made.id), "").expect(204);
    upload.finish().expect_problem(403, "revoked");
    server.admin("GET", path, "").expect(404);
}
