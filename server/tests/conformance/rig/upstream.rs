//! Servers on loopback for guests to call: HTTP, HTTPS, and a TCP echo.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::{eventually, pattern};

/// It stops accepting when it is dropped.
pub struct Upstream {
    pub address: SocketAddr,
    seen: Arc<Seen>,
}

#[derive(Default)]
struct Seen {
    accepted: AtomicUsize,
    closed: AtomicUsize,
    heads: Mutex<Vec<String>>,
    stopped: AtomicBool,
}

impl Upstream {
    fn start(
        listener: TcpListener,
        serve: impl Fn(TcpStream, &Seen) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let upstream = Self { address: listener.local_addr().unwrap(), seen: Arc::default() };
        let (seen, serve) = (upstream.seen.clone(), Arc::new(serve));
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !seen.stopped.load(SeqCst)) {
                seen.accepted.fetch_add(1, SeqCst);
                let (seen, serve) = (seen.clone(), serve.clone());
                std::thread::spawn(move || {
                    let _ = serve(socket, &seen);
                    seen.closed.fetch_add(1, SeqCst);
                });
            }
        });
        upstream
    }

    fn loopback() -> TcpListener {
        TcpListener::bind("127.0.0.1:0").unwrap()
    }

    pub fn http() -> Self {
        Self::start(Self::loopback(), answer)
    }

    /// `None` if this host has no IPv6.
    pub fn http_v6() -> Option<Self> {
        Some(Self::start(TcpListener::bind("[::1]:0").ok()?, answer))
    }

    /// With a certificate for `localhost` that signs itself, which is returned in PEM. Its chain is longer
    /// than what Berth reads of one.
    pub fn https() -> (Self, String) {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        #[expect(deprecated, reason = "it is the provider that the server has")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let config = Arc::new(
            config.with_single_cert(vec![made.cert.der().clone(); 40], key.into()).unwrap(),
        );
        let serve = move |socket, seen: &Seen| {
            answer(StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket), seen)
        };
        (Self::start(Self::loopback(), serve), made.cert.pem())
    }

    pub fn echo() -> Self {
        Self::start(Self::loopback(), |socket, _| {
            // Otherwise the end of each answer waits 40 ms for an acknowledgement.
            socket.set_nodelay(true)?;
            io::copy(&mut &socket, &mut &socket).map(drop)
        })
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    pub fn connections(&self) -> usize {
        self.seen.accepted.load(SeqCst)
    }

    /// The head of each request so far, in lower case.
    pub fn heads(&self) -> Vec<String> {
        self.seen.heads.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn await_open(&self, count: usize) {
        let open = || self.connections().wrapping_sub(self.seen.closed.load(SeqCst));
        eventually(&format!("the upstream has {count} connections open"), || open() == count);
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.seen.stopped.store(true, SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

/// The length of a body that is sent in chunks.
fn chunked_length(reader: &mut impl BufRead) -> io::Result<u64> {
    let mut total = 0;
    loop {
        let mut line = String::new();
        reader.read_line(&mut line)?;
        let size = u64::from_str_radix(line.trim(), 16).map_err(io::Error::other)?;
        io::copy(&mut reader.by_ref().take(size + 2), &mut io::sink())?;
        total += size;
        if size == 0 {
            return Ok(total);
        }
    }
}

fn answer(socket: impl Read + Write, seen: &Seen) -> io::Result<()> {
    let mut reader = BufReader::new(socket);
    loop {
        let mut head = String::new();
        while reader.read_line(&mut head)? > "\r\n".len() {}
        head.make_ascii_lowercase();
        let Some(path) = head.split(' ').nth(1).map(str::to_owned) else { return Ok(()) };
        let is_chunked = head.contains("transfer-encoding: chunked");
        seen.heads.lock().unwrap().push(head);
        let received = if is_chunked { chunked_length(&mut reader)? } else { 0 };
        if path == "/babble" {
            let nothing = b"HTTP/1.1 100 Continue\r\n\r\n".repeat(100_000);
            return std::iter::repeat(&nothing)
                .try_for_each(|bytes| reader.get_mut().write_all(bytes));
        }
        let whole = |body: &[u8]| {
            [format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes(), body]
                .concat()
        };
        let half = b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\nhalf".to_vec();
        let (bytes, closes) = match path.split_once('?').unwrap_or((&path, "")) {
            ("/stall", _) => (Vec::new(), false),
            ("/stall-in-body", _) => (half, false),
            ("/cut", _) => (half, true),
            ("/nonsense", _) => (b"220 mail.example ESMTP\r\n\r\n".to_vec(), true),
            ("/then-close", _) => (whole(b"bye"), true),
            ("/redirect", to) => (
                format!("HTTP/1.1 302 Found\r\nLocation: {to}\r\nContent-Length: 0\r\n\r\n").into(),
                false,
            ),
            ("/bytes", count) => (whole(&pattern(count.parse().unwrap())), false),
            _ => (whole(format!("got {received}").as_bytes()), false),
        };
        reader.get_mut().write_all(&bytes).and_then(|()| reader.get_mut().flush())?;
        if closes {
            return Ok(());
        }
    }
}
