//! The defaults that depend on the host.

use std::path::{Path, PathBuf};
use std::{env, fs, thread};

/// The CPUs that this process may use, by its affinity and its control group.
pub(super) fn cpus() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// The host's memory, or the lowest cap among this process's control groups.
pub(super) fn memory_bytes() -> usize {
    let info = rustix::system::sysinfo();
    let physical =
        usize::try_from(info.totalram).unwrap_or(usize::MAX).saturating_mul(info.mem_unit as usize);
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let cap = |group: &Path| {
        let file = Path::new("/sys/fs/cgroup").join(group).join("memory.max");
        fs::read_to_string(file).ok()?.trim().parse::<usize>().ok()
    };
    Path::new(group).ancestors().filter_map(cap).fold(physical, usize::min)
}

/// The same from every working folder, so that a restart finds what was deployed.
pub fn default_data() -> PathBuf {
    user_folder("XDG_DATA_HOME", ".local/share").unwrap_or_else(|| "berth-data".into())
}

/// Where a server tells this user's clients about itself.
pub fn state_folder() -> Option<PathBuf> {
    user_folder("XDG_STATE_HOME", ".local/state")
}

/// Where a tenant's tools and builds are kept.
pub fn cache_folder() -> Option<PathBuf> {
    user_folder("XDG_CACHE_HOME", ".cache")
}

fn user_folder(variable: &str, under_home: &str) -> Option<PathBuf> {
    let named = env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(named.or_else(|| Some(env::home_dir()?.join(under_home)))?.join("berth"))
}
