//! Uses up memory, stack and time.

use std::hint::black_box;
use std::time::Duration;

use crate::abi::host::{self, random_bytes};
use crate::call::Call;

/// Allocates and fills until the allocator gives up, which traps.
pub fn hoard_memory() {
    loop {
        black_box(vec![1u8; 1 << 20].leak());
    }
}

/// Recurses `depth` calls deep, on the machine's stack and not the one in linear memory.
pub async fn recurse(call: Call) {
    #[inline(never)]
    fn descend(depth: u64) -> u64 {
        match depth {
            0 => 1,
            // Not a sum or a product, which the compiler would turn into a loop.
            _ => descend(depth - 1).rotate_left(7) ^ depth,
        }
    }
    let result = descend(call.arg("depth"));
    call.reply(&format!("{result}\n")).await;
}

/// Loops for ever. With `announce=true`, it says `held` first.
pub async fn spin(call: Call) {
    let body;
    if call.optional("announce") == Some(true) {
        body = call.begin(200, &[]).await;
        body.write(b"held\n").await;
    }
    loop {
        black_box(());
    }
}

/// Loops for ever, spending nearly all of its time inside host calls.
pub fn spin_in_host() {
    loop {
        black_box(random_bytes(64 * 1024));
    }
}

/// Reports the state of a xorshift generator after `rounds` steps from 1.
pub async fn compute(call: Call) {
    let mut state = 1u64;
    for _ in 0..call.arg::<u64>("rounds") {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
    }
    call.reply(&format!("{state}\n")).await;
}

/// Sleeps for `ms`. With `announce=true`, it says `held` first.
pub async fn sleep(call: Call) {
    let time = Duration::from_millis(call.arg("ms"));
    if call.optional("announce") == Some(true) {
        let body = call.begin(200, &[]).await;
        body.write(b"held\n").await;
        host::sleep(time).await;
        body.finish().await;
    } else {
        host::sleep(time).await;
        call.reply("slept\n").await;
    }
}
