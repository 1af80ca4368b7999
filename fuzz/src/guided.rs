//! The long form: hands the thread to libFuzzer, which `scripts/fuzz` links in and gives its arguments.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CString, c_char, c_int};
use std::path::Path;
use std::{env, fs, ptr, slice};

type Target<'a> = &'a dyn Fn(&[u8]) -> bool;

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(
        count: *mut c_int,
        words: *mut *const *const c_char,
        try_input: unsafe extern "C" fn(*const u8, usize) -> c_int,
    ) -> c_int;
}

thread_local! {
    /// The address of a [`Target`], since libFuzzer passes no context.
    static TARGET: Cell<*const ()> = const { Cell::new(ptr::null()) };
}

/// A panic aborts here, and libFuzzer then saves the input.
unsafe extern "C" fn try_input(start: *const u8, len: usize) -> c_int {
    // SAFETY: libFuzzer calls this only within `run` and on its thread, where the target is alive. It lends the
    // input for the call, at an address that is never null.
    unsafe { (*TARGET.get().cast::<Target<'_>>())(slice::from_raw_parts(start, len)) };
    0
}

pub(crate) fn run(examples: &[&[u8]], target: Target<'_>) {
    let arguments = env::var("BERTH_FUZZ_ARGUMENTS").expect("scripts/fuzz sets it");
    let corpus = arguments.lines().last().map(Path::new).expect("the last is the corpus");
    for (place, example) in examples.iter().enumerate() {
        fs::write(corpus.join(format!("example-{place}")), example).expect("a writable corpus");
    }
    let words =
        Vec::from_iter(["fuzz"].into_iter().chain(arguments.lines()).flat_map(CString::new));
    let pointers = Vec::from_iter(words.iter().map(|word| word.as_ptr()).chain([ptr::null()]));
    let mut count = c_int::try_from(words.len()).expect("a few arguments");
    TARGET.set((&raw const target).cast());
    // SAFETY: the list has `count` strings, and outlives the call.
    unsafe { LLVMFuzzerRunDriver(&raw mut count, &mut pointers.as_ptr(), try_input) };
}
