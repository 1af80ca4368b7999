//! The instructions that may stand alone. None of them jumps, or touches memory but through its one
//! explicit operand and by `push` and `pop`. None reads the clock, the processor's identity or saved state, or
//! sets a flag other than the arithmetic ones.

use std::collections::HashSet;
use std::sync::LazyLock;

use iced_x86::{Code, CpuidFeature, EncodingKind};

const GENERAL: &str = "
    mov movzx movsx movsxd movbe movnti lea xchg xadd cmpxchg push pop bswap
    cbw cwde cdqe cwd cdq cqo add adc sub sbb inc dec neg cmp mul imul div idiv
    and or xor not test shl shr sar rol ror rcl rcr shld shrd bt btc btr bts bsf bsr
    lzcnt tzcnt popcnt crc32 andn bextr blsi blsmsk blsr bzhi mulx pdep pext rorx sarx shlx shrx
    adcx adox clc stc cmc lahf sahf pause lfence sfence mfence hlt ud2
    prefetchnta prefetcht0 prefetcht1 prefetcht2 prefetchw
    cmovo cmovno cmovb cmovae cmove cmovne cmovbe cmova cmovs cmovns cmovp cmovnp cmovl cmovge cmovle cmovg
    seto setno setb setae sete setne setbe seta sets setns setp setnp setl setge setle setg";

/// For `long double`.
const X87: &str = "
    fld fild fld1 fldz fldpi fldl2e fldl2t fldlg2 fldln2 fst fstp fist fistp fisttp fxch ffree ffreep
    fadd faddp fiadd fsub fsubp fsubr fsubrp fisub fisubr fmul fmulp fimul fdiv fdivp fdivr fdivrp fidiv fidivr
    fabs fchs fsqrt frndint fscale fxtract fprem fprem1 f2xm1 fyl2x fyl2xp1 fpatan fptan fsin fcos fsincos
    fcom fcomp fcompp fcomi fcomip fucom fucomp fucompp fucomi fucomip ftst fxam
    fcmovb fcmovbe fcmove fcmovnb fcmovnbe fcmovne fcmovnu fcmovu fldcw fnstcw fnstsw fnclex wait";

/// Each of these stands also for the same with a `v` before it, up to AVX2.
const VECTOR: &str = "
    ldmxcsr stmxcsr zeroupper zeroall
    movd movq movss movsd movaps movapd movups movupd movdqa movdqu lddqu movddup movshdup movsldup
    movlps movlpd movhps movhpd movlhps movhlps movmskps movmskpd pmovmskb movntdq movntdqa movntps movntpd
    addss addsd addps addpd subss subsd subps subpd mulss mulsd mulps mulpd divss divsd divps divpd
    minss minsd minps minpd maxss maxsd maxps maxpd sqrtss sqrtsd sqrtps sqrtpd rcpss rcpps rsqrtss rsqrtps
    roundss roundsd roundps roundpd addsubps addsubpd haddps haddpd hsubps hsubpd dpps dppd
    cmpss cmpsd cmpps cmppd comiss comisd ucomiss ucomisd
    andps andpd andnps andnpd orps orpd xorps xorpd pand pandn por pxor ptest testps testpd
    shufps shufpd unpcklps unpcklpd unpckhps unpckhpd insertps extractps blendps blendpd blendvps blendvpd
    cvtsi2ss cvtsi2sd cvtss2si cvtsd2si cvttss2si cvttsd2si cvtss2sd cvtsd2ss cvtps2pd cvtpd2ps
    cvtdq2ps cvtdq2pd cvtps2dq cvtpd2dq cvttps2dq cvttpd2dq cvtph2ps cvtps2ph
    paddb paddw paddd paddq paddsb paddsw paddusb paddusw psubb psubw psubd psubq psubsb psubsw psubusb psubusw
    pmullw pmulld pmulhw pmulhuw pmulhrsw pmuldq pmuludq pmaddwd pmaddubsw psadbw mpsadbw pavgb pavgw
    phaddw phaddd phaddsw phsubw phsubd phsubsw phminposuw pabsb pabsw pabsd psignb psignw psignd
    pminsb pminsw pminsd pminub pminuw pminud pmaxsb pmaxsw pmaxsd pmaxub pmaxuw pmaxud
    pcmpeqb pcmpeqw pcmpeqd pcmpeqq pcmpgtb pcmpgtw pcmpgtd pcmpgtq pcmpestri pcmpestrm pcmpistri pcmpistrm
    psllw pslld psllq pslldq psrlw psrld psrlq psrldq psraw psrad psllvd psllvq psrlvd psrlvq psravd
    packsswb packssdw packuswb packusdw punpcklbw punpcklwd punpckldq punpcklqdq
    punpckhbw punpckhwd punpckhdq punpckhqdq pshufb pshufd pshuflw pshufhw palignr pblendw pblendd pblendvb
    pextrb pextrw pextrd pextrq pinsrb pinsrw pinsrd pinsrq
    pmovsxbw pmovsxbd pmovsxbq pmovsxwd pmovsxwq pmovsxdq pmovzxbw pmovzxbd pmovzxbq pmovzxwd pmovzxwq pmovzxdq
    broadcastss broadcastsd broadcastf128 broadcasti128 pbroadcastb pbroadcastw pbroadcastd pbroadcastq
    insertf128 inserti128 extractf128 extracti128 perm2f128 perm2i128 permd permq permps permpd permilps permilpd
    maskmovps maskmovpd pmaskmovd pmaskmovq
    aesenc aesenclast aesdec aesdeclast aesimc aeskeygenassist pclmulqdq
    sha1msg1 sha1msg2 sha1nexte sha1rnds4 sha256msg1 sha256msg2 sha256rnds2";

/// The fused multiplications, which are `vf` and one of each of these.
const FUSED: [&[&str]; 3] = [
    &["madd", "msub", "nmadd", "nmsub", "maddsub", "msubadd"],
    &["132", "213", "231"],
    &["ss", "sd", "ps", "pd"],
];

fn names() -> HashSet<String> {
    let words = |text: &'static str| text.split_whitespace().map(String::from);
    let fused = FUSED.iter().fold(vec!["vf".to_owned()], |starts, ends| {
        starts
            .iter()
            .flat_map(|start| ends.iter().map(move |end| format!("{start}{end}")))
            .collect()
    });
    let vex = words(VECTOR).map(|name| format!("v{name}"));
    words(GENERAL).chain(words(X87)).chain(words(VECTOR)).chain(vex).chain(fused).collect()
}

/// Whether each encoding is allowed, by its number.
pub(super) fn table() -> &'static [bool] {
    static TABLE: LazyLock<Vec<bool>> = LazyLock::new(|| {
        let names = names();
        let is_allowed = |code: Code| {
            matches!(code.encoding(), EncodingKind::Legacy | EncodingKind::VEX)
                && !matches!(code.cpuid_features(), [CpuidFeature::VAES | CpuidFeature::VPCLMULQDQ])
                // No assembler makes these two, and decoders disagree on them.
                && !matches!(code, Code::VEX_Vpextrb_r64m8_xmm_imm8 | Code::VEX_Vpextrw_r64m16_xmm_imm8)
                // Nor these, which are second opcodes that only 32-bit code has.
                && !format!("{code:?}").ends_with("_82")
                && !code.is_string_instruction()
                && names.contains(&format!("{:?}", code.mnemonic()).to_lowercase())
        };
        Code::values().map(is_allowed).collect()
    });
    &TABLE
}

/// The encodings that may stand alone, if their operands keep the rules.
pub fn allowed() -> impl Iterator<Item = Code> {
    Code::values().filter(|&code| table()[code as usize])
}
