//! The machine that a run happens on: its cores, our processes, and what they use.

mod cores;
mod machine;
mod process;
mod usage;

pub use cores::{CoreSet, Cores};
pub use machine::Machine;
pub use process::{Process, TETHERED, clean_up_on_interrupt, run_tethered, tethered};
pub use usage::{Holdings, Usage, available_mib};
