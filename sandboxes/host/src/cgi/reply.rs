//! Passes a script's output on as the response.

use std::task::Context;

use berth_pool::heap::unmeasured;
use berth_sandbox::response::Writer;
use berth_sandbox::{ErrorKind, Failure};

use super::head::{Head, malformed};
use crate::Pipe;

/// The other end of a script's standard output.
pub struct Reply {
    pipe: Pipe,
    /// `None` once it has been sent.
    head: Option<Head>,
}

impl Reply {
    /// Reads from `pipe`.
    pub fn new(pipe: Pipe) -> Self {
        Self { pipe, head: Some(Head::default()) }
    }

    /// Passes on what a script that is still running has written, unless the client is behind.
    pub fn forward(
        &mut self,
        response: &mut Writer,
        context: &mut Context<'_>,
    ) -> Result<(), Failure> {
        if response.poll_ready(context).is_ready() { self.pass(response, false) } else { Ok(()) }
    }

    /// Passes on the last of it. Unless the script `succeeded`, only its closing the pipe ends the body.
    pub fn finish(&mut self, response: &mut Writer, succeeded: bool) -> Result<(), Failure> {
        self.pass(response, succeeded)
    }

    fn pass(&mut self, response: &mut Writer, is_last: bool) -> Result<(), Failure> {
        // The connection frees the head and the copy, so they are not the guest's to pay for.
        unmeasured(|| {
            self.pipe.drain(|mut bytes, closed| {
                if let Some(head) =
                    self.head.as_mut().map(|head| head.read(&mut bytes)).transpose()?.flatten()
                {
                    self.head = None;
                    response.head(head)?;
                }
                match (&self.head, closed || is_last) {
                    (None, false) => response.write(bytes),
                    (None, true) => response.write(bytes).and_then(|()| response.finish(None)),
                    (Some(_), false) => Ok(()),
                    (Some(Head { bytes: 0, .. }), true) => Err(ErrorKind::NoResponse
                        .because("the script wrote nothing to its standard output")),
                    (Some(_), true) => {
                        Err(malformed("ends before the empty line that must follow its headers"))
                    }
                }
            })
        })
    }
}
