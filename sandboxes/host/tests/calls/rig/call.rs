//! One host call as data: its arguments, and what the guest puts in memory for it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use super::Data;
use super::words::{DATA, MEMORY_BYTES, number};

/// A call's name, and the name and the bits of each parameter.
pub type Signature = (&'static str, &'static [(&'static str, u32)]);

macro_rules! signatures {
    ($($group:ident { $($name:ident($($parameter:ident: $type:ty),*);)* })*) => {
        pub const SIGNATURES: &[Signature] =
            &[$($((stringify!($name), &[$((stringify!($parameter), <$type>::BITS)),*]),)*)*];
    };
}
berth_host::for_each_call!(signatures);

/// Letters only, so that no stray part of it is a path that leads anywhere.
static FILLING: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let letter = |at: u64| b'A' + ((at.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) % 26) as u8;
    (0..MEMORY_BYTES).map(letter).collect()
});

#[derive(Clone)]
pub struct Call {
    pub name: &'static str,
    pub parameters: &'static [(&'static str, u32)],
    pub arguments: Vec<u64>,
    /// By the parameter that points to each.
    pub inputs: BTreeMap<&'static str, Vec<u8>>,
}

impl Call {
    /// Each pointer has room of its own, and all other arguments are 0.
    pub fn new(name: &str) -> Self {
        let &(name, parameters) = SIGNATURES.iter().find(|found| found.0 == name).unwrap();
        let arguments = vec![0; parameters.len()];
        let mut call = Self { name, parameters, arguments, inputs: BTreeMap::new() };
        for (range, place) in call.ranges().into_iter().zip(0..) {
            let start = if range.parameter == "buffer" { DATA } else { place * DATA / 3 };
            call.set(range.parameter, start);
        }
        call
    }

    fn index(&self, parameter: &str) -> Option<usize> {
        self.parameters.iter().position(|found| found.0 == parameter)
    }

    pub fn find(&self, parameter: &str) -> Option<u64> {
        self.index(parameter).map(|index| self.arguments[index])
    }

    pub fn get(&self, parameter: &str) -> u64 {
        self.find(parameter).unwrap_or_else(|| panic!("{} has no {parameter}", self.name))
    }

    pub fn set(&mut self, parameter: &str, value: u64) {
        let index = self.index(parameter).unwrap();
        self.arguments[index] = value & u64::MAX >> (64 - self.parameters[index].1);
    }

    pub fn with(mut self, parameter: &str, value: u64) -> Self {
        self.set(parameter, value);
        self
    }

    /// Gives `path`, `to_path` or `target` its text, and with that its length.
    pub fn text(mut self, parameter: &'static str, text: impl AsRef<[u8]>) -> Self {
        self.set(self.length_of(parameter).unwrap(), text.as_ref().len() as u64);
        self.inputs.insert(parameter, text.as_ref().to_vec());
        self
    }

    /// Each is an address and a length.
    pub fn buffers(mut self, buffers: &[(u64, u64)]) -> Self {
        let words = buffers.iter().flat_map(|&(start, len)| [start as u32, len as u32]);
        self.inputs.insert("buffers", words.flat_map(u32::to_le_bytes).collect());
        self.with("count", buffers.len() as u64)
    }

    /// The buffers that are not empty.
    pub fn iovecs(&self) -> Vec<(u64, u64)> {
        let table = self.inputs.get("buffers").map_or(&[][..], Vec::as_slice);
        let table = table.chunks(8).take(self.find("count").unwrap_or(0) as usize);
        table.map(|one| (number(&one[..4]), number(&one[4..]))).filter(|one| one.1 > 0).collect()
    }

    pub fn subscriptions(&self) -> impl Iterator<Item = &[u8]> {
        self.inputs.get("subscriptions").into_iter().flat_map(|records| records.chunks(48))
    }

    /// Those of `parameters` that it has text for.
    pub fn texts(&self, parameters: &[&str]) -> Vec<&[u8]> {
        parameters.iter().filter_map(|&name| self.inputs.get(name)).map(Vec::as_slice).collect()
    }

    pub fn paths(&self) -> Vec<&[u8]> {
        self.texts(&["path", "to_path"])
    }

    pub fn descriptors(&self) -> impl Iterator<Item = u64> {
        ["fd", "to", "to_fd"].into_iter().filter_map(|parameter| self.find(parameter))
    }

    pub fn is(&self, names: &[&str]) -> bool {
        names.contains(&self.name)
    }

    pub fn reads(&self) -> bool {
        self.is(&["fd_read", "fd_pread"])
    }

    pub fn writes(&self) -> bool {
        self.is(&["fd_write", "fd_pwrite"])
    }

    /// The memory as the call finds it. Nothing is left of earlier calls, so any can be made again.
    pub fn lay_out(&self, memory: &mut [u8]) {
        memory.copy_from_slice(&FILLING);
        for (parameter, input) in &self.inputs {
            let start = self.get(parameter) as usize;
            if let Some(place) = memory.get_mut(start..start + input.len()) {
                place.copy_from_slice(input);
            }
        }
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.name)?;
        for (&(parameter, _), argument) in self.parameters.iter().zip(&self.arguments) {
            write!(out, " {parameter}={argument}")?;
            match (parameter, self.inputs.get(parameter)) {
                ("buffers", _) => {
                    write!(out, "{:?}", self.iovecs().iter().take(6).collect::<Vec<_>>())?;
                }
                ("subscriptions", _) => {
                    let fields =
                        |one: &[u8]| [8..9, 16..20, 24..32, 40..42].map(|at| number(&one[at]));
                    write!(out, "{:?}", self.subscriptions().map(fields).collect::<Vec<_>>())?;
                }
                (_, Some(text)) => write!(out, ":{:?}", Data(text.clone()))?,
                (_, None) => {}
            }
        }
        Ok(())
    }
}
