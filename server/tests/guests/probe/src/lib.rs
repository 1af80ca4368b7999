//! The guest of the conformance suite and the soak: one route for each thing, good or bad, that a function can
//! do. Arguments come in the query string.
//!
//! For `wasm32-wasip2` it is a `wasi:http` 0.2 component, or with the feature `p3` a 0.3 one, and for
//! `wasm32-wasip1` a CGI program. The module `abi` is all that differs: each has an entry point,
//! `exchange`, `host`, `disk` and its own routes.

#[cfg_attr(target_env = "p1", path = "cgi/mod.rs")]
#[cfg_attr(all(target_env = "p2", not(feature = "p3")), path = "p2/mod.rs")]
#[cfg_attr(feature = "p3", path = "p3/mod.rs")]
mod abi;
mod access;
mod appetite;
mod call;
mod clock;
mod files;
#[cfg(target_env = "p2")]
mod handles;
mod marks;
mod memory;
#[cfg(target_env = "p2")]
mod outbound;
mod responses;
mod surroundings;

use call::Call;

/// The routes that all builds have.
async fn route(call: Call) {
    if call.optional("marked") == Some(true)
        && let Err(found) = marks::inspect_and_plant()
    {
        return call.reply(&format!("found {found}\n")).await;
    }
    match call.path() {
        "/" => call.reply("Hello from the probe!\n").await,

        "/count" => memory::count(call).await,
        "/plant" => memory::plant(call).await,
        "/search" => memory::search(call).await,
        "/hold" => memory::hold(call).await,
        "/image-pages" => memory::image_pages(call).await,

        "/load" => access::load(call).await,
        "/store" => access::store(call).await,
        "/grow" => access::grow(call).await,

        "/hoard-memory" => appetite::hoard_memory(),
        "/recurse" => appetite::recurse(call).await,
        "/spin" => appetite::spin(call).await,
        "/spin-in-host" => appetite::spin_in_host(),
        "/compute" => appetite::compute(call).await,
        "/sleep" => appetite::sleep(call).await,

        "/stream" => responses::stream(call).await,
        "/events" => responses::events(call).await,
        "/echo" => responses::echo(call).await,
        "/drain" => responses::drain(call).await,
        "/trap" => responses::trap_on_purpose(),
        "/trap-after-head" => responses::trap_after_head(call).await,
        "/trap-after-chunk" => responses::trap_after_chunk(call).await,
        "/unfinished" => responses::unfinished(call).await,
        "/no-response" => drop(call),
        "/length" => responses::length(call).await,
        "/status" => responses::status(call).await,
        "/cookies" => responses::cookies(call).await,
        "/berth-headers" => responses::berth_headers(call).await,
        "/afterwards" => responses::afterwards(call).await,

        "/clock" => clock::read(call).await,
        #[cfg(all(target_env = "p2", not(feature = "p3")))]
        "/timers" => clock::timers(call).await,

        "/env" => surroundings::env(call).await,
        "/random" => surroundings::random(call).await,
        "/log" => surroundings::log(call).await,
        "/log-env" => surroundings::log_env(call).await,
        "/flood-log" => surroundings::flood_log(call).await,
        "/files" => surroundings::files(call).await,
        "/fs" => files::run_script(call).await,

        #[cfg(target_env = "p2")]
        "/resolution" => call.reply(&format!("{}\n", abi::host::resolution())).await,
        #[cfg(target_env = "p2")]
        "/hoard-handles" => handles::hoard_handles(call).await,
        #[cfg(target_env = "p2")]
        "/hoard-fields" => handles::hoard_fields(call).await,
        #[cfg(target_env = "p2")]
        "/big-call" => handles::big_call(call).await,
        #[cfg(target_env = "p2")]
        "/request" => outbound::request(call).await,

        // Any other path, so that routing tests can see which one arrived.
        _ => surroundings::dump(call).await,
    }
}

/// Runs a route where waiting blocks, so that one poll is all that it takes.
#[cfg(not(feature = "p3"))]
fn at_once(route: impl Future<Output = ()>) {
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    assert!(std::pin::pin!(route).poll(&mut context).is_ready());
}
