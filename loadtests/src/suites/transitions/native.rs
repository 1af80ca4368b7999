//! The same calls with no sandbox, as the baseline.

use std::hint::black_box;

use berth_sandbox::Crossing;

/// The barrier counts as an effect, so the optimiser must keep every call.
#[inline(never)]
fn add(a: u32, b: u32) -> u32 {
    black_box(());
    a.wrapping_add(b)
}

/// A library's loop over a function of its caller's.
#[inline(never)]
fn call_back(count: u32, callback: fn(u32, u32) -> u32) -> u32 {
    (0..count).fold(0, |sum, _| callback(sum, 1))
}

/// `calls` makes that many, and returns how many did their work.
fn crossing(name: &'static str, calls: fn(u32) -> u32) -> Crossing {
    let repeat = move |count| {
        (calls(count) == count).then_some(()).ok_or_else(|| "the answer is wrong".to_owned())
    };
    Crossing { name, kind: "native", host_calls: None, repeat: Box::new(repeat) }
}

pub fn crossings() -> [Crossing; 4] {
    [
        crossing("direct call", |count| {
            let one = black_box(1);
            (0..count).fold(0, |sum, _| add(sum, one))
        }),
        crossing("indirect call", |count| {
            (0..count).fold(0, |sum, _| black_box(add as fn(u32, u32) -> u32)(sum, 1))
        }),
        crossing("callback", |count| call_back(count, black_box(add))),
        crossing("system call", |count| {
            (0..count).map(|_| u32::from(Crossing::read_clock() != 0)).sum()
        }),
    ]
}
