//! Reports what a guest can see and reach. Network routes aim only at loopback.

use std::fmt::Write;

use wasip2::filesystem::preopens::get_directories;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{ErrorCode, Fields, Method, OutgoingRequest, Scheme};
use wasip2::random::random::get_random_bytes;
use wasip2::sockets::instance_network::instance_network;
use wasip2::sockets::ip_name_lookup::resolve_addresses;
use wasip2::sockets::network::{self, IpAddressFamily, IpSocketAddress, Ipv4SocketAddress};
use wasip2::sockets::tcp_create_socket::create_tcp_socket;

use crate::call::Call;

/// Lists the request as `name: value` lines, with `:method`, `:target` and `:authority` first.
pub fn dump(call: Call) {
    let method = match call.request.method() {
        Method::Get => "GET".into(),
        Method::Post => "POST".into(),
        Method::Other(name) => name,
        _ => "another".into(),
    };
    let (target, authority) = (&call.target, call.request.authority().unwrap_or_default());
    let mut text = format!(":method: {method}\n:target: {target}\n:authority: {authority}\n");
    for (name, value) in call.request.headers().entries() {
        let _ = writeln!(text, "{name}: {}", String::from_utf8_lossy(&value));
    }
    call.reply(&text);
}

/// Lists the environment as `NAME=value` lines.
pub fn env(call: Call) {
    let variables = wasip2::cli::environment::get_environment();
    let lines = variables.iter().map(|(name, value)| format!("{name}={value}\n"));
    call.reply(&lines.collect::<String>());
}

/// Asks for `bytes` random bytes, and reports the first 16 and the seed for hash maps.
pub fn random(call: Call) {
    let bytes = get_random_bytes(call.arg("bytes"));
    let first = u128::from_le_bytes(*bytes.first_chunk().expect("16 bytes or more"));
    let (low, high) = wasip2::random::insecure_seed::insecure_seed();
    call.reply(&format!("{first} {low}-{high}\n"));
}

/// Logs a line on each stream, one full of control characters, and one with no line end.
pub fn log(call: Call) {
    println!("said on stdout");
    eprintln!("said on stderr");
    println!("before\x1b[2J\r\x07\0\u{9b}after");
    eprint!("left unended");
    call.reply("logged\n");
}

/// Logs `lines` lines of `width` tildes.
pub fn flood_log(call: Call) {
    let line = "~".repeat(call.arg("width"));
    for _ in 0..call.arg::<u32>("lines") {
        println!("{line}");
    }
    call.reply("flooded\n");
}

/// Sends an HTTP request to `port` on loopback.
pub fn fetch(call: Call) {
    let request = OutgoingRequest::new(Fields::new());
    let authority = format!("127.0.0.1:{}", call.arg::<u16>("port"));
    request.set_scheme(Some(&Scheme::Http)).expect("a valid scheme");
    request.set_authority(Some(&authority)).expect("a valid authority");
    request.set_path_with_query(Some("/")).expect("a valid path");
    let response = outgoing_handler::handle(request, None).and_then(|pending| {
        pending.subscribe().block();
        pending.get().expect("ready").expect("taken once")
    });
    call.reply(match response {
        Ok(_) => "reached\n",
        Err(ErrorCode::HttpRequestDenied) => "denied\n",
        Err(_) => "failed\n",
    });
}

/// Opens a TCP connection to `port` on loopback.
pub fn connect(call: Call) {
    let (address, port) = ((127, 0, 0, 1), call.arg("port"));
    let peer = IpSocketAddress::Ipv4(Ipv4SocketAddress { address, port });
    let network = instance_network();
    let result = create_tcp_socket(IpAddressFamily::Ipv4).and_then(|socket| {
        socket.start_connect(&network, peer)?;
        socket.subscribe().block();
        socket.finish_connect().map(drop)
    });
    report(call, result);
}

/// Looks up `localhost`.
pub fn resolve(call: Call) {
    let network = instance_network();
    let result = resolve_addresses(&network, "localhost").and_then(|addresses| {
        addresses.subscribe().block();
        addresses.resolve_next_address().map(drop)
    });
    report(call, result);
}

/// Reports the number of preopened folders, and whether the file `path` can be read.
pub fn files(call: Call) {
    let readable = std::fs::read(call.arg::<String>("path")).is_ok();
    call.reply(&format!("{} {readable}\n", get_directories().len()));
}

fn report(call: Call, result: Result<(), network::ErrorCode>) {
    use network::ErrorCode::{AccessDenied, PermanentResolverFailure};
    call.reply(match result {
        Ok(()) => "reached\n",
        Err(AccessDenied | PermanentResolverFailure) => "denied\n",
        Err(_) => "failed\n",
    });
}

/// Prints each variable on a line of its own, after `padding` spaces.
pub fn log_env(call: Call) {
    let padding = " ".repeat(call.arg("padding"));
    for (name, value) in std::env::vars() {
        println!("{padding}{name}={value}");
    }
    call.reply("logged\n");
}
