//! The guest of the conformance suite: one route for each thing, good or bad, that a function can
//! do. Arguments come in the query string.

mod access;
mod appetite;
mod call;
mod memory;
mod responses;
mod surroundings;

use wasip2::exports::http::incoming_handler::Guest;
use wasip2::http::types::{IncomingRequest, ResponseOutparam};

use call::Call;

struct Probe;

wasip2::http::proxy::export!(Probe);

impl Guest for Probe {
    fn handle(request: IncomingRequest, out: ResponseOutparam) {
        let call = Call::new(request, out);
        match call.path() {
            "/" => call.reply("Hello from the probe!\n"),

            "/count" => memory::count(call),
            "/plant" => memory::plant(call),
            "/search" => memory::search(call),
            "/hold" => memory::hold(call),
            "/image-pages" => memory::image_pages(call),

            "/load" => access::load(call),
            "/store" => access::store(call),
            "/grow" => access::grow(call),

            "/hoard-memory" => appetite::hoard_memory(),
            "/hoard-handles" => appetite::hoard_handles(call),
            "/hoard-fields" => appetite::hoard_fields(call),
            "/big-call" => appetite::big_call(call),
            "/recurse" => appetite::recurse(call),
            "/spin" => appetite::spin(call),
            "/spin-in-host" => appetite::spin_in_host(),
            "/compute" => appetite::compute(call),
            "/sleep" => appetite::sleep(call),

            "/stream" => responses::stream(call),
            "/echo" => responses::echo(call),
            "/drain" => responses::drain(call),
            "/trap" => responses::trap_on_purpose(),
            "/trap-after-head" => responses::trap_after_head(call),
            "/trap-after-chunk" => responses::trap_after_chunk(call),
            "/unfinished" => responses::unfinished(call),
            "/no-response" => drop(call),
            "/length" => responses::length(call),
            "/status" => responses::status(call),
            "/cookies" => responses::cookies(call),
            "/berth-headers" => responses::berth_headers(call),
            "/afterwards" => responses::afterwards(call),

            "/env" => surroundings::env(call),
            "/random" => surroundings::random(call),
            "/log" => surroundings::log(call),
            "/log-env" => surroundings::log_env(call),
            "/flood-log" => surroundings::flood_log(call),
            "/fetch" => surroundings::fetch(call),
            "/connect" => surroundings::connect(call),
            "/resolve" => surroundings::resolve(call),
            "/files" => surroundings::files(call),

            // Any other path, so that routing tests can see which one arrived.
            _ => surroundings::dump(call),
        }
    }
}
