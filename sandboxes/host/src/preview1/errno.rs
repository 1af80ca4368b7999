//! WASI's error numbers.

use berth_policy::Denied;
use berth_system::files::{self, Errno as Linux};

/// Why a call failed. It is never 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(u16);

macro_rules! errnos {
    ($($name:ident $number:literal)+) => {
        impl Errno {
            $(#[doc = concat!("`E", stringify!($name), "`.")] pub const $name: Self = Self($number);)+
        }

        impl From<files::Error> for Errno {
            fn from(files::Error(errno): files::Error) -> Self {
                match errno {
                    $(Linux::$name => Self::$name,)+
                    _ => Self::IO,
                }
            }
        }
    };
}

errnos! {
    ACCESS 2 AGAIN 6 BADF 8 BUSY 10 DQUOT 19 EXIST 20 FAULT 21 FBIG 22 ILSEQ 25 INVAL 28 IO 29 ISDIR 31
    LOOP 32 MFILE 33 MLINK 34 NAMETOOLONG 37 NFILE 41 NOENT 44 NOMEM 48 NOSPC 51 NOTDIR 54 NOTEMPTY 55
    NOTSOCK 57 NOTSUP 58 OVERFLOW 61 PERM 63 ROFS 69 SPIPE 70 XDEV 75
    CONNREFUSED 14 HOSTUNREACH 23 PROTO 65 TIMEDOUT 73
}

impl Errno {
    /// What a call with this outcome returns to the guest.
    pub fn code(outcome: Result<(), Self>) -> u16 {
        outcome.map_or_else(|errno| errno.0, |()| 0)
    }
}

impl From<Denied> for Errno {
    fn from(denied: Denied) -> Self {
        files::Error::from(denied).into()
    }
}
