//! What the shared routes ask of the host, through WASI 0.3.

use std::fmt::Arguments;
use std::time::Duration;

pub use wasip3::cli::environment::get_environment as variables;
use wasip3::cli::stdout;
use wasip3::clocks::monotonic_clock;
pub use wasip3::clocks::monotonic_clock::get_resolution as resolution;
use wasip3::filesystem::preopens::get_directories;
pub use wasip3::http::types::Fields;
use wasip3::http::types::{Method, Scheme};
pub use wasip3::random::insecure_seed::get_insecure_seed as seed;
pub use wasip3::random::random::get_random_bytes as random_bytes;
use wasip3::wit_bindgen::block_on;
use wasip3::wit_stream;

use super::exchange::Request;

pub fn method(request: &Request) -> String {
    match request.with(|request| request.get_method()) {
        Method::Get => "GET".into(),
        Method::Post => "POST".into(),
        Method::Other(name) => name,
        _ => "another".into(),
    }
}

pub fn scheme(request: &Request) -> &'static str {
    let scheme = request.with(|request| request.get_scheme());
    if matches!(scheme, Some(Scheme::Https)) { "https" } else { "http" }
}

pub fn authority(request: &Request) -> String {
    request.with(|request| request.get_authority()).unwrap_or_default()
}

pub fn headers(request: &Request) -> Vec<(String, Vec<u8>)> {
    request.with(|request| request.get_headers().copy_all())
}

pub fn preopens() -> usize {
    get_directories().len()
}

pub fn log_line(line: Arguments) {
    let (mut writer, reader) = wit_stream::new();
    drop(stdout::write_via_stream(reader));
    block_on(writer.write_all(format!("{line}\n").into_bytes()));
}

pub async fn sleep(time: Duration) {
    monotonic_clock::wait_for(time.as_nanos().try_into().expect("a time that fits")).await;
}
