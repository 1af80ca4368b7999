//! What the shared routes ask of the host, through WASI 0.2.

use std::fmt::Arguments;
use std::time::Duration;

pub use wasip2::cli::environment::get_environment as variables;
pub use wasip2::clocks::monotonic_clock::resolution;
use wasip2::filesystem::preopens::get_directories;
pub use wasip2::http::types::Fields;
use wasip2::http::types::{Method, Scheme};
pub use wasip2::random::insecure_seed::insecure_seed as seed;
pub use wasip2::random::random::get_random_bytes as random_bytes;

use super::exchange::Request;

pub fn method(request: &Request) -> String {
    match request.method() {
        Method::Get => "GET".into(),
        Method::Post => "POST".into(),
        Method::Other(name) => name,
        _ => "another".into(),
    }
}

pub fn scheme(request: &Request) -> &'static str {
    if matches!(request.scheme(), Some(Scheme::Https)) { "https" } else { "http" }
}

pub fn authority(request: &Request) -> String {
    request.authority().unwrap_or_default()
}

pub fn headers(request: &Request) -> Vec<(String, Vec<u8>)> {
    request.headers().entries()
}

pub fn preopens() -> usize {
    get_directories().len()
}

pub fn log_line(line: Arguments) {
    println!("{line}");
}

pub async fn sleep(time: Duration) {
    std::thread::sleep(time);
}
