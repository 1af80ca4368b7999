//! CGI, as RFC 3875 has it and WAGI runs it: the request in a process's variables and standard input,
//! and the response on its standard output.

mod head;
mod reply;
mod variables;

use std::future::poll_fn;
use std::sync::Arc;

use berth_pool::heap::unmeasured;
use berth_sandbox::{ErrorKind, Failure, RequestBody, Services};
use bytes::BytesMut;
use http::header::CONTENT_LENGTH;

pub use self::reply::Reply;
use crate::pause::{PIECE_BYTES, pause_if_due};
use crate::preview1::Process;
use crate::stdio::{Input, Pipe};

/// Makes the process for `request`.
///
/// A script must be told the length of its body. So one that comes without a length is gathered first,
/// up to `memory_limit` and at the cost of the tenant's memory.
pub async fn start(
    request: http::Request<RequestBody>,
    output: Pipe,
    services: Arc<dyn Services>,
    memory_limit: usize,
) -> Result<Process, Failure> {
    let (mut head, body) = request.into_parts();
    let mut input = Input::new(body);
    if !head.headers.contains_key(CONTENT_LENGTH)
        && let len @ 1.. = gather(&mut input, &*services, memory_limit).await?
    {
        head.headers.insert(CONTENT_LENGTH, len.into());
    }
    let (arguments, environment) =
        (variables::arguments(&head), variables::of(&head, services.environment())?);
    Ok(Process::with_input(arguments, environment, input, output, services))
}

async fn gather(input: &mut Input, services: &dyn Services, most: usize) -> Result<usize, Failure> {
    let (mut len, mut paid, mut block) = (0, 0, BytesMut::new());
    while let Some(piece) = poll_fn(|context| input.poll_more(context)).await? {
        len += piece.len();
        if len > most {
            return Err(ErrorKind::BodyTooLarge
                .because("a body with no Content-Length is held in memory, and this one is larger than limits.memory_mib"));
        }
        let due = len.next_multiple_of(PIECE_BYTES);
        if due > paid {
            services.reserve(due - std::mem::replace(&mut paid, due))?;
        }
        // Copied, since a piece of one byte can keep a whole buffer of its connection's alive.
        unmeasured(|| {
            block.extend_from_slice(&piece);
            drop(piece);
            if block.len() >= PIECE_BYTES {
                input.arrived.push_back(bytes::Bytes::copy_from_slice(&block));
                block.clear();
            }
        });
        pause_if_due().await;
    }
    input.arrived.extend(Some(block.freeze()).filter(|last| !last.is_empty()));
    Ok(len)
}
