//! Reading and writing, which go a piece at a time so that no call outlasts its slice.

use std::future::poll_fn;
use std::task::Poll;

use berth_policy::{Memory, Span};
use berth_pool::heap::unmeasured;
use berth_sandbox::Stream;
use berth_system::files::{self, Descriptor};

use super::abi::{APPEND, NONBLOCK, put_number};
use super::{Entry, Errno, Outcome, Process, Target};
use crate::pause::{PIECE_BYTES, pause_if_due};

/// A call's way through its buffers.
struct Transfer {
    buffers: std::vec::IntoIter<Span>,
    /// What is left of the present one.
    rest: Option<Span>,
    done: usize,
    result: Span,
}

impl Transfer {
    fn new(memory: &Memory<'_>, buffers: u32, count: u32, result: u32) -> Result<Self, Errno> {
        let mut buffers = memory.buffers(buffers, count)?.into_iter();
        Ok(Self { rest: buffers.next(), buffers, done: 0, result: memory.span(result, 4)? })
    }

    async fn next(&self) -> Option<Span> {
        let piece = self.rest?.split(PIECE_BYTES).0;
        if self.done > 0 {
            pause_if_due().await;
        }
        Some(piece)
    }

    /// Takes the outcome of one piece, and returns its length. After some progress, a failure only
    /// ends the call.
    fn moved(&mut self, outcome: Result<usize, impl Into<Errno>>) -> Result<u64, Errno> {
        let len = outcome.or_else(|errno| if self.done > 0 { Ok(0) } else { Err(errno.into()) })?;
        self.done += len;
        let rest = self.rest.filter(|_| len > 0).map(|rest| rest.split(len).1);
        self.rest =
            rest.and_then(|rest| if rest.size() > 0 { Some(rest) } else { self.buffers.next() });
        Ok(len as u64)
    }

    fn finish(self, memory: &mut Memory<'_>) -> Outcome {
        put_number(memory, self.result, self.done);
        Ok(())
    }

    async fn read(
        mut self,
        memory: &mut Memory<'_>,
        file: &Descriptor,
        position: &mut u64,
    ) -> Outcome {
        let permit = file.read()?;
        while let Some(piece) = self.next().await {
            *position += self.moved(files::read(&permit, memory.write(piece), *position).await)?;
        }
        self.finish(memory)
    }

    async fn write(
        mut self,
        memory: &mut Memory<'_>,
        file: &Descriptor,
        position: &mut u64,
        appends: bool,
    ) -> Outcome {
        let permit = file.write()?;
        while let Some(piece) = self.next().await {
            if appends {
                let appended = files::append(&permit, memory.read(piece));
                *position = appended.map_or(*position, |(_, end)| end);
                self.moved(appended.map(|(len, _)| len))?;
            } else {
                *position += self.moved(files::write(&permit, memory.read(piece), *position))?;
            }
        }
        self.finish(memory)
    }
}

#[expect(missing_docs, reason = "WASI defines them")]
impl Process {
    pub async fn fd_read(
        &mut self,
        memory: &mut Memory<'_>,
        fd: u32,
        buffers: u32,
        count: u32,
        result: u32,
    ) -> Outcome {
        let mut transfer = Transfer::new(memory, buffers, count, result)?;
        let Entry { target, flags } = self.table.get(fd)?;
        match target {
            Target::File { descriptor, position } => {
                return transfer.read(memory, descriptor, position).await;
            }
            Target::Input => {}
            _ => return Err(Errno::BADF),
        }
        while let Some(piece) = transfer.next().await {
            // As with a pipe, it waits only while it has nothing.
            let waits = transfer.done == 0 && *flags & NONBLOCK == 0;
            let ready = poll_fn(|context| match self.input.poll_ready(context) {
                Poll::Pending if !waits => Poll::Ready(Err(Errno::AGAIN)),
                polled => polled.map_err(|_| Errno::IO),
            });
            transfer.moved(ready.await.map(|_| self.input.take(memory.write(piece))))?;
        }
        transfer.finish(memory)
    }

    pub async fn fd_pread(
        &mut self,
        memory: &mut Memory<'_>,
        fd: u32,
        buffers: u32,
        count: u32,
        mut offset: u64,
        result: u32,
    ) -> Outcome {
        Transfer::new(memory, buffers, count, result)?
            .read(memory, self.file(fd)?.0, &mut offset)
            .await
    }

    pub async fn fd_write(
        &mut self,
        memory: &mut Memory<'_>,
        fd: u32,
        buffers: u32,
        count: u32,
        result: u32,
    ) -> Outcome {
        let mut transfer = Transfer::new(memory, buffers, count, result)?;
        let Entry { target, flags } = self.table.get(fd)?;
        let logs = match target {
            Target::File { descriptor, position } => {
                return transfer.write(memory, descriptor, position, *flags & APPEND != 0).await;
            }
            Target::Output => false,
            Target::Log => true,
            _ => return Err(Errno::BADF),
        };
        while let Some(piece) = transfer.next().await {
            let bytes = memory.read(piece);
            let len = if logs {
                // The log has a limit of its own, and another thread frees what it allocates.
                unmeasured(|| self.services.log(Stream::Err, bytes));
                bytes.len()
            } else {
                poll_fn(|context| self.output.poll_write(context, bytes)).await
            };
            transfer.moved(Ok::<_, Errno>(len))?;
        }
        transfer.finish(memory)
    }

    pub async fn fd_pwrite(
        &mut self,
        memory: &mut Memory<'_>,
        fd: u32,
        buffers: u32,
        count: u32,
        mut offset: u64,
        result: u32,
    ) -> Outcome {
        Transfer::new(memory, buffers, count, result)?
            .write(memory, self.file(fd)?.0, &mut offset, false)
            .await
    }
}
