//! A guest's own TCP connections, and the lookups that come before them.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Shutdown, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use berth_policy::network::{Address, Host, Origin, Scheme};
use bytes::{Buf, Bytes};
use rustix::net::sockopt;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::Trouble;
use super::dial::{allowed, connect, resolve};
use crate::Session;
use crate::account::Descriptors;

/// What a request has asked of the network so far.
#[derive(Default)]
pub(crate) struct History {
    pub requests: usize,
    pub(super) lookups: usize,
    /// A socket connects to an address, and a rule may name a host. This joins the two.
    pub(super) resolved: Vec<(Host, IpAddr)>,
}

impl Session {
    /// Looks up those addresses of `name` that the guest may reach.
    pub fn lookup(
        &self,
        name: &str,
    ) -> Result<impl Future<Output = Result<Vec<IpAddr>, Trouble>> + use<>, Trouble> {
        let (account, history) = (self.account.clone(), self.history.clone());
        account.count(&mut history.lock().lookups, "lookups")?;
        let host: Host = name.parse().map_err(|_| Trouble::Lookup)?;
        let lookup = account
            .network()
            .lookup(host.clone())
            .map_err(|denial| account.deny("a lookup", &denial))?;
        Ok(async move {
            let found =
                timeout(account.system.settings.connect_timeout, resolve(&account, lookup)).await;
            let found = found.map_err(|_| Trouble::ConnectTimeout)??.into_iter();
            let checked = found.map(|address| account.network().reveal(address));
            let addresses = allowed(&account, format!("a lookup of {host}"), checked)?;
            history
                .lock()
                .resolved
                .extend(addresses.iter().map(|&address| (host.clone(), address)));
            Ok(addresses)
        })
    }

    /// Connects to `peer`, if a rule has its address or a name that this request found it under.
    pub fn connect(
        self: &Arc<Self>,
        peer: SocketAddr,
    ) -> Result<impl Future<Output = Result<Arc<Socket>, Trouble>> + use<>, Trouble> {
        let (session, address) = (self.clone(), self.check(peer)?);
        Ok(async move {
            let deadline = Instant::now() + session.account.system.settings.connect_timeout;
            let (stream, claim) = connect(&session.account, address, deadline).await?;
            Ok(Arc::new(Socket {
                stream,
                session,
                outflow: watch::Sender::default(),
                _claim: claim,
            }))
        })
    }

    fn check(&self, peer: SocketAddr) -> Result<Address, Trouble> {
        self.count_request()?;
        let (account, address, history) =
            (&self.account, peer.ip().to_canonical(), self.history.lock());
        let names = history.resolved.iter().filter(|(_, found)| *found == address);
        let hosts = names.map(|(host, _)| host.clone()).chain([Host::Address(address)]);
        let checked = hosts.map(|host| {
            let origin = Origin { scheme: Scheme::Tcp, host, port: peer.port() };
            account.network().address(&account.network().destination(origin)?, address)
        });
        allowed(account, "a connection", checked).map(|passed| passed[0])
    }
}

/// The options of a connection that a guest may set.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "they are the socket options of the same names")]
pub struct Tuning {
    pub keep_alive: bool,
    pub keep_idle: Duration,
    pub keep_interval: Duration,
    pub keep_count: u32,
    pub hop_limit: u8,
}

impl Default for Tuning {
    /// Linux's.
    fn default() -> Self {
        let (keep_idle, keep_interval) = (Duration::from_secs(7200), Duration::from_secs(75));
        Self { keep_alive: false, keep_idle, keep_interval, keep_count: 9, hop_limit: 64 }
    }
}

/// A connection that never waits unless it is asked to.
pub struct Socket {
    stream: TcpStream,
    session: Arc<Session>,
    outflow: watch::Sender<Outflow>,
    _claim: Descriptors,
}

#[derive(Clone, Copy, Default)]
struct Outflow {
    /// Whether the rest of a write is still on its way to the kernel.
    busy: bool,
    shut: bool,
    failed: Option<ErrorKind>,
}

impl Socket {
    /// Its own address.
    pub fn local_address(&self) -> io::Result<SocketAddr> {
        self.stream.local_addr()
    }

    /// Sets its options, within what Linux takes.
    pub fn tune(&self, tuning: &Tuning) -> io::Result<()> {
        let seconds = |time: Duration| Duration::from_secs(time.as_secs().clamp(1, 32_767));
        sockopt::set_socket_keepalive(&self.stream, tuning.keep_alive)?;
        sockopt::set_tcp_keepidle(&self.stream, seconds(tuning.keep_idle))?;
        sockopt::set_tcp_keepintvl(&self.stream, seconds(tuning.keep_interval))?;
        sockopt::set_tcp_keepcnt(&self.stream, tuning.keep_count.clamp(1, 127))?;
        if self.local_address()?.is_ipv4() {
            Ok(sockopt::set_ip_ttl(&self.stream, tuning.hop_limit.into())?)
        } else {
            Ok(sockopt::set_ipv6_unicast_hops(&self.stream, Some(tuning.hop_limit))?)
        }
    }

    /// Waits for up to `most` bytes. Only at the end are there none.
    pub async fn read(&self, most: usize) -> io::Result<Bytes> {
        loop {
            self.stream.readable().await?;
            let mut buffer = Vec::with_capacity(most);
            match self.stream.try_read_buf(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                read => return read.map(|_| buffer.into()),
            }
        }
    }

    /// Whether it takes a write now.
    pub fn is_writable(&self) -> io::Result<bool> {
        match *self.outflow.borrow() {
            Outflow { failed: Some(kind), .. } => Err(kind.into()),
            Outflow { shut: true, .. } => Err(ErrorKind::BrokenPipe.into()),
            Outflow { busy, .. } => Ok(!busy),
        }
    }

    /// Waits until the last write is with the kernel, or has failed.
    pub async fn writable(&self) {
        let _ = self.outflow.subscribe().wait_for(|outflow| !outflow.busy).await;
    }

    /// As [`Self::writable`], and says which.
    pub async fn flushed(&self) -> io::Result<()> {
        self.writable().await;
        self.outflow.borrow().failed.map_or(Ok(()), |kind| Err(kind.into()))
    }

    /// Takes all of `bytes`, if it [is writable](Self::is_writable).
    pub fn write(self: &Arc<Self>, mut bytes: Bytes) -> io::Result<()> {
        if !self.is_writable()? {
            return Err(ErrorKind::WouldBlock.into());
        }
        self.write_some(&mut bytes)?;
        if !bytes.is_empty() {
            self.outflow.send_modify(|outflow| outflow.busy = true);
            self.session.spawn(self.clone().write_rest(bytes));
        }
        Ok(())
    }

    fn write_some(&self, bytes: &mut Bytes) -> io::Result<()> {
        match self.stream.try_write(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            written => written.map(|len| bytes.advance(len)),
        }
    }

    async fn write_rest(self: Arc<Self>, mut bytes: Bytes) {
        let mut result = Ok(());
        while result.is_ok() && !bytes.is_empty() {
            result = self.stream.writable().await.and_then(|()| self.write_some(&mut bytes));
        }
        let failed = result.err().map(|error| error.kind());
        self.outflow.send_modify(|outflow| (outflow.busy, outflow.failed) = (false, failed));
        if self.outflow.borrow().shut {
            let _ = self.shut_down(Shutdown::Write);
        }
    }

    /// Ends one direction or both. What has been written is sent first.
    pub fn shut_down(&self, how: Shutdown) -> io::Result<()> {
        if how != Shutdown::Write {
            rustix::net::shutdown(&self.stream, rustix::net::Shutdown::Read)?;
        }
        if how != Shutdown::Read {
            self.outflow.send_modify(|outflow| outflow.shut = true);
            if !self.outflow.borrow().busy {
                rustix::net::shutdown(&self.stream, rustix::net::Shutdown::Write)?;
            }
        }
        Ok(())
    }
}
