//! The longer errands on the admin port.

use std::fs;
use std::path::Path;

use rustix::net::RecvFlags;
use serde_json::Value;

use super::{Connection, Request, Response, Server, find, guests};

pub struct Token {
    pub id: String,
    pub token: String,
}

/// A deploy that the server has begun to read.
pub struct Upload(pub Connection);

impl Upload {
    pub fn is_answered(&self) -> bool {
        rustix::net::recv(self.0.socket(), &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT).is_ok()
    }

    pub fn finish(mut self) -> Response {
        self.0.write(guests::silent_component("", ""));
        self.0.response()
    }
}

impl Server {
    pub fn bearing(&self, token: &str, method: &str, path: &str) -> Request {
        self.anonymous(method, path).header("Authorization", format!("Bearer {token}"))
    }

    /// A token for `tenant`, or for the whole server.
    #[track_caller]
    pub fn token_for(&self, tenant: Option<&str>, wanted: Value) -> Token {
        let path =
            tenant.map_or("/v1/tokens".into(), |tenant| format!("/v1/tenants/{tenant}/tokens"));
        let made = self.admin("POST", &path, wanted.to_string()).expect(201).json();
        let [id, token] = ["id", "token"].map(|key| made[key].as_str().unwrap().to_owned());
        Token { id, token }
    }

    /// Every item of a list, read in short pages so that paging is always tried.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        let (mut items, mut after) = (Vec::new(), String::new());
        let joint = if path.contains('?') { '&' } else { '?' };
        loop {
            let limit = if items.len() < 6 { 2 } else { 500 };
            let page = self
                .admin("GET", &format!("{path}{joint}limit={limit}{after}"), "")
                .expect(200)
                .json();
            items.extend_from_slice(page["items"].as_array().unwrap());
            let Some(next) = page["next"].as_str() else { return items };
            after = format!("&after={next}");
        }
    }

    /// One key of every item of a list.
    #[track_caller]
    pub fn column(&self, path: &str, key: &str) -> Vec<Value> {
        self.list(path).iter().map(|item| item[key].clone()).collect()
    }

    /// Sends the head of a deploy, and asks to be told when the server is ready for the body.
    pub fn offer_upload(&self, token: &str, path: &str) -> Upload {
        let request = self.bearing(token, "PUT", path).header("Expect", "100-continue");
        Upload(request.header("Content-Length", guests::silent_component("", "").len()).begin())
    }

    #[track_caller]
    pub fn begin_upload(&self, token: &str, path: &str) -> Upload {
        let mut upload = self.offer_upload(token, path);
        upload.0.response().expect(100);
        upload
    }

    /// The names in a folder of the data folder, in order.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.launch.data().join(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Checks that neither the server's log nor any of its files has `text`, as it is or in hexadecimal.
    #[track_caller]
    pub fn expect_nowhere(&self, text: &str) {
        fn search(path: &Path, text: &str) {
            match fs::read_dir(path) {
                Ok(entries) => entries.for_each(|entry| search(&entry.unwrap().path(), text)),
                Err(_) => {
                    let bytes = fs::read(path).unwrap_or_default();
                    let found = [text, &hex::encode(text)]
                        .iter()
                        .any(|text| find(&bytes, text.as_bytes()).is_some());
                    assert!(!found, "{} has {text:?}", path.display());
                }
            }
        }
        search(self.launch.home(), text);
    }

    pub fn restart(self) -> Self {
        self.stop(rustix::process::Signal::TERM).start()
    }
}
