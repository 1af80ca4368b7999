//! The rules that every response is held to.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use http::Method;
use http_body::Body;

use super::{BUFFER_BYTES, Reader, Writer, channel};
use crate::ErrorKind;

fn context() -> Context<'static> {
    Context::from_waker(Waker::noop())
}

fn responding(status: u16, length: Option<u64>) -> (Writer, Reader) {
    let (mut writer, reader) = channel(&Method::GET);
    let mut head = http::Response::builder().status(status);
    if let Some(length) = length {
        head = head.header("content-length", length);
    }
    writer.head(head.body(()).unwrap().into_parts().0).unwrap();
    (writer, reader)
}

fn status(reader: &mut Reader) -> Poll<Result<u16, ErrorKind>> {
    reader.poll_head(&mut context()).map_ok(|head| head.status.as_u16())
}

fn next(reader: &mut Reader) -> Poll<Option<Result<Vec<u8>, ErrorKind>>> {
    let frame = Pin::new(reader).poll_frame(&mut context());
    frame.map_ok(|frame| frame.into_data().unwrap().to_vec()).map_err(|failure| failure.kind)
}

#[test]
fn a_declared_body_is_not_whole_until_the_guest_confirms_it() {
    let (mut writer, mut reader) = responding(200, Some(4));
    writer.write(b"abcd").unwrap();
    assert_eq!(status(&mut reader), Poll::Ready(Ok(200)));
    assert_eq!(next(&mut reader), Poll::Ready(Some(Ok(b"abc".to_vec()))));
    assert_eq!(next(&mut reader), Poll::Pending);
    writer.finish(None).unwrap();
    assert_eq!(next(&mut reader), Poll::Ready(Some(Ok(b"d".to_vec()))));
    assert_eq!(reader.outcome(), Some(Ok(())));
}

#[test]
fn a_body_of_the_wrong_length_is_a_bad_response() {
    for declared in [0, 4, 100] {
        let (mut writer, mut reader) = responding(200, Some(declared));
        writer.flush();
        let outcome = writer.write(b"0123456789").and_then(|()| writer.finish(None));
        assert!(writer.close(outcome).unwrap_err().detail.contains("Content-Length"));
        assert_eq!(status(&mut reader), Poll::Ready(Err(ErrorKind::BadResponse)));
    }
}

#[test]
fn a_failure_before_the_first_byte_replaces_the_head_and_one_after_it_breaks_the_body() {
    let trap = || Err(ErrorKind::Trap.because(""));
    let (mut writer, mut reader) = responding(200, None);
    assert_eq!(status(&mut reader), Poll::Pending);
    writer.close(trap()).unwrap_err();
    assert_eq!(status(&mut reader), Poll::Ready(Err(ErrorKind::Trap)));

    let (mut writer, mut reader) = responding(200, None);
    writer.write(b"a").unwrap();
    writer.close(trap()).unwrap_err();
    assert_eq!(status(&mut reader), Poll::Ready(Ok(200)));
    assert_eq!(next(&mut reader), Poll::Ready(Some(Ok(b"a".to_vec()))));
    assert_eq!(next(&mut reader), Poll::Pending);
    assert_eq!(next(&mut reader), Poll::Ready(Some(Err(ErrorKind::Trap))));
}

#[test]
fn a_failure_after_the_end_leaves_the_response_whole() {
    let (mut writer, mut reader) = responding(200, None);
    writer.finish(None).unwrap();
    writer.close(Err(ErrorKind::WallLimit.because(""))).unwrap_err();
    assert_eq!(status(&mut reader), Poll::Ready(Ok(200)));
    assert!(reader.is_end_stream());
}

#[test]
fn the_writer_waits_for_the_reader() {
    let (mut writer, mut reader) = responding(200, None);
    writer.write(&vec![0; BUFFER_BYTES]).unwrap();
    assert!(writer.poll_ready(&mut context()).is_pending());
    assert!(next(&mut reader).is_ready());
    assert!(writer.poll_ready(&mut context()).is_ready());
}
