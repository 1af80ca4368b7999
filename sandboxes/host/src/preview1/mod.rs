//! WASI preview 1. Each call is a method of [`Process`], which takes the guest's memory and then the
//! guest's own arguments, and gives an [`Errno`] for any that it cannot use.
//!
//! A call checks where its result is to go before it does anything, so a bad address changes nothing.

mod abi;
mod descriptors;
mod errno;
mod paths;
mod poll;
mod surroundings;
mod transfer;

use std::sync::Arc;
use std::time::Instant;

use berth_policy::Table;
use berth_sandbox::{RequestBody, Services};
use berth_system::files::{Descriptor, MAX_OPEN_FILES};

pub use self::errno::Errno;
pub use self::surroundings::Strings;
use crate::stdio::{Input, Pipe};

/// The module name of every import.
pub const MODULE: &str = "wasi_snapshot_preview1";

/// Standard input, output and error, and the two folders.
const GIVEN_DESCRIPTORS: usize = 5;

/// Hands `$then` every call but `proc_exit`, which is the engine's own. Those that may suspend the
/// guest are `async` methods.
#[macro_export]
macro_rules! for_each_call {
    ($then:ident) => {
        $then! {
            now {
                args_get(pointers: u32, text: u32);
                args_sizes_get(count: u32, size: u32);
                clock_res_get(clock: u32, result: u32);
                clock_time_get(clock: u32, precision: u64, result: u32);
                environ_get(pointers: u32, text: u32);
                environ_sizes_get(count: u32, size: u32);
                fd_advise(fd: u32, offset: u64, len: u64, advice: u32);
                fd_close(fd: u32);
                fd_datasync(fd: u32);
                fd_fdstat_get(fd: u32, result: u32);
                fd_fdstat_set_flags(fd: u32, flags: u32);
                fd_fdstat_set_rights(fd: u32, base: u64, inheriting: u64);
                fd_filestat_get(fd: u32, result: u32);
                fd_filestat_set_times(fd: u32, accessed: u64, modified: u64, flags: u32);
                fd_prestat_dir_name(fd: u32, buffer: u32, len: u32);
                fd_prestat_get(fd: u32, result: u32);
                fd_renumber(fd: u32, to: u32);
                fd_seek(fd: u32, offset: u64, whence: u32, result: u32);
                fd_sync(fd: u32);
                fd_tell(fd: u32, result: u32);
                path_create_directory(fd: u32, path: u32, len: u32);
                path_filestat_set_times(fd: u32, lookup: u32, path: u32, len: u32, accessed: u64, modified: u64, flags: u32);
                path_link(fd: u32, lookup: u32, path: u32, len: u32, to_fd: u32, to_path: u32, to_len: u32);
                path_remove_directory(fd: u32, path: u32, len: u32);
                path_rename(fd: u32, path: u32, len: u32, to_fd: u32, to_path: u32, to_len: u32);
                path_symlink(target: u32, target_len: u32, fd: u32, path: u32, len: u32);
                path_unlink_file(fd: u32, path: u32, len: u32);
                proc_raise(signal: u32);
                sched_yield();
                sock_accept(fd: u32, flags: u32, result: u32);
                sock_recv(fd: u32, buffers: u32, count: u32, flags: u32, result: u32, result_flags: u32);
                sock_send(fd: u32, buffers: u32, count: u32, flags: u32, result: u32);
                sock_shutdown(fd: u32, how: u32);
            }
            waiting {
                fd_allocate(fd: u32, offset: u64, len: u64);
                fd_filestat_set_size(fd: u32, size: u64);
                fd_pread(fd: u32, buffers: u32, count: u32, offset: u64, result: u32);
                fd_pwrite(fd: u32, buffers: u32, count: u32, offset: u64, result: u32);
                fd_read(fd: u32, buffers: u32, count: u32, result: u32);
                fd_readdir(fd: u32, buffer: u32, len: u32, cookie: u64, result: u32);
                fd_write(fd: u32, buffers: u32, count: u32, result: u32);
                path_filestat_get(fd: u32, lookup: u32, path: u32, len: u32, result: u32);
                path_open(fd: u32, lookup: u32, path: u32, len: u32, how: u32, rights: u64, inheriting: u64, flags: u32, result: u32);
                path_readlink(fd: u32, path: u32, len: u32, buffer: u32, buffer_len: u32, result: u32);
                poll_oneoff(subscriptions: u32, events: u32, count: u32, result: u32);
                random_get(buffer: u32, len: u32);
            }
        }
    };
}

/// What a call gives.
pub type Outcome = Result<(), Errno>;

/// All the state behind one guest's calls. None of it outlives the request.
pub struct Process {
    arguments: Strings,
    environment: Strings,
    table: Table<Entry>,
    input: Input,
    output: Pipe,
    services: Arc<dyn Services>,
    began: Instant,
}

/// A descriptor, with its `fdflags`.
struct Entry {
    target: Target,
    flags: u16,
}

enum Target {
    Input,
    Output,
    Log,
    File {
        descriptor: Descriptor,
        position: u64,
    },
    /// With a name, it is one that the guest was given.
    Directory {
        descriptor: Descriptor,
        name: Option<&'static str>,
    },
}

impl Process {
    /// A process that reads `body`, writes to `output`, and has the folders of its session.
    pub fn new(
        arguments: Strings,
        environment: Strings,
        body: RequestBody,
        output: Pipe,
        services: Arc<dyn Services>,
    ) -> Self {
        Self::with_input(arguments, environment, Input::new(body), output, services)
    }

    pub(crate) fn with_input(
        arguments: Strings,
        environment: Strings,
        input: Input,
        output: Pipe,
        services: Arc<dyn Services>,
    ) -> Self {
        let folders = services.session().preopens().into_iter();
        let folders =
            folders.map(|(name, descriptor)| Target::Directory { descriptor, name: Some(name) });
        let given = [Target::Input, Target::Output, Target::Log].into_iter().chain(folders);
        let table = Table::new(
            given.map(|target| Entry { target, flags: 0 }),
            GIVEN_DESCRIPTORS + MAX_OPEN_FILES,
        );
        Self { arguments, environment, table, input, output, services, began: Instant::now() }
    }

    /// The file or directory with this number.
    fn descriptor(&mut self, fd: u32) -> Result<&Descriptor, Errno> {
        match &self.table.get(fd)?.target {
            Target::File { descriptor, .. } | Target::Directory { descriptor, .. } => {
                Ok(descriptor)
            }
            Target::Input | Target::Output | Target::Log => Err(Errno::BADF),
        }
    }

    /// The file with this number, and its position.
    fn file(&mut self, fd: u32) -> Result<(&Descriptor, &mut u64), Errno> {
        match &mut self.table.get(fd)?.target {
            Target::File { descriptor, position } => Ok((descriptor, position)),
            Target::Directory { .. } => Err(Errno::BADF),
            Target::Input | Target::Output | Target::Log => Err(Errno::SPIPE),
        }
    }
}
