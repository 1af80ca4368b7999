//! Serves the dashboard's files, which the binary carries.

use axum::Router;
use axum::routing::get;
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use include_dir::{Dir, File, include_dir};

static PAGE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../dashboards/page");

/// The page holds a token and shows what strangers wrote, so it may run and reach nothing but its own.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let (mut router, mut folders) = (Router::new(), vec![&PAGE]);
    while let Some(folder) = folders.pop() {
        folders.extend(folder.dirs());
        for file in folder.files() {
            let path = match file.path().to_string_lossy().as_ref() {
                "index.html" => "/".to_owned(),
                path => format!("/dashboard/{path}"),
            };
            let headers = [
                (CONTENT_TYPE, media_type(file)),
                (CONTENT_SECURITY_POLICY, POLICY),
                (X_CONTENT_TYPE_OPTIONS, "nosniff"),
                (REFERRER_POLICY, "no-referrer"),
                // An upgrade must not leave a browser with a mix of old and new modules.
                (CACHE_CONTROL, "no-cache"),
            ];
            router = router.route(&path, get(async move || (headers, file.contents())));
        }
    }
    router
}

fn media_type(file: &File<'_>) -> &'static str {
    match file.path().extension().and_then(|extension| extension.to_str()) {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    }
}
