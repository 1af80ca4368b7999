//! The workloads of the Swivel and HFI papers, and a hello. Each is a function from a request's body
//! to a response's, with one fixed input.
//!
//! An entry point runs the one that the variable `WORKLOAD` named when it was built, so an artifact
//! holds only that one's code. `main.rs` is the native entry point.

#[cfg(feature = "classify")]
mod classify;
mod html;
#[cfg(target_env = "p2")]
mod http;
mod jpeg;
mod sha256;
mod xml;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub struct Workload {
    pub run: fn(&[u8]) -> Result<Vec<u8>>,
    pub input: fn() -> Vec<u8>,
    pub content_type: &'static str,
}

const HELLO: Workload = Workload {
    run: |_| Ok(b"Hello, world!\n".into()),
    input: Vec::new,
    content_type: "text/plain",
};

pub const CHOSEN: Workload = match option_env!("WORKLOAD") {
    None => HELLO,
    Some(name) => match name.as_bytes() {
        b"hello" => HELLO,
        b"html" => html::WORKLOAD,
        b"xml" => xml::WORKLOAD,
        b"jpeg" => jpeg::WORKLOAD,
        b"sha256" => sha256::WORKLOAD,
        #[cfg(feature = "classify")]
        b"classify" => classify::WORKLOAD,
        _ => panic!("WORKLOAD names no workload"),
    },
};

/// The same well-mixed number for the same `seed`, on every target.
fn noise(seed: u32) -> u32 {
    let mixed = (seed ^ seed >> 15).wrapping_mul(0x9e37_79b1);
    (mixed ^ mixed >> 13).wrapping_mul(0x85eb_ca77) >> 8
}

/// `count` words of made-up text, some of which need escaping.
fn words(seed: u32, count: u32) -> String {
    const WORDS: [&str; 8] =
        ["oak", "harbour", "rope", "café", "tide & wind", "<keel>", "lantern", "brass"];
    let word = |index| WORDS[noise(seed * 31 + index) as usize % WORDS.len()];
    (0..count).map(word).collect::<Vec<_>>().join(" ")
}
