//! What only a guest with streams and concurrent calls can try.

use std::mem;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{join, join_all};
use wasip3::cli::stdout;
use wasip3::filesystem::preopens::get_directories;
use wasip3::filesystem::types::{DescriptorFlags, ErrorCode, OpenFlags};
use wasip3::http::types::{Fields, Request, Response};
use wasip3::wit_bindgen::{block_on, yield_async};
use wasip3::{wit_future, wit_stream};

use super::{disk, host};
use crate::call::Call;

/// Makes the host's stream of the file `path` its body, and is gone before that has been sent.
pub async fn send_file(call: Call) {
    let file = disk::open_to_read(&call.arg::<String>("path")).await.expect("a file");
    let (contents, _) = file.read_via_stream(0);
    let (response, _) =
        Response::new(Fields::new(), Some(contents), wit_future::new(|| Ok(None)).1);
    let _ = call.out.send(response);
}

/// Reads `bytes` bytes of its request's body, and makes the rest of that stream its response's.
pub async fn skip(call: Call) {
    let request = call.request.0.take().expect("taken once");
    let (mut contents, trailers) = Request::consume_body(request, wit_future::new(|| Ok(())).1);
    let _ = contents.read(Vec::with_capacity(call.arg("bytes"))).await;
    let _ = call.out.send(Response::new(Fields::new(), Some(contents), trailers).0);
}

/// Asks `times` times at once where the asset `path` leads, and reports how often it heard that it is
/// no link.
pub async fn look_at_once(call: Call) {
    let (assets, _) = &get_directories()[0];
    let looks = (0..call.arg::<u32>("times")).map(|_| assets.readlink_at(call.arg("path")));
    let answers = join_all(looks).await.into_iter();
    let heard = answers.filter(|answer| matches!(answer, Err(ErrorCode::Invalid))).count();
    call.reply(&format!("{heard}\n")).await;
}

/// Has the host copy the file `path` to the log `times` times, says `held`, and runs no more code.
pub async fn pump(call: Call) {
    let file = disk::open_to_read(&call.arg::<String>("path")).await.expect("a file");
    let times = call.arg("times");
    let body = call.begin(200, &[]).await;
    body.write(b"held\n").await;
    for _ in 0..times {
        drop(stdout::write_via_stream(file.read_via_stream(0).0));
    }
    host::sleep(Duration::from_secs(1000)).await;
}

/// Sleeps `times` times for a millisecond, by blocking its task.
pub async fn block(call: Call) {
    (0..call.arg("times")).for_each(|_: u32| block_on(host::sleep(Duration::from_millis(1))));
    call.reply("slept\n").await;
}

pub async fn yield_for_ever() {
    loop {
        yield_async().await;
    }
}

/// Holds both ends of `count` streams at once.
pub async fn hoard_streams(call: Call) {
    let streams: Vec<_> = (0..call.arg::<u32>("count")).map(|_| wit_stream::new::<u8>()).collect();
    call.reply(&format!("{}\n", streams.len())).await;
}

/// Writes at the end of a file of `bytes` bytes while emptying it, and gives some of those calls up.
/// It reports how often another file could then take the two past `bytes`.
pub async fn race_the_quota(call: Call) {
    let bytes: u64 = call.arg("bytes");
    let create = async |path| disk::open(path, OpenFlags::CREATE, DescriptorFlags::WRITE).await;
    let (file, other) =
        (create("/tmp/a").await.expect("a file"), create("/tmp/b").await.expect("a file"));
    let mut excess = 0;
    for round in 0..20 {
        other.set_size(0).await.expect("less is allowed");
        let _ = disk::write(&file, Some(0), (0..bytes >> 16).map(|_| vec![1; 1 << 16])).await;
        if round % 2 == 0 {
            let _ = join(file.set_size(0), disk::write(&file, Some(bytes - 1), [vec![1]])).await;
        } else {
            let _ = file.set_size(0).now_or_never();
        }
        let size = file.stat().await.expect("a size").size;
        if other.set_size(bytes - size + 1).await.is_ok() {
            excess += 1;
        }
    }
    call.reply(&format!("{excess}\n")).await;
}

/// Reports the numbers of the handles that ten new streams get.
pub async fn number_streams(call: Call) {
    let streams = [(); 10].map(|()| wit_stream::new::<u8>());
    let numbers = streams.each_ref().map(|(writer, reader)| [writer.handle(), reader.handle()]);
    call.reply(&format!("{numbers:?}\n")).await;
}

/// Ends with a `stream`, a `pipe` to the host or a `future` still there, or with a sleep that is `cancelled`.
pub async fn leave(call: Call) {
    let (writer, reader) = wit_stream::new::<u8>();
    match call.arg::<String>("what").as_str() {
        "stream" => mem::forget((writer, reader)),
        "pipe" => {
            drop(stdout::write_via_stream(reader));
            mem::forget(writer);
        }
        "future" => mem::forget(stdout::write_via_stream(reader)),
        _ => drop(host::sleep(Duration::from_secs(1000)).now_or_never()),
    }
    call.reply("left\n").await;
}
