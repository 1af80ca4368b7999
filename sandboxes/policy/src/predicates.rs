//! The arithmetic behind every check. `tests/proofs/` compiles this very file and has Z3 check the
//! result, so it may use nothing but `core`.
//!
//! An address is 128 bits, with IPv4 in its mapped form, `::ffff:a.b.c.d`.

/// Whether `len` bytes from `start` lie in a memory of `size` bytes.
pub fn range_fits(start: u32, len: u32, size: u64) -> bool {
    u64::from(start) + u64::from(len) <= size
}

/// Whether `count` items of `stride` bytes do, and their length is a 32-bit number.
pub fn array_fits(start: u32, count: u32, stride: u32, size: u64) -> bool {
    count.checked_mul(stride).is_some_and(|len| range_fits(start, len, size))
}

/// Whether a buffer does, and its length can be added to that of the buffers `before` it.
pub fn iovec_fits(start: u32, len: u32, before: u32, size: u64) -> bool {
    range_fits(start, len, size) && before.checked_add(len).is_some()
}

/// Whether `path` is relative, and no part of it has more `..` than names before it.
pub fn stays_beneath(path: &[u8]) -> bool {
    // Of the present segment: its length, and whether it is all dots.
    let (mut depth, mut len, mut dots) = (0_usize, 0_usize, true);
    for &byte in path {
        if byte != b'/' {
            (len, dots) = (len + 1, dots && byte == b'.');
            continue;
        }
        match (len, dots) {
            (0 | 1, true) => {}
            (2, true) if depth == 0 => return false,
            (2, true) => depth -= 1,
            _ => depth += 1,
        }
        (len, dots) = (0, true);
    }
    path.first() != Some(&b'/') && !(len == 2 && dots && depth == 0)
}

const MAPPED: u128 = 0xffff << 32;
/// A gateway turns these into the IPv4 address in their last 32 bits.
const NAT64: u128 = 0x64_ff9b << 96;

fn shares_prefix(address: u128, network: u128, prefix: u32) -> bool {
    let host_bits = u128::MAX.checked_shr(prefix).unwrap_or(0);
    (address ^ network) & !host_bits == 0
}

fn is_v4(address: u128) -> bool {
    shares_prefix(address, MAPPED, 96)
}

fn in_v4(address: u128, network: [u8; 4], prefix: u32) -> bool {
    shares_prefix(address, MAPPED | u128::from(u32::from_be_bytes(network)), 96 + prefix)
}

fn in_v6(address: u128, network: [u16; 2], prefix: u32) -> bool {
    shares_prefix(address, u128::from(network[0]) << 112 | u128::from(network[1]) << 96, prefix)
}

/// The address at which packets for `address` end up.
fn unwrapped(address: u128) -> u128 {
    if shares_prefix(address, NAT64, 96) { MAPPED | address & 0xffff_ffff } else { address }
}

/// Whether a range has `address`. No IPv6 range has an IPv4 address, not even `::/0`.
pub fn covers(network: u128, prefix: u32, address: u128) -> bool {
    let address = unwrapped(address);
    shares_prefix(address, network, prefix) && is_v4(address) == (is_v4(network) && prefix >= 96)
}

/// Whether `address` is one host's. Linux takes the unspecified address to mean this host.
pub fn is_unicast(address: u128) -> bool {
    let address = unwrapped(address);
    !(address == 0
        || in_v4(address, [0, 0, 0, 0], 8)
        || in_v4(address, [224, 0, 0, 0], 4)
        || in_v4(address, [255, 255, 255, 255], 32)
        || in_v6(address, [0xff00, 0], 8))
}

/// Whether `address` is on the internet, going by IANA's registries of special addresses.
pub fn is_public(address: u128) -> bool {
    let address = unwrapped(address);
    if is_v4(address) {
        return !(in_v4(address, [0, 0, 0, 0], 8)
            || in_v4(address, [10, 0, 0, 0], 8)
            || in_v4(address, [100, 64, 0, 0], 10)
            || in_v4(address, [127, 0, 0, 0], 8)
            // Azure's hosts serve their machines' configuration at this otherwise public address.
            || in_v4(address, [168, 63, 129, 16], 32)
            || in_v4(address, [169, 254, 0, 0], 16)
            || in_v4(address, [172, 16, 0, 0], 12)
            || in_v4(address, [192, 0, 0, 0], 24)
            || in_v4(address, [192, 0, 2, 0], 24)
            || in_v4(address, [192, 88, 99, 0], 24)
            || in_v4(address, [192, 168, 0, 0], 16)
            || in_v4(address, [198, 18, 0, 0], 15)
            || in_v4(address, [198, 51, 100, 0], 24)
            || in_v4(address, [203, 0, 113, 0], 24)
            || in_v4(address, [224, 0, 0, 0], 3));
    }
    // Teredo, in the first of these, and 6to4 can each carry any IPv4 address.
    in_v6(address, [0x2000, 0], 3)
        && !(in_v6(address, [0x2001, 0], 23)
            || in_v6(address, [0x2001, 0xdb8], 32)
            || in_v6(address, [0x2002, 0], 16)
            || in_v6(address, [0x3fff, 0], 20))
}

/// Whether a connection might reach a listener on `admin`. One on the unspecified address can be
/// reached through addresses that this host knows nothing of, so its port is then closed everywhere.
pub fn reaches_admin(address: u128, port: u16, admin: u128, admin_port: u16) -> bool {
    port == admin_port && (admin == 0 || admin == MAPPED || unwrapped(address) == unwrapped(admin))
}

/// The whole rule for an address. `consented` says that one of the operator's ranges covers it.
pub fn may_connect(
    address: u128,
    port: u16,
    admin: u128,
    admin_port: u16,
    consented: bool,
) -> bool {
    is_unicast(address)
        && !reaches_admin(address, port, admin, admin_port)
        && (consented || is_public(address))
}
