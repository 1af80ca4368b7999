//! The extensions to x86-64 that a file says it needs. The runtime loads it only on a processor that
//! has them. Any other would fault, or run as another instruction.

use iced_x86::{CpuidFeature as Feature, Instruction};
use wasmtime_environ::FlagValue;

const BASELINE: [Feature; 10] = [
    Feature::INTEL8086,
    Feature::INTEL186,
    Feature::INTEL286,
    Feature::INTEL386,
    Feature::INTEL486,
    Feature::X64,
    Feature::CMOV,
    Feature::MULTIBYTENOP,
    Feature::SSE,
    Feature::SSE2,
];

/// By the names of Cranelift's settings.
const OPTIONAL: [(&str, Feature); 18] = [
    ("has_sse3", Feature::SSE3),
    ("has_ssse3", Feature::SSSE3),
    ("has_sse41", Feature::SSE4_1),
    ("has_sse42", Feature::SSE4_2),
    ("has_popcnt", Feature::POPCNT),
    ("has_lzcnt", Feature::LZCNT),
    ("has_bmi1", Feature::BMI1),
    ("has_bmi2", Feature::BMI2),
    ("has_fma", Feature::FMA),
    ("has_avx", Feature::AVX),
    ("has_avx2", Feature::AVX2),
    ("has_avx_vnni", Feature::AVX_VNNI),
    ("has_avx512f", Feature::AVX512F),
    ("has_avx512vl", Feature::AVX512VL),
    ("has_avx512dq", Feature::AVX512DQ),
    ("has_avx512vbmi", Feature::AVX512_VBMI),
    ("has_avx512vnni", Feature::AVX512_VNNI),
    ("has_avx512bitalg", Feature::AVX512_BITALG),
];

/// For each feature, whether it may be used.
pub(crate) struct Extensions(Vec<bool>);

impl Extensions {
    /// The section has a format number, Wasmtime's version, the target, and two lists of settings.
    pub(super) fn read(engine: &[u8]) -> Option<Self> {
        type Settings<'a> = Vec<(&'a str, FlagValue<'a>)>;
        let [_, version_bytes, rest @ ..] = engine else { return None };
        let rest = rest.get(usize::from(*version_bytes)..)?;
        let (_, _, settings): (&str, Settings<'_>, Settings<'_>) =
            postcard::from_bytes(rest).ok()?;
        let declared = OPTIONAL
            .into_iter()
            .filter(|&(name, _)| settings.contains(&(name, FlagValue::Bool(true))))
            .map(|(_, feature)| feature);
        let mut allowed = vec![false; Feature::values().len()];
        declared.chain(BASELINE).for_each(|feature| allowed[feature as usize] = true);
        Some(Self(allowed))
    }

    pub fn cover(&self, instruction: &Instruction) -> bool {
        instruction.cpuid_features().iter().all(|&feature| self.0[feature as usize])
    }
}
