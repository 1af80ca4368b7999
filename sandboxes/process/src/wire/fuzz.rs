//! Nothing that a tenant's process sends makes the server's reading of it panic.
#![allow(clippy::unwrap_used)]

use std::io::Write;
use std::os::unix::net::UnixStream;

use berth_sandbox::{ErrorKind, RequestBody, Stream};
use rustix::net::RecvFlags;

use super::*;

fn examples() -> Vec<Vec<u8>> {
    let blob = || Blob("some bytes".into());
    let request = ::http::Request::post("http://callee.internal/a?b").header("name", "value");
    let request = request.body(()).unwrap().into_parts().0;
    let response = ::http::Response::builder().header("name", "value").body(()).unwrap();
    let report = Report {
        state: State::Ended(Err(ErrorKind::Trap.because("why"))),
        head: Some(ResponseHead::of(&response.into_parts().0)),
        data: blob(),
        finish: Some(Some(Headers::of(&request.headers))),
        ..Report::default()
    };
    let many = StorageQuestion::Many(vec![("a".into(), Some(blob())), ("b".into(), None)]);
    let events = [
        Event::Log(Stream::Out, blob()),
        Event::Ask(1, Question::Call("callee".into(), RequestHead::of(&request, true))),
        Event::Ask(2, Question::Storage("default".into(), many)),
        Event::Ask(3, Question::Connect(([192, 0, 2, 1], 80).into())),
        Event::Flow(1, Flow::Piece(Piece::Trailers(Headers::of(&request.headers)))),
        Event::Report(report),
    ];
    let mut all = Vec::from(events.map(|event| frame(&event).unwrap()));
    all.extend([all.concat(), frame(&Notice::Swept(berth_pool::Stats::default())).unwrap()]);
    all
}

/// What has been understood must mean the same when it is said again.
fn understood<T: Serialize + DeserializeOwned>(contents: &[u8]) -> Option<T> {
    let message = decode(contents).ok()?;
    let again = frame(&message).unwrap();
    assert_eq!(frame(&decode::<T>(&again[LENGTH_BYTES..]).unwrap()).unwrap(), again);
    Some(message)
}

fn has_valid_heads(event: Event) -> bool {
    match event {
        Event::Ask(_, Question::Call(_, head)) => head.parse(RequestBody::default()).is_ok(),
        Event::Flow(_, Flow::Piece(Piece::Trailers(trailers))) => trailers.parse().is_ok(),
        Event::Report(Report { head, finish, .. }) => {
            head.is_none_or(|head| head.parse().is_ok())
                & finish.flatten().is_none_or(|trailers| trailers.parse().is_ok())
        }
        _ => true,
    }
}

#[test]
fn fuzz_messages() {
    let (ours, theirs) = UnixStream::pair().unwrap();
    berth_fuzz::run(&examples(), |input| {
        let (mut receiver, mut taken, mut is_valid) = (Receiver::wary(64 << 10), 0, true);
        // In two pieces, so that a frame can be split anywhere.
        for piece in input.chunks(input.len() * 2 / 3 + 1) {
            (&theirs).write_all(piece).unwrap();
            while receiver.fill(&ours, RecvFlags::DONTWAIT).is_ok() {}
            while let Ok(Some(contents)) = receiver.take() {
                assert_eq!(contents, &input[taken + LENGTH_BYTES..][..contents.len()]);
                taken += LENGTH_BYTES + contents.len();
                is_valid &= understood(contents).is_some_and(has_valid_heads)
                    | understood::<Notice>(contents).is_some();
            }
        }
        // What follows a frame that is too long has not been read.
        while Receiver::wary(0).fill(&ours, RecvFlags::DONTWAIT).is_ok() {}
        is_valid && taken == input.len()
    });
}
