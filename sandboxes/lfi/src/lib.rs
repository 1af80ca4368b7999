//! CGI programs as verified machine code: the backend `lfi`, and what the other native backends run inside their
//! tenants' processes.
//!
//! `berth-native` has the format and the verifier. Here, `machine` runs the code, and `calls` passes its
//! runtime calls to the same host that Wasm modules have.

#[cfg(target_arch = "x86_64")]
mod backend;
#[cfg(target_arch = "x86_64")]
mod calls;
#[cfg(target_arch = "x86_64")]
mod machine;
#[cfg(target_arch = "x86_64")]
mod sandbox;

use berth_native::{Executable, Rejection, Scheme, Verified};
use berth_sandbox::{Checked, Format, Refusal, Registration, Verifier};

macro_rules! registration {
    ($scheme:expr, $machines:ident) => {
        Registration {
            name: $scheme.name(),
            takes: Format::Native,
            is_apart: false,
            freezes_clocks: $scheme.is_swivel(),
            prepare,
            verifier: Verifier {
                version: berth_native::VERSION,
                check: |artifact| check($scheme, artifact),
            },
            #[cfg(target_arch = "x86_64")]
            open: |setup| backend::open::<machine::$machines>($scheme, &setup.pool),
            #[cfg(not(target_arch = "x86_64"))]
            open: |_| Err("it needs an x86-64 processor".into()),
            crossings: None,
        }
    };
}

/// Lightweight Fault Isolation, in adjacent slots of 4 GiB.
pub const LFI: Registration = registration!(Scheme::Lfi, Windows);

/// Swivel with its code placed at random. It keeps its promises only in a process with one tenant.
pub const SWIVEL_ASLR: Registration = registration!(Scheme::SwivelAslr, Windows);

/// Swivel with no conditional branch. It keeps its promises only in a process with one tenant.
pub const SWIVEL_DET: Registration = registration!(Scheme::SwivelDet, Windows);

/// 32-bit code in segments. All the guests of a process share its low 4 GiB.
pub const SEG32: Registration = registration!(Scheme::Seg32, Segments);

const WASM: &str = "the artifact is WebAssembly, and this backend runs native code; choose another backend, or \
                    make a native artifact of a preview 1 module with `berth build`";

/// There is nothing to compile. What is wrong with an artifact is for the verifier to say.
fn prepare(artifact: &[u8]) -> Result<Vec<u8>, Refusal> {
    match artifact {
        [0, b'a', b's', b'm', ..] => Err(Refusal::Artifact(WASM.into())),
        _ => Ok(artifact.to_vec()),
    }
}

fn verify(scheme: Scheme, artifact: &[u8]) -> Result<Verified<'_>, Rejection> {
    Executable::read(scheme, artifact)?.verify()
}

fn check(scheme: Scheme, artifact: &[u8]) -> Result<Checked, berth_sandbox::Rejection> {
    let verified = verify(scheme, artifact).map_err(|rejection| berth_sandbox::Rejection {
        rule: rejection.rule.name(),
        reason: rejection.reason,
        place: Some((rejection.place(), rejection.offset, rejection.what)),
    })?;
    Ok(Checked { functions: verified.functions(), code_bytes: verified.code().len() })
}

#[cfg(test)]
#[cfg(target_arch = "x86_64")]
mod tests;
