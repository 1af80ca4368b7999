//! Keeps a long host call from outlasting its slice.

use berth_sandbox::slice;

/// The most that a call moves between two looks at its slice.
pub(crate) const PIECE_BYTES: usize = 64 << 10;

/// Gives the worker back if the slice is over.
pub async fn pause_if_due() {
    berth_system::pause_if(slice::expired()).await;
}
