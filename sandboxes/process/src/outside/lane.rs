//! The server's end of a lane. A worker blocks on it until a turn is late, and after that only looks. So it does
//! while a guest is on leave.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use rustix::net::{RecvFlags, SendFlags, recv};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime::Handle;

use super::supervisor;
use crate::wire::{self, Event, Order, Receiver};

/// More than the host's heap lets one guest put in a batch of values.
const MAX_FRAME_BYTES: usize = 20 << 20;
/// A turn ends at the process's next tick, but on a busy host its thread may first have to wait for a core. A
/// worker that went on meanwhile would give that tenant's share to the others.
const GRACE: Duration = Duration::from_millis(20);

pub(super) struct Lane {
    pub index: usize,
    socket: Arc<UnixStream>,
    receiver: Receiver,
    unsent: Vec<u8>,
    /// How much of that has gone.
    sent: usize,
    descriptors: Vec<OwnedFd>,
    slice: Duration,
    deadline: Instant,
    /// Present once a turn is late.
    watch: Option<AsyncFd<Arc<UnixStream>>>,
    /// Present while its guest is on leave. It is on the worker's own runtime, and wakes that for nothing but input.
    vigil: Option<AsyncFd<Arc<UnixStream>>>,
}

/// What is kept of a lane while it is in a turn.
pub(super) struct Stall {
    socket: Arc<UnixStream>,
    sweeps: u32,
}

impl Stall {
    /// Counts a sweep, unless the process has answered and it is the server that is behind.
    pub fn age(&mut self) -> u32 {
        let is_silent =
            recv(&self.socket, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT).is_err();
        self.sweeps += u32::from(is_silent);
        self.sweeps
    }
}

impl Lane {
    pub fn new(index: usize, socket: UnixStream, slice: Duration) -> Self {
        Self {
            index,
            socket: Arc::new(socket),
            receiver: Receiver::wary(MAX_FRAME_BYTES),
            unsent: Vec::new(),
            sent: 0,
            descriptors: Vec::new(),
            slice,
            deadline: Instant::now(),
            watch: None,
            vigil: None,
        }
    }

    pub fn stall(&self) -> Stall {
        Stall { socket: self.socket.clone(), sweeps: 0 }
    }

    /// Lets [`Self::poll_event`] block for a while from now, which is short for a turn that is late already.
    pub fn be_patient(&mut self) {
        self.deadline =
            Instant::now() + self.slice + if self.watch.is_some() { Duration::ZERO } else { GRACE };
    }

    /// Keeps [`Self::poll_event`] from blocking until [`Self::recall`]. Says whether it could.
    pub fn give_leave(&mut self) -> bool {
        let watch = |_| crate::sys::watch(self.socket.clone(), Interest::READABLE).ok();
        self.vigil = Handle::try_current().ok().and_then(watch);
        self.is_on_leave()
    }

    pub fn is_on_leave(&self) -> bool {
        self.vigil.is_some()
    }

    /// Ends any leave.
    pub fn recall(&mut self) -> io::Result<()> {
        if self.vigil.take().is_none() {
            return Ok(());
        }
        self.watch = None;
        self.be_patient();
        self.queue(&Order::Recall, Vec::new())
    }

    /// It goes with the next poll.
    pub fn queue(&mut self, message: &Order, descriptors: Vec<OwnedFd>) -> io::Result<()> {
        self.descriptors.extend(descriptors);
        wire::encode(message, &mut self.unsent)
    }

    pub fn is_late(&self) -> bool {
        self.is_on_leave() || Instant::now() >= self.deadline
    }

    /// The next event, and the size of its frame.
    pub fn poll_event(&mut self, context: &mut Context<'_>) -> Poll<io::Result<(Event, usize)>> {
        ready!(self.poll_flush(context))?;
        loop {
            if let Some(contents) = self.receiver.take()? {
                return Poll::Ready(wire::decode(contents).map(|event| (event, contents.len())));
            }
            let is_late = self.is_late();
            if !is_late {
                crate::sys::await_input(&self.socket, Some(self.deadline - Instant::now()));
            }
            match self.receiver.fill(&self.socket, RecvFlags::DONTWAIT) {
                Err(error) if error.kind() == ErrorKind::WouldBlock && is_late => {
                    let watch = match &self.vigil {
                        Some(vigil) => vigil,
                        None => self.watch()?,
                    };
                    ready!(watch.poll_read_ready(context))?.clear_ready();
                }
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                filled => filled?,
            }
        }
    }

    fn poll_flush(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.sent < self.unsent.len() {
            match wire::send(
                &self.socket,
                &self.unsent[self.sent..],
                &self.descriptors,
                SendFlags::DONTWAIT,
            ) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    ready!(self.watch()?.poll_write_ready(context))?.clear_ready()
                }
                sent => {
                    self.sent += sent?;
                    self.descriptors.clear();
                }
            }
        }
        (self.unsent, self.sent) = (Vec::new(), 0);
        Poll::Ready(Ok(()))
    }

    fn watch(&mut self) -> io::Result<&AsyncFd<Arc<UnixStream>>> {
        let watch = match self.watch.take() {
            Some(watch) => watch,
            None => {
                let _runtime = supervisor::runtime()?.enter();
                crate::sys::watch(self.socket.clone(), Interest::READABLE | Interest::WRITABLE)?
            }
        };
        Ok(self.watch.insert(watch))
    }

    /// After the report. Anything beyond that would be taken for another request's.
    pub fn end_turn(&mut self) -> io::Result<()> {
        (self.watch, self.vigil) = (None, None);
        self.receiver.shrink();
        if self.receiver.is_empty() { Ok(()) } else { Err(wire::invalid("it spoke out of turn")) }
    }
}
