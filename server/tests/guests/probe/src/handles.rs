//! Uses up what the host keeps on a component's behalf.

use crate::abi::host::Fields;
use crate::call::Call;

/// Holds `count` handles at once.
pub async fn hoard_handles(call: Call) {
    let handles: Vec<_> = (0..call.arg::<u32>("count")).map(|_| Fields::new()).collect();
    call.reply(&format!("{}\n", handles.len())).await;
}

/// Makes `count` field maps of `bytes` bytes, and says whether the host took them all. It holds
/// them all at once, unless `keep=false`.
pub async fn hoard_fields(call: Call) {
    let value = vec![b'x'; call.arg("bytes")];
    let keep = call.optional("keep").unwrap_or(true);
    let mut maps = Vec::new();
    for _ in 0..call.arg::<u32>("count") {
        let map = Fields::new();
        if map.append("x-ballast", &value).is_err() {
            return call.reply("refused\n").await;
        }
        if keep {
            maps.push(map);
        }
    }
    call.reply("accepted\n").await;
}

/// Passes `bytes` bytes to a host call that keeps none of them.
pub async fn big_call(call: Call) {
    Fields::new().has(&"x".repeat(call.arg("bytes")));
    call.reply("accepted\n").await;
}
