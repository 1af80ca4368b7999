//! What the server and a tenant's process say to each other. Both are the same binary, so none of it is kept
//! from one release to the next.
//!
//! A frame is its length in four bytes, and then one message as `postcard` writes it.

#[cfg(test)]
mod fuzz;
mod http;
mod messages;
mod socket;

use std::io;

use bytes::{Bytes, BytesMut};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(crate) use self::http::{Headers, RequestHead, ResponseHead};
pub(crate) use self::messages::*;
pub(crate) use self::socket::{MAX_DESCRIPTORS, Receiver, send};

pub(crate) const LENGTH_BYTES: usize = 4;

/// A message that its reader cannot use.
pub(crate) fn invalid(what: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.to_string())
}

pub(crate) fn length_of(bytes: usize) -> io::Result<[u8; LENGTH_BYTES]> {
    u32::try_from(bytes).map(u32::to_le_bytes).map_err(invalid)
}

/// Adds a frame to `frames`. After an error they are as they were.
pub(crate) fn encode(message: &impl Serialize, frames: &mut Vec<u8>) -> io::Result<()> {
    let start = frames.len();
    frames.extend([0; LENGTH_BYTES]);
    let written = postcard::to_io(message, &mut *frames).map(drop).map_err(invalid);
    let length = written.and_then(|()| length_of(frames.len() - start - LENGTH_BYTES));
    let length = length.inspect_err(|_| frames.truncate(start))?;
    frames[start..][..LENGTH_BYTES].copy_from_slice(&length);
    Ok(())
}

pub(crate) fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = Vec::new();
    encode(message, &mut frame).map(|()| frame)
}

pub(crate) fn decode<T: DeserializeOwned>(contents: &[u8]) -> io::Result<T> {
    postcard::from_bytes(contents).map_err(invalid)
}

/// Bytes that are copied in one go.
#[derive(Debug, Default)]
pub(crate) struct Blob(pub Bytes);

impl Blob {
    pub fn append(&mut self, more: Bytes) {
        if self.0.is_empty() {
            return self.0 = more;
        }
        // It copies only if the bytes are shared.
        let mut all = BytesMut::from(std::mem::take(&mut self.0));
        all.extend_from_slice(&more);
        self.0 = all.freeze();
    }
}

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(|bytes| Self(Bytes::copy_from_slice(bytes)))
    }
}
