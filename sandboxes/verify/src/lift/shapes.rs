//! The vector and floating-point instructions that are allowed, by where each byte of a result comes from.

use std::sync::LazyLock;

use iced_x86::Mnemonic;

/// The sources of a binary instruction are its two operands, or with VEX those after the first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Copy,
    /// Moves this many bytes. Only a move between vector registers keeps the rest.
    MoveLow(u8),
    /// From as much of the last operand as it would read from memory.
    Unary,
    /// From this many bytes of the last operand.
    Broadcast(u8),
    Binary,
    /// Binary, and the same for any value when both sources are one register.
    Equal,
    /// Binary, and from `xmm0` too without VEX.
    Blend,
    /// From every operand.
    Accumulate,
    Bytewise,
    Xor,
    /// These write this many bytes, and take the rest from their first source.
    ScalarUnary(u8),
    ScalarBinary(u8),
    Flags,
    /// These have lanes of this many bytes.
    Extract(u8),
    Insert(u8),
    InterleaveLow(u8),
    InsertFloat,
    ShuffleBytes,
    ShuffleLowWords,
    ShuffleIntegers,
    ShuffleFloats,
}

/// Each name stands also for the same with a `v` before it.
const ALLOWED: &[(Shape, &str)] = &[
    (Shape::Copy, "movaps movapd movups movupd movdqa movdqu"),
    (Shape::MoveLow(4), "movd movss"),
    (Shape::MoveLow(8), "movq movsd"),
    (
        Shape::Unary,
        "pabsb pabsw pabsd pabsq sqrtps sqrtpd roundps roundpd popcntb pshufhw \
         cvtdq2pd cvtdq2ps cvtpd2ps cvtps2pd cvttpd2dq cvttps2dq cvtudq2ps cvttss2si cvttsd2si \
         pmovsxbw pmovsxwd pmovsxdq pmovzxbw pmovzxwd pmovzxdq pmovmskb movmskps movmskpd",
    ),
    (Shape::Broadcast(1), "pbroadcastb"),
    (Shape::Broadcast(2), "pbroadcastw"),
    (Shape::Broadcast(4), "pbroadcastd broadcastss"),
    (Shape::Broadcast(8), "pbroadcastq movddup"),
    (
        Shape::Binary,
        "addps addpd subps subpd mulps mulpd divps divpd minps minpd maxps maxpd cmpps cmppd \
         paddb paddw paddd paddq paddsb paddsw paddusb paddusw phaddw phaddd pavgb pavgw \
         psubb psubw psubd psubq psubsb psubsw psubusb psubusw \
         pmullw pmulld pmullq pmulhw pmulhuw pmulhrsw pmuldq pmuludq pmaddwd pmaddubsw \
         pminsb pminsw pminsd pminub pminuw pminud pmaxsb pmaxsw pmaxsd pmaxub pmaxuw pmaxud \
         pcmpgtb pcmpgtw pcmpgtd pcmpgtq psllw pslld psllq psrlw psrld psrlq psraw psrad psraq \
         packsswb packssdw packuswb packusdw palignr pblendw shufpd \
         punpckhbw punpckhwd punpckhdq punpckhqdq unpckhps",
    ),
    (Shape::Equal, "pcmpeqb pcmpeqw pcmpeqd pcmpeqq"),
    (Shape::Blend, "pblendvb blendvps blendvpd"),
    (
        Shape::Accumulate,
        "permi2b pdpbusd \
         fmadd132ps fmadd213ps fmadd231ps fmadd132pd fmadd213pd fmadd231pd \
         fmsub132ps fmsub213ps fmsub231ps fmsub132pd fmsub213pd fmsub231pd \
         fnmadd132ps fnmadd213ps fnmadd231ps fnmadd132pd fnmadd213pd fnmadd231pd \
         fnmsub132ps fnmsub213ps fnmsub231ps fnmsub132pd fnmsub213pd fnmsub231pd",
    ),
    (Shape::Bytewise, "pand pandn por andps andpd andnps andnpd orps orpd"),
    (Shape::Xor, "pxor xorps xorpd"),
    (Shape::ScalarUnary(4), "sqrtss roundss cvtsi2ss cvtsd2ss"),
    (Shape::ScalarUnary(8), "sqrtsd roundsd cvtsi2sd cvtss2sd"),
    (Shape::ScalarBinary(4), "addss subss mulss divss minss maxss cmpss"),
    (Shape::ScalarBinary(8), "addsd subsd mulsd divsd minsd maxsd cmpsd"),
    (Shape::Flags, "ucomiss ucomisd ptest"),
    (Shape::Extract(1), "pextrb"),
    (Shape::Extract(2), "pextrw"),
    (Shape::Extract(4), "pextrd extractps"),
    (Shape::Extract(8), "pextrq"),
    (Shape::Insert(1), "pinsrb"),
    (Shape::Insert(2), "pinsrw"),
    (Shape::Insert(4), "pinsrd"),
    (Shape::Insert(8), "pinsrq"),
    (Shape::InterleaveLow(1), "punpcklbw"),
    (Shape::InterleaveLow(2), "punpcklwd"),
    (Shape::InterleaveLow(4), "punpckldq unpcklps"),
    (Shape::InterleaveLow(8), "punpcklqdq unpcklpd movlhps movhps"),
    (Shape::InsertFloat, "insertps"),
    (Shape::ShuffleBytes, "pshufb"),
    (Shape::ShuffleLowWords, "pshuflw"),
    (Shape::ShuffleIntegers, "pshufd"),
    (Shape::ShuffleFloats, "shufps"),
];

pub(super) fn of(mnemonic: Mnemonic) -> Option<Shape> {
    static SHAPES: LazyLock<Vec<Option<Shape>>> = LazyLock::new(|| {
        let all = ALLOWED
            .iter()
            .flat_map(|&(shape, names)| names.split_whitespace().map(move |name| (name, shape)));
        let all: crate::hashed::Map<_, _> = all.collect();
        let shape = |mnemonic| {
            let name = format!("{mnemonic:?}").to_lowercase();
            all.get(name.strip_prefix('v').unwrap_or(&name)).copied()
        };
        Mnemonic::values().map(shape).collect()
    });
    SHAPES[mnemonic as usize]
}
