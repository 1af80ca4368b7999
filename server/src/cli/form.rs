//! The multipart body of a deploy, streamed from its files.

use std::fs::File;
use std::io::{self, Cursor, Read};

use crate::registry::records::random_id;

pub(super) struct Form {
    boundary: String,
    body: Box<dyn Read>,
    /// `None` once a part is a pipe, which has no length and is sent in chunks.
    size: Option<u64>,
}

impl Form {
    pub fn new() -> Self {
        Self {
            boundary: format!("{}{}", random_id(), random_id()),
            body: Box::new(io::empty()),
            size: Some(0),
        }
    }

    pub fn content_type(&self) -> String {
        format!("multipart/form-data; boundary={}", self.boundary)
    }

    pub fn text(self, name: &str, text: String) -> Self {
        self.begin(name).add_text(text + "\r\n")
    }

    pub fn file(self, name: &str, file: File) -> Self {
        let size = file.metadata().ok().filter(|found| found.is_file()).map(|found| found.len());
        self.begin(name).add(file, size).add_text("\r\n".into())
    }

    /// The body, and its size if that is known.
    pub fn finish(self) -> (impl Read, Option<u64>) {
        let end = format!("--{}--\r\n", self.boundary);
        let Self { body, size, .. } = self.add_text(end);
        (body, size)
    }

    fn begin(self, name: &str) -> Self {
        let head = format!(
            "--{}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n",
            self.boundary
        );
        self.add_text(head)
    }

    fn add_text(self, text: String) -> Self {
        let size = text.len() as u64;
        self.add(Cursor::new(text), Some(size))
    }

    fn add(self, more: impl Read + 'static, size: Option<u64>) -> Self {
        let size = self.size.zip(size).map(|(before, more)| before + more);
        Self { body: Box::new(self.body.chain(more)), size, ..self }
    }
}
