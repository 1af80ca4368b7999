//! The `berth` command.

use std::process::ExitCode;

use berth_pool::heap::Metered;
use mimalloc::MiMalloc;

/// Metered, because the cap on the host memory that a guest can hold is counted here.
#[global_allocator]
static ALLOCATOR: Metered<MiMalloc> = Metered(MiMalloc);

fn main() -> ExitCode {
    berth::main()
}
