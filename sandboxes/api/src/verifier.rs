//! Checks prepared code without trusting what made it.

/// How a backend's code is checked.
pub struct Verifier {
    /// Differs whenever code that passed before might not pass now.
    pub version: u32,
    /// Takes what `prepare` returned. It runs in a confined process, apart from the one that did that.
    pub check: fn(prepared: &[u8]) -> Result<Checked, Rejection>,
}

/// How much code passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checked {
    /// The functions.
    pub functions: usize,
    /// The size of their machine code.
    pub code_bytes: usize,
}

/// Why code may not run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    /// The name of the rule that it breaks.
    pub rule: &'static str,
    /// How.
    pub reason: &'static str,
    /// The function, the offset in it and the instruction, unless the fault is in the whole.
    pub place: Option<(String, u32, String)>,
}
