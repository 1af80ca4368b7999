//! The functions that suites deploy, and the answers that they must give.

mod builder;
mod native;
mod routes;
mod workload;

pub use builder::Guests;
pub use routes::Route;
pub use workload::{Subject, Workload};

/// What a new server's `default/hello` says.
pub const BUILT_IN_ANSWER: &str = "Hello from Berth!\n";

/// `component` with a digest that no other `seed` gives, so that a server shares nothing between them.
pub fn variant(component: &[u8], seed: u64) -> Vec<u8> {
    // A custom section of nine bytes: an empty name, and the seed.
    [component, &[0, 9, 0], &seed.to_le_bytes()].concat()
}

/// A tar archive of these files.
pub fn archive<'a>(
    files: impl IntoIterator<Item = (String, &'a [u8])>,
) -> std::io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, contents) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(contents.len() as u64);
        archive.append_data(&mut header, name, contents)?;
    }
    archive.into_inner()
}

/// A variant that no cache has seen.
pub fn novel(component: &[u8]) -> Vec<u8> {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    variant(component, now.as_secs() << 30 | u64::from(now.subsec_nanos()))
}
