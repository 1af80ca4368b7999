//! The predicates' parameters, as Rust, Wasm and SMT-LIB each see them.

/// `stays_beneath` is proved for every path of up to this many bytes.
pub const PATH_BYTES: u32 = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Bool,
    U16,
    U32,
    U64,
    U128,
    /// [`PATH_BYTES`] bytes, the first lowest, and above them a byte that says how many count.
    Path,
}

pub struct Predicate {
    pub name: &'static str,
    pub parameters: &'static [(&'static str, Type)],
}

impl Type {
    pub fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            Self::U16 => 16,
            Self::U32 => 32,
            Self::U64 => 64,
            Self::U128 => 128,
            Self::Path => 8 * PATH_BYTES + 8,
        }
    }

    /// The Rust that rebuilds a value from `low` and `high`. Every parameter crosses into Wasm as two
    /// 64-bit words, so that nothing depends on how an ABI passes narrower or wider ones.
    pub fn rebuilt(self, low: &str, high: &str) -> String {
        match self {
            Self::Bool => format!("{low} != 0"),
            Self::Path => {
                format!("unsafe {{ core::slice::from_raw_parts({low} as _, {high} as _) }}")
            }
            _ => format!("(({high} as u128) << 64 | {low} as u128) as u{}", self.bits()),
        }
    }
}

macro_rules! predicates {
    ($($constant:ident = $name:ident($($parameter:ident: $type:ident),*);)*) => {
        $(pub const $constant: Predicate = Predicate {
            name: stringify!($name),
            parameters: &[$((stringify!($parameter), Type::$type)),*],
        };)*
    };
}

predicates! {
    RANGE_FITS = range_fits(start: U32, len: U32, size: U64);
    ARRAY_FITS = array_fits(start: U32, count: U32, stride: U32, size: U64);
    IOVEC_FITS = iovec_fits(start: U32, len: U32, before: U32, size: U64);
    STAYS_BENEATH = stays_beneath(path: Path);
    COVERS = covers(network: U128, prefix: U32, address: U128);
    IS_UNICAST = is_unicast(address: U128);
    IS_PUBLIC = is_public(address: U128);
    REACHES_ADMIN = reaches_admin(address: U128, port: U16, admin: U128, admin_port: U16);
    MAY_CONNECT =
        may_connect(address: U128, port: U16, admin: U128, admin_port: U16, consented: Bool);
}
