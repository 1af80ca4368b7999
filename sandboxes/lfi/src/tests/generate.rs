//! Random steps of machine code, most of which the verifier rejects.

use berth_native::Scheme;
use berth_native::abi::{SWIVEL_TABLE, TABLE};
use iced_x86::{Decoder, DecoderOptions};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

/// Written apart from the verifier's own, in pieces that are also put together wrongly.
const SEQUENCES: &[&[&[u8]]] = &[
    &[b"\x41\x83\xe3\xe0", b"\x4d\x01\xf3", b"\x41\xff\xe3"],
    &[b"\x41\x83\xe3\xe0", b"\x4d\x01\xf3", b"\x41\xff\xd3"],
    &[b"\x41\x83\xe3\xe0", b"\x4d\x01\xf3", b"\x41\x53", b"\xc3"],
    &[b"\x89\xff", b"\x49\x8d\x3c\x3e", b"\xf3\x48\xab"],
    &[b"\x89\xf6", b"\x49\x8d\x34\x36", b"\x89\xff", b"\x49\x8d\x3c\x3e", b"\xf3\xa4"],
    &[b"\x89\xc4", b"\x4a\x8d\x24\x34"],
    &[b"\x81\xec\x00\x00\x01\x00", b"\x4a\x8d\x24\x34"],
    &[b"\x48\x81\xc4\x00\x80\x00\x00", b"\x5b"],
    &[b"\xff\x14\x25", (TABLE as u64).to_le_bytes().first_chunk::<4>().unwrap()],
    // A bit test of the stack looks confined and is not. Random bytes seldom make one.
    &[b"\x48", b"\x0f\xa3\x04\x24"],
];

/// Each `lea` is of the sequence's own end.
const SWIVEL: &[&[&[u8]]] = &[
    &[b"\x4c\x8d\x1d\x08\0\0\0", b"\x4d\x89\x5f\xf8", b"\x4d\x8d\x7f\xf8"],
    &[b"\x4d\x8b\x1f", b"\x4d\x8d\x7f\x08", b"\x41\xff\xe3"],
    &[b"\x4c\x8d\x1d\x0e\0\0\0", b"\x4c\x8d\x25\x07\0\0\0", b"\x4d\x0f\x44\xdc", b"\x41\xff\xe3"],
    &[
        b"\x4c\x8d\x1d\x07\0\0\0",
        b"\xff\x24\x25",
        (SWIVEL_TABLE as u64).to_le_bytes().first_chunk::<4>().unwrap(),
    ],
];

const SEG32: &[&[&[u8]]] = &[
    &[b"\x83\xe1\xe0", b"\xff\xe1"],
    &[b"\x83\xe6\xe0", b"\xff\xd6"],
    &[b"\x83\x24\x24\xe0", b"\xc3"],
    &[b"\x83\x24\x24\xe0", b"\xc2\x04\0"],
    &[b"\xf3", b"\xa5"],
];

fn sequence(scheme: Scheme, random: &mut StdRng) -> Vec<u8> {
    let all = match scheme {
        Scheme::Seg32 => SEG32,
        _ if scheme.is_swivel() && random.random() => SWIVEL,
        _ => SEQUENCES,
    };
    let mut pieces = all.choose(random).unwrap().to_vec();
    if random.random_ratio(1, 4) {
        pieces.remove(random.random_range(..pieces.len()));
    }
    let mut bytes = pieces.concat();
    if random.random() {
        let at = random.random_range(..bytes.len());
        bytes[at] ^= 1 << random.random_range(0..8);
    }
    bytes
}

fn instruction(scheme: Scheme, random: &mut StdRng) -> Vec<u8> {
    let [one, two, opcode, operands, odd]: [u8; 5] = random.random();
    let (form, mut bytes) = (random.random_range(0..8), Vec::new());
    if form < 3 && scheme.bits() == 64 {
        bytes.extend([0x65, 0x67]);
    }
    if odd < 16 {
        bytes.push(
            *[0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3, 0x48]
                .choose(random)
                .unwrap(),
        );
    }
    let map = random.random_range(0..4_u8);
    if map > 0 && random.random() {
        // Many instructions need the second source to be unused.
        bytes.extend([0xc4, one & 0xe0 | map, if random.random() { two | 0x78 } else { two }]);
    } else {
        bytes.extend(*[&b""[..], b"", b"\x66", b"\x66", b"\xf2", b"\xf3"].choose(random).unwrap());
        bytes.extend((scheme.bits() == 64 && random.random()).then_some(0x40 | one & 15));
        bytes.extend([&b""[..], b"\x0f", b"\x0f\x38", b"\x0f\x3a"][usize::from(map)]);
    }
    bytes.push(opcode);
    match form {
        3 => bytes.extend([0x84 | operands & 0x38, 0x24, one, two, random.random_range(0..2), 0]),
        4 | 5 => bytes.push(0xc0 | operands),
        _ => bytes.push(operands),
    }
    bytes.extend(random.random::<[u8; 13]>());
    first(scheme, &bytes).to_vec()
}

/// The first instruction.
fn first(scheme: Scheme, bytes: &[u8]) -> &[u8] {
    &bytes[..Decoder::new(scheme.bits(), bytes, DecoderOptions::NONE).decode().len()]
}

pub fn step(scheme: Scheme, random: &mut StdRng) -> Vec<u8> {
    if random.random_ratio(1, 40) { sequence(scheme, random) } else { instruction(scheme, random) }
}
