//! The bytes of a prepared artifact: a manifest, then the data segments, then the machine code.

use berth_sandbox::Obstacle;
use serde::{Deserialize, Serialize};
use wasmtime::format_err;

use crate::engine::Model;

/// Part of the cache key. Raise it whenever this format or the rewriter's output changes.
pub(crate) const VERSION: u32 = 8;

/// A memory's initial size, and the segments to write into it in order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Memory<Data> {
    pub size: usize,
    pub segments: Vec<(usize, Data)>,
}

pub(crate) struct Contents<'a> {
    /// In the order in which instantiation creates them.
    pub memories: Vec<Memory<&'a [u8]>>,
    /// Why the code has nothing with which to rewind it, if it has not.
    pub obstacle: Option<Obstacle>,
    pub model: Model,
    pub code: &'a [u8],
}

impl<'a> Contents<'a> {
    pub fn encode(&self) -> wasmtime::Result<Vec<u8>> {
        let lengths = |memory: &Memory<&[u8]>| Memory {
            size: memory.size,
            segments: memory.segments.iter().map(|(offset, data)| (*offset, data.len())).collect(),
        };
        let memories: Vec<_> = self.memories.iter().map(lengths).collect();
        let mut bytes =
            postcard::to_stdvec(&(memories, self.obstacle.map(Obstacle::name), self.model))?;
        for (_, data) in self.memories.iter().flat_map(|memory| &memory.segments) {
            bytes.extend_from_slice(data);
        }
        bytes.extend_from_slice(self.code);
        Ok(bytes)
    }

    pub fn decode(bytes: &'a [u8]) -> wasmtime::Result<Self> {
        let ((manifest, obstacle, model), mut rest): ((Vec<Memory<usize>>, Option<&str>, _), _) =
            postcard::take_from_bytes(bytes)?;
        let named = |name| Obstacle::ALL.iter().copied().find(|known| known.name() == name);
        let obstacle = obstacle
            .map(|name| named(name).ok_or_else(|| format_err!("{name} is unknown")))
            .transpose()?;
        let mut memories = Vec::new();
        for Memory { size, segments } in manifest {
            let data =
                segments.into_iter().map(|(offset, len)| Some((offset, rest.split_off(..len)?)));
            let segments =
                data.collect::<Option<_>>().ok_or_else(|| format_err!("a segment is cut off"))?;
            memories.push(Memory { size, segments });
        }
        Ok(Self { memories, obstacle, model, code: rest })
    }
}
