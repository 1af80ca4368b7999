//! What an artifact and the runtime agree on. Artifacts are stored, so none of it may change, and
//! [`CALLS`] may only grow.
//!
//! ```text
//! 0        64 KiB              128 MiB                           4 GiB - 64 KiB
//! │ guard  │ code │ unmapped … │ stack, data, heap │ unmapped …  │ guard │
//!            read, execute       read, write; it grows
//! ```
//!
//! An address is an offset in the slot, and whatever a register has above its low 32 bits is ignored.

/// The size of a slot, which is also its alignment.
pub const SLOT_BYTES: usize = 1 << 32;
/// Nothing is ever mapped this near to either end.
pub const GUARD_BYTES: usize = 64 << 10;
/// Where the code starts.
pub const CODE: usize = GUARD_BYTES;
/// Where the memory starts.
pub const DATA: usize = 128 << 20;
/// It leaves room below the stack for a frame that overflows it.
pub const MAX_CODE_BYTES: usize = 112 << 20;
/// The most that the memory can grow to.
pub const MAX_DATA_BYTES: usize = SLOT_BYTES - GUARD_BYTES - DATA;
/// The memory's length is a multiple of this.
pub const PAGE_BYTES: usize = 64 << 10;
/// Indirect jumps go to multiples of this, which no instruction crosses.
pub const BUNDLE_BYTES: usize = 32;

/// Bytes 7 and 8 of the file: ELF's number for a program with no operating system, and our version.
pub const MARK: [u8; 2] = [255, 1];

/// The address, outside every slot, of the read-only table through which code calls the runtime.
pub const TABLE: usize = 0x20_0000;

/// That of Swivel's table, whose entries are jumped through, with the address to go on from in `r11`.
pub const SWIVEL_TABLE: usize = TABLE + 0x1000;

/// Where `seg32` differs. Its code and its data are two segments, each with addresses from zero. The code
/// starts at [`CODE`], as it does in a slot.
pub mod seg32 {
    use super::{BUNDLE_BYTES, CODE, GUARD_BYTES};

    /// Where the memory starts. Nothing is mapped below it.
    pub const DATA: usize = GUARD_BYTES;
    /// The most that the memory can grow to, if it has the low 4 GiB to itself.
    pub const MAX_DATA_BYTES: usize = 3840 << 20;
    /// A jump here calls the runtime, with the call's number in `eax` and its two addresses in `ecx` and `edx`.
    /// It then returns as a function would.
    pub const GATE: usize = CODE - BUNDLE_BYTES;
}

/// The entries of those tables. A call takes the address of its arguments, which are eight bytes each, and
/// then the address from which those count any pointers. It gives a WASI error number, or zero.
pub const CALLS: &[&str] = &[
    "proc_exit",
    "memory_grow",
    "args_get",
    "args_sizes_get",
    "clock_res_get",
    "clock_time_get",
    "environ_get",
    "environ_sizes_get",
    "fd_advise",
    "fd_allocate",
    "fd_close",
    "fd_datasync",
    "fd_fdstat_get",
    "fd_fdstat_set_flags",
    "fd_fdstat_set_rights",
    "fd_filestat_get",
    "fd_filestat_set_size",
    "fd_filestat_set_times",
    "fd_pread",
    "fd_prestat_dir_name",
    "fd_prestat_get",
    "fd_pwrite",
    "fd_read",
    "fd_readdir",
    "fd_renumber",
    "fd_seek",
    "fd_sync",
    "fd_tell",
    "fd_write",
    "path_create_directory",
    "path_filestat_get",
    "path_filestat_set_times",
    "path_link",
    "path_open",
    "path_readlink",
    "path_remove_directory",
    "path_rename",
    "path_symlink",
    "path_unlink_file",
    "poll_oneoff",
    "proc_raise",
    "random_get",
    "sched_yield",
    "sock_accept",
    "sock_recv",
    "sock_send",
    "sock_shutdown",
    "answer_take",
    "kv_get",
    "kv_set",
    "kv_delete",
    "kv_increment",
    "kv_list",
    "http_send",
    "http_read",
];

/// The place of `name` in [`CALLS`]. Use it in constants, where an unknown name fails the build.
pub const fn call(name: &str) -> usize {
    let mut index = 0;
    while !CALLS[index].eq_ignore_ascii_case(name) {
        index += 1;
    }
    index
}
