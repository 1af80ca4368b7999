//! The steps of a rewind, each of which a test can leave out in order to see itself fail.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Making what instantiation wrote part of the baseline.
    Baseline,
    /// Looking for pages that were not written before.
    Scan,
    Contents,
    Length,
    Globals,
    OpenHandles,
    HandleOrder,
    HostState,
    /// Forgetting the growth that counted against the memory limit.
    Growth,
}

#[cfg(test)]
thread_local! {
    pub(crate) static SKIPPED: std::cell::Cell<Option<Step>> = const { std::cell::Cell::new(None) };
}

impl Step {
    #[cfg(test)]
    pub fn is_taken(self) -> bool {
        SKIPPED.get() != Some(self)
    }

    #[cfg(not(test))]
    pub const fn is_taken(self) -> bool {
        true
    }
}
