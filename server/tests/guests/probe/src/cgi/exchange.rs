//! The request and the response, as standard input and output.

use std::io::Read;

use wasip1::{Ciovec, FD_STDOUT, fd_close, fd_write};

/// The request, whose head is in the variables and whose body is standard input.
pub struct Request;

/// Standard output, without the standard library's buffer.
pub struct Outlet;

impl Outlet {
    /// Failed writes are ignored, so that stopping a guest is always the host's doing.
    pub fn write(&self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let piece = Ciovec { buf: bytes.as_ptr(), buf_len: bytes.len() };
            // SAFETY: `piece` describes `bytes`, which is borrowed for the whole call.
            let Ok(written @ 1..) = (unsafe { fd_write(FD_STDOUT, &[piece]) }) else { return };
            bytes = &bytes[written..];
        }
    }
}

/// The body of a response whose head has been sent.
pub struct Body {
    out: Outlet,
    pub request: Request,
}

impl Body {
    pub async fn begin(
        request: Request,
        out: Outlet,
        status: u16,
        headers: &[(&str, &str)],
    ) -> Self {
        let lines = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
        out.write(format!("Status: {status}\r\n{}\r\n", lines.collect::<String>()).as_bytes());
        Self { out, request }
    }

    pub async fn write(&self, bytes: &[u8]) {
        self.out.write(bytes);
    }

    pub async fn finish(self) {
        // SAFETY: no `File` owns the descriptor, and no route writes after its body is finished.
        let _ = unsafe { fd_close(FD_STDOUT) };
        std::mem::forget(self);
    }
}

/// Exiting with 0 would finish the response, so only a failure can leave it unfinished.
impl Drop for Body {
    fn drop(&mut self) {
        std::process::exit(1);
    }
}

/// Hands each piece of the request's body to `each`. Traps if the body is cut off.
pub async fn read_body(_: &Request, mut each: impl AsyncFnMut(&[u8])) {
    let mut piece = [0; 64 * 1024];
    loop {
        match std::io::stdin().read(&mut piece).expect("the request's body was cut off") {
            0 => return,
            length => each(&piece[..length]).await,
        }
    }
}
