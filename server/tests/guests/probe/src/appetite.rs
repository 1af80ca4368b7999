//! Uses up memory, handles, stack and time.

use std::hint::black_box;
use std::time::Duration;

use wasip2::http::types::Fields;
use wasip2::random::random::get_random_bytes;

use crate::call::Call;

/// Allocates and fills until the allocator gives up, which traps.
pub fn hoard_memory() {
    loop {
        black_box(vec![1u8; 1 << 20].leak());
    }
}

/// Holds `count` handles at once.
pub fn hoard_handles(call: Call) {
    let handles: Vec<_> = (0..call.arg::<u32>("count")).map(|_| Fields::new()).collect();
    call.reply(&format!("{}\n", handles.len()));
}

/// Makes `count` field maps of `bytes` bytes, and says whether the host took them all. It holds
/// them all at once, unless `keep=false`.
pub fn hoard_fields(call: Call) {
    let value = vec![b'x'; call.arg("bytes")];
    let keep = call.optional("keep").unwrap_or(true);
    let mut maps = Vec::new();
    for _ in 0..call.arg::<u32>("count") {
        let map = Fields::new();
        if map.append("x-ballast", &value).is_err() {
            return call.reply("refused\n");
        }
        if keep {
            maps.push(map);
        }
    }
    call.reply("accepted\n");
}

/// Passes `bytes` bytes to a host call that keeps none of them.
pub fn big_call(call: Call) {
    Fields::new().has(&"x".repeat(call.arg("bytes")));
    call.reply("accepted\n");
}

/// Recurses `depth` calls deep, on the machine's stack and not the one in linear memory.
pub fn recurse(call: Call) {
    #[inline(never)]
    fn descend(depth: u64) -> u64 {
        match depth {
            0 => 1,
            // Not a sum or a product, which the compiler would turn into a loop.
            _ => descend(depth - 1).rotate_left(7) ^ depth,
        }
    }
    let result = descend(call.arg("depth"));
    call.reply(&format!("{result}\n"));
}

/// Loops for ever. With `announce=true`, it says `held` first.
pub fn spin(call: Call) {
    let body;
    if call.optional("announce") == Some(true) {
        body = call.begin(200, &[]);
        body.write(b"held\n");
    }
    loop {
        black_box(());
    }
}

/// Loops for ever, spending nearly all of its time inside host calls.
pub fn spin_in_host() {
    loop {
        black_box(get_random_bytes(64 * 1024));
    }
}

/// Reports the state of a xorshift generator after `rounds` steps from 1.
pub fn compute(call: Call) {
    let mut state = 1u64;
    for _ in 0..call.arg::<u64>("rounds") {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
    }
    call.reply(&format!("{state}\n"));
}

/// Sleeps for `ms`. With `announce=true`, it says `held` first.
pub fn sleep(call: Call) {
    let time = Duration::from_millis(call.arg("ms"));
    if call.optional("announce") == Some(true) {
        let body = call.begin(200, &[]);
        body.write(b"held\n");
        std::thread::sleep(time);
        body.finish();
    } else {
        std::thread::sleep(time);
        call.reply("slept\n");
    }
}
