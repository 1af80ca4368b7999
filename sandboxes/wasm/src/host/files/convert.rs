//! Between our files' types and those of `wasi:filesystem`, which each version has under the same names.

/// For a module that has that version's `types`, and its own `time` and `duration`.
macro_rules! conversions {
    (again: $again:expr, unknown: $unknown:expr) => {
        use std::time::Duration;

        use berth_policy::Intent;
        use berth_system::files::{Descriptor, Entry, Errno, Error, Kind, Stamp, Status};
        use types::{
            DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry, ErrorCode,
            MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
        };
        use wasmtime_wasi::TrappableError;

        use crate::host::files::Fault;

        impl From<Fault> for TrappableError<ErrorCode> {
            fn from(fault: Fault) -> Self {
                match fault {
                    Fault::Files(refused) => error(refused),
                    Fault::Handle(invalid) => Self::trap(invalid),
                }
            }
        }

        pub(super) fn code(Error(errno): Error) -> ErrorCode {
            match errno {
                Errno::ACCESS => ErrorCode::Access,
                Errno::AGAIN => $again,
                Errno::BADF => ErrorCode::BadDescriptor,
                Errno::BUSY => ErrorCode::Busy,
                Errno::DQUOT => ErrorCode::Quota,
                Errno::EXIST => ErrorCode::Exist,
                Errno::FBIG => ErrorCode::FileTooLarge,
                Errno::ILSEQ => ErrorCode::IllegalByteSequence,
                Errno::INVAL => ErrorCode::Invalid,
                Errno::ISDIR => ErrorCode::IsDirectory,
                Errno::LOOP => ErrorCode::Loop,
                // There is no code for having too many open.
                Errno::MFILE | Errno::NFILE | Errno::NOMEM => ErrorCode::InsufficientMemory,
                Errno::MLINK => ErrorCode::TooManyLinks,
                Errno::NAMETOOLONG => ErrorCode::NameTooLong,
                Errno::NOENT => ErrorCode::NoEntry,
                Errno::NOSPC => ErrorCode::InsufficientSpace,
                Errno::NOTDIR => ErrorCode::NotDirectory,
                Errno::NOTEMPTY => ErrorCode::NotEmpty,
                Errno::OVERFLOW => ErrorCode::Overflow,
                Errno::PERM => ErrorCode::NotPermitted,
                Errno::ROFS => ErrorCode::ReadOnly,
                Errno::XDEV => ErrorCode::CrossDevice,
                _ => ErrorCode::Io,
            }
        }

        pub(super) fn error(error: Error) -> TrappableError<ErrorCode> {
            code(error).into()
        }

        fn kind(kind: Kind) -> DescriptorType {
            match kind {
                Kind::File => DescriptorType::RegularFile,
                Kind::Directory => DescriptorType::Directory,
                Kind::Link => DescriptorType::SymbolicLink,
                Kind::Unknown => $unknown,
            }
        }

        pub(super) fn stat(status: Status) -> DescriptorStat {
            DescriptorStat {
                type_: kind(status.kind),
                link_count: status.links,
                size: status.size,
                data_access_timestamp: Some(time(status.accessed)),
                data_modification_timestamp: Some(time(status.modified)),
                status_change_timestamp: Some(time(status.changed)),
            }
        }

        /// C libraries make an inode number of the lower half.
        pub(super) fn hash(status: Status) -> MetadataHashValue {
            MetadataHashValue { lower: status.inode, upper: 0 }
        }

        pub(super) fn stamps(
            accessed: NewTimestamp,
            modified: NewTimestamp,
        ) -> Result<[Stamp; 2], ErrorCode> {
            let stamp = |time| match time {
                NewTimestamp::NoChange => Ok(Stamp::Keep),
                NewTimestamp::Now => Ok(Stamp::Now),
                NewTimestamp::Timestamp(time) => {
                    duration(time).map(Stamp::At).ok_or(ErrorCode::Invalid)
                }
            };
            Ok([stamp(accessed)?, stamp(modified)?])
        }

        pub(super) fn entry(Entry { name, kind: found, .. }: Entry) -> DirectoryEntry {
            DirectoryEntry { type_: kind(found), name }
        }

        pub(super) fn type_of(held: &Descriptor) -> DescriptorType {
            kind(if held.is_directory() { Kind::Directory } else { Kind::File })
        }

        pub(super) fn flags(held: &Descriptor) -> DescriptorFlags {
            let all = [
                (DescriptorFlags::READ, held.is_directory() || held.read().is_ok()),
                (DescriptorFlags::WRITE, held.write().is_ok()),
                (DescriptorFlags::MUTATE_DIRECTORY, held.is_directory() && held.touch().is_ok()),
            ];
            let set = all.into_iter().filter(|(_, has)| *has);
            set.fold(DescriptorFlags::empty(), |flags, (flag, _)| flags | flag)
        }

        pub(super) fn follows(flags: PathFlags) -> bool {
            flags.contains(PathFlags::SYMLINK_FOLLOW)
        }

        pub(super) fn intent(path: PathFlags, open: OpenFlags, access: DescriptorFlags) -> Intent {
            Intent {
                read: access.contains(DescriptorFlags::READ),
                write: access.contains(DescriptorFlags::WRITE),
                create: open.contains(OpenFlags::CREATE),
                exclusive: open.contains(OpenFlags::EXCLUSIVE),
                truncate: open.contains(OpenFlags::TRUNCATE),
                directory: open.contains(OpenFlags::DIRECTORY),
                follow: follows(path),
            }
        }
    };
}
