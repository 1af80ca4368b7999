//! What an artifact is built for, and the flags that follow from that.

use berth_native::Scheme;

/// A backend, and any extra that a benchmark compares it with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The backend's.
    pub scheme: Scheme,
    /// Whether every block begins with `lfence`, as in the baseline of Swivel's paper. No verifier checks that.
    pub is_fenced: bool,
}

impl From<Scheme> for Target {
    fn from(scheme: Scheme) -> Self {
        Self { scheme, is_fenced: false }
    }
}

impl Target {
    /// The registers that the guards need.
    pub(super) fn reserved(self) -> &'static [&'static str] {
        match self.scheme {
            Scheme::Lfi => &["r11", "r14"],
            Scheme::SwivelAslr => &["r11", "r14", "r15"],
            Scheme::SwivelDet => &["r11", "r12", "r14", "r15"],
            Scheme::Seg32 => &[],
        }
    }

    /// For GCC, beyond those that all have.
    pub(super) fn flags(self) -> Vec<String> {
        let own: &[&str] = match self.scheme {
            Scheme::Lfi | Scheme::SwivelAslr => &[],
            // A repeated instruction is a loop, and every loop that is unrolled saves indirect jumps.
            Scheme::SwivelDet => {
                &["-mstringop-strategy=libcall", "-D__BERTH_NO_REPEAT__", "-funroll-loops"]
            }
            // A target in a register can be masked where it is.
            Scheme::Seg32 => &["-m32", "-msse2", "-mfpmath=sse", "-mindirect-branch-register"],
        };
        let fixed = self.reserved().iter().map(|register| format!("-ffixed-{register}"));
        fixed.chain(own.iter().map(|&flag| flag.to_owned())).collect()
    }

    pub(super) fn assembler_flags(self) -> &'static [&'static str] {
        // Left to itself, it pads 32-bit code with instructions that are not `nop`.
        if self.scheme.bits() == 32 { &["--32", "-mtune=generic64"] } else { &["--64"] }
    }

    pub(super) fn linker_flags(self) -> &'static [&'static str] {
        if self.scheme.bits() == 32 { &["-m", "elf_i386", "--no-check-sections"] } else { &[] }
    }

    /// musl's name for the processor.
    pub(super) fn processor(self) -> &'static str {
        if self.scheme.bits() == 32 { "i386" } else { "x86_64" }
    }

    /// The folders whose files take the place of musl's general ones. The last wins.
    pub(super) fn variants(self) -> &'static [&'static str] {
        match self.scheme {
            Scheme::Lfi => &["x86_64"],
            Scheme::SwivelAslr | Scheme::SwivelDet => &["x86_64", "swivel"],
            Scheme::Seg32 => &["seg32"],
        }
    }
}
