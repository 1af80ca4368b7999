//! A function that keeps a server busy in a way that the path chooses.
//!
//! | Path | Does | Answers |
//! |---|---|---|
//! | `/` | nothing | `hello` |
//! | `/compute/N` | N steps of arithmetic | `done` |
//! | `/sleep/MS` | sleeps | `done` |
//! | `/allocate` | writes to every page of 100 MiB | `done` |
//! | `/grow/N` | grows its memory by 64 KiB, N times | `done` |
//! | `/wait` | waits for the end of the request's body | `done` |
//! | `/spin` | computes | never |
//! | `/host-calls` | calls the host | never |
//! | `/copy` | copies 128 MiB at a time, in 256 MiB of memory | never |

use std::hint::black_box;

use wasip2::clocks::monotonic_clock;
use wasip2::exports::http::incoming_handler::Guest;
use wasip2::http::types::{
    Fields, IncomingRequest, OutgoingBody, OutgoingResponse, ResponseOutparam,
};

const MIB: usize = 1 << 20;
const HOST_PAGE: usize = 4096;

struct Load;

wasip2::http::proxy::export!(Load);

impl Guest for Load {
    fn handle(request: IncomingRequest, out: ResponseOutparam) {
        let path = request.path_with_query().unwrap_or_default();
        let mut segments = path.split('/').skip(1);
        let route = segments.next().unwrap_or_default();
        let amount = segments.next().and_then(|text| text.parse::<u64>().ok());
        match (route, amount) {
            ("", None) => return respond(out, 200, "hello\n"),
            ("compute", Some(steps)) => compute(steps),
            ("sleep", Some(ms)) => sleep(ms),
            ("allocate", None) => allocate(),
            ("grow", Some(steps)) => grow(steps),
            ("wait", None) => wait(&request),
            ("spin", None) => spin(),
            ("host-calls", None) => call_host(),
            ("copy", None) => copy(),
            _ => return respond(out, 404, "no such route\n"),
        }
        respond(out, 200, "done\n");
    }
}

/// Each step needs the one before it, so the compiler can neither skip nor overlap them.
fn compute(steps: u64) {
    let mut state = black_box(1_u64);
    for step in 0..steps {
        state = (state ^ step).wrapping_mul(0x9e37_79b9).rotate_left(23);
    }
    black_box(state);
}

fn sleep(ms: u64) {
    monotonic_clock::subscribe_duration(ms.saturating_mul(1_000_000)).block();
}

fn allocate() {
    let mut block = Vec::<u8>::with_capacity(100 * MIB);
    for byte in block.spare_capacity_mut().iter_mut().step_by(HOST_PAGE) {
        byte.write(1);
    }
    black_box(&mut block);
}

fn grow(steps: u64) {
    for _ in 0..steps {
        assert_ne!(std::arch::wasm32::memory_grow::<0>(1), usize::MAX, "growth was refused");
    }
}

fn wait(request: &IncomingRequest) {
    let body = request.consume().expect("the body is taken once");
    let stream = body.stream().expect("the stream is taken once");
    while stream.blocking_skip(4096).is_ok() {}
}

fn spin() -> ! {
    loop {
        compute(1 << 20);
    }
}

/// Nearly all of the time goes to the host, where no epoch check runs.
fn call_host() -> ! {
    loop {
        black_box(wasip2::random::random::get_random_bytes(4096));
        black_box(monotonic_clock::now());
    }
}

/// Each copy compiles to a single `memory.copy` instruction.
fn copy() -> ! {
    let from = vec![1_u8; 128 * MIB];
    let mut to = vec![0_u8; 128 * MIB];
    loop {
        to.copy_from_slice(black_box(&from));
        black_box(&mut to);
    }
}

fn respond(out: ResponseOutparam, status: u16, text: &str) {
    let response = OutgoingResponse::new(Fields::new());
    response.set_status_code(status).expect("a valid status");
    let body = response.body().expect("the body is taken once");
    ResponseOutparam::set(out, Ok(response));
    let stream = body.write().expect("the stream is taken once");
    // A client that has hung up needs no answer.
    if stream.blocking_write_and_flush(text.as_bytes()).is_ok() {
        drop(stream);
        let _ = OutgoingBody::finish(body, None);
    }
}
