//! A function that uses the server's services in a way that the path chooses.
//!
//! | Path | Does | Answers |
//! |---|---|---|
//! | `/` | nothing | `hello` |
//! | `/draft`, `/draft2` | the key-value operation on each line of the body | a line for each |
//! | `/read/N` | reads one key N times | `done` |
//! | `/call/N` | calls `/` of the function `callee` N times | `done` |
//! | `/config/NAME` | asks each version of `wasi:config` | a line for each |
//! | `/log` | logs two lines | `done` |

mod script;

use wasip2::exports::http::incoming_handler::Guest;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    Fields, IncomingBody, IncomingRequest, OutgoingBody, OutgoingRequest, OutgoingResponse,
    ResponseOutparam, Scheme,
};

use self::wasi::logging::logging::{Level, log};

wit_bindgen::generate!({ generate_all });

struct Services;

wasip2::http::proxy::export!(Services);

impl Guest for Services {
    fn handle(request: IncomingRequest, out: ResponseOutparam) {
        let path = request.path_with_query().unwrap_or_default();
        let (route, argument) = path[1..].split_once('/').unwrap_or((&path[1..], ""));
        let (count, script) =
            (argument.parse().unwrap_or(0), || text(request.consume().expect("taken once")));
        let answer = match route {
            "" => "hello\n".into(),
            "draft" => script::draft(&script()),
            "draft2" => script::draft2(&script()),
            "read" => read(count),
            "call" => call(count),
            "config" => config(argument),
            "log" => {
                log(Level::Warn, "cart", "it is heavy");
                log(
                    Level::Critical,
                    "",
                    &wasi::config0_2_0_rc_1::store::get("KEY").ok().flatten().unwrap_or_default(),
                );
                "done\n".into()
            }
            _ => panic!("no such route"),
        };
        respond(out, &answer);
    }
}

fn read(count: u32) -> String {
    let bucket = wasi::keyvalue0_2_0_draft2::store::open("default").expect("a store");
    if !bucket.exists("key").expect("a read") {
        bucket.set("key", &[1; 100]).expect("a write");
    }
    for _ in 0..count {
        assert_eq!(bucket.get("key").expect("a read").expect("a value").len(), 100);
    }
    "done\n".into()
}

fn call(count: u32) -> String {
    for _ in 0..count {
        let request = OutgoingRequest::new(Fields::new());
        request
            .set_scheme(Some(&Scheme::Http))
            .and(request.set_authority(Some("callee.internal")))
            .expect("a valid URL");
        let pending = outgoing_handler::handle(request, None).expect("a call that is allowed");
        pending.subscribe().block();
        let response = pending.get().expect("ready").expect("taken once").expect("a response");
        assert_eq!(text(response.consume().expect("taken once")), "hello\n");
    }
    "done\n".into()
}

fn config(name: &str) -> String {
    macro_rules! ask {
        ($($version:ident),+) => {
            [$(format!("{:?} {:?}\n", wasi::$version::store::get(name), wasi::$version::store::get_all())),+].concat()
        };
    }
    ask!(config0_2_0_draft, config0_2_0_draft_2024_09_27, config0_2_0_rc_1)
}

fn text(body: IncomingBody) -> String {
    let (stream, mut bytes) = (body.stream().expect("taken once"), Vec::new());
    while let Ok(piece) = stream.blocking_read(64 << 10) {
        bytes.extend(piece);
    }
    String::from_utf8(bytes).expect("text")
}

fn respond(out: ResponseOutparam, text: &str) {
    let response = OutgoingResponse::new(Fields::new());
    let body = response.body().expect("taken once");
    ResponseOutparam::set(out, Ok(response));
    let stream = body.write().expect("taken once");
    if text.as_bytes().chunks(4096).all(|piece| stream.blocking_write_and_flush(piece).is_ok()) {
        drop(stream);
        let _ = OutgoingBody::finish(body, None);
    }
}
