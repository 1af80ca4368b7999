//! Frames and descriptors on a Unix socket.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recv, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;

use super::{LENGTH_BYTES, decode, invalid};

/// The most that go with one frame.
pub(crate) const MAX_DESCRIPTORS: usize = 64;
const SPACE: usize = rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS));

/// The least that one read has room for.
const READ_BYTES: usize = 4 << 10;
/// A buffer that has grown beyond this is given up once it is empty.
const KEPT_BYTES: usize = 256 << 10;

/// Sends some of `bytes`, and with them all of `descriptors`.
pub(crate) fn send(
    socket: impl AsFd,
    bytes: &[u8],
    descriptors: &[OwnedFd],
    flags: SendFlags,
) -> io::Result<usize> {
    let flags = flags | SendFlags::NOSIGNAL;
    if descriptors.is_empty() {
        return Ok(rustix::net::send(socket, bytes, flags)?);
    }
    let (mut space, lent) =
        ([MaybeUninit::uninit(); SPACE], Vec::from_iter(descriptors.iter().map(AsFd::as_fd)));
    let mut extra = SendAncillaryBuffer::new(&mut space);
    if !extra.push(SendAncillaryMessage::ScmRights(&lent)) {
        return Err(invalid("too many descriptors"));
    }
    Ok(sendmsg(socket, &[IoSlice::new(bytes)], &mut extra, flags)?)
}

/// Gathers what is read into frames.
pub(crate) struct Receiver {
    buffer: Vec<u8>,
    /// The part of it that has been read and not yet taken.
    start: usize,
    end: usize,
    /// The longest frame that is allowed.
    most: usize,
    /// Those that have come, if any are accepted.
    pub descriptors: Option<VecDeque<OwnedFd>>,
}

impl Receiver {
    /// For what a process sends.
    pub fn wary(most: usize) -> Self {
        Self { buffer: Vec::new(), start: 0, end: 0, most, descriptors: None }
    }

    /// For what the server sends.
    pub fn trusting() -> Self {
        Self { descriptors: Some(VecDeque::new()), ..Self::wary(usize::MAX) }
    }

    /// The length of the next frame, with the bytes that give it, once those have come.
    fn length(&self) -> io::Result<Option<usize>> {
        let first = self.buffer[self.start..self.end].first_chunk();
        match first.map(|&length| u32::from_le_bytes(length) as usize) {
            Some(length) if length > self.most => Err(invalid("a frame is too long")),
            length => Ok(length.map(|length| LENGTH_BYTES + length)),
        }
    }

    /// The contents of the next frame, if all of it has come.
    pub fn take(&mut self) -> io::Result<Option<&[u8]>> {
        let Some(length) = self.length()?.filter(|&length| length <= self.end - self.start) else {
            return Ok(None);
        };
        self.start += length;
        Ok(Some(&self.buffer[self.start - length + LENGTH_BYTES..self.start]))
    }

    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }

    /// Gives back the memory that a long frame took.
    pub fn shrink(&mut self) {
        if self.is_empty() && self.buffer.len() > KEPT_BYTES {
            (self.buffer, self.start, self.end) = (Vec::new(), 0, 0);
        }
    }

    /// Reads once. The end of the stream is an error.
    pub fn fill(&mut self, socket: impl AsFd, flags: RecvFlags) -> io::Result<()> {
        self.shrink();
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        let wanted = self.length()?.unwrap_or(0).max(self.end) + READ_BYTES;
        self.buffer.resize(wanted.max(self.buffer.len()), 0);
        let room = &mut self.buffer[self.end..];
        let count = if let Some(descriptors) = &mut self.descriptors {
            let mut space = [MaybeUninit::uninit(); SPACE];
            let mut extra = RecvAncillaryBuffer::new(&mut space);
            let count = recvmsg(socket, &mut [IoSliceMut::new(room)], &mut extra, flags)?.bytes;
            for message in extra.drain() {
                if let RecvAncillaryMessage::ScmRights(more) = message {
                    descriptors.extend(more);
                }
            }
            count
        } else {
            recv(socket, room, flags)?.0
        };
        self.end += count;
        if count == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }

    /// Waits for the next frame, and lends its contents to `read`.
    pub fn wait_with<T>(
        &mut self,
        socket: &UnixStream,
        read: impl FnOnce(&[u8]) -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            if let Some(contents) = self.take()? {
                return read(contents);
            }
            crate::sys::await_input(socket, None);
            match self.fill(socket, RecvFlags::empty()) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                filled => filled?,
            }
        }
    }

    pub fn wait<T: DeserializeOwned>(&mut self, socket: &UnixStream) -> io::Result<T> {
        self.wait_with(socket, decode)
    }

    pub fn take_descriptors(&mut self) -> VecDeque<OwnedFd> {
        self.descriptors.as_mut().map(std::mem::take).unwrap_or_default()
    }
}
