//! Lookups and connections that the server makes for a tenant's process.
//!
//! That process applies the policy itself, to tell its guests why they are refused. The server applies it
//! again, since it does not trust the process.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::sync::Arc;

use berth_policy::network::{Host, Origin, Scheme};
use futures_util::future::BoxFuture;
use rustix::io::Errno;
use tokio::time::Instant;

use super::Trouble;
use super::dial::{MAX_ADDRESSES, connect, resolve};
use crate::Session;

/// The way from a tenant's process to the two methods below.
pub trait Broker: Send + Sync {
    /// As [`Session::resolve_for_process`].
    fn resolve(&self, name: String) -> BoxFuture<'static, io::Result<Vec<IpAddr>>>;

    /// As [`Session::connect_for_process`].
    fn connect(&self, peer: SocketAddr) -> BoxFuture<'static, io::Result<TcpStream>>;
}

impl Session {
    /// Counts one more, unless there are already `each` for every outbound request that a guest may make.
    fn count_for_process(&self, made: &mut usize, each: usize) -> io::Result<()> {
        *made += 1;
        let most = self.account.system.settings.outbound_requests * each;
        if *made > most { Err(Errno::MFILE.into()) } else { Ok(()) }
    }

    /// The addresses of a name that a rule has.
    pub async fn resolve_for_process(self: Arc<Self>, name: String) -> io::Result<Vec<IpAddr>> {
        // A guest has its own lookups, and one for each request.
        self.count_for_process(&mut self.history.lock().lookups, 2)?;
        let host: Host = name.parse().map_err(|_| Errno::NOENT)?;
        let lookup = self
            .account
            .network()
            .lookup_for_any_scheme(host.clone())
            .map_err(|_| Errno::ACCESS)?;
        let found = resolve(&self.account, lookup).await.map_err(|_| Errno::NOENT)?;
        self.history.lock().resolved.extend(found.iter().map(|&address| (host.clone(), address)));
        Ok(found)
    }

    /// Connects, if a rule of any scheme has `peer`, or a name that this request found it under.
    pub async fn connect_for_process(self: Arc<Self>, peer: SocketAddr) -> io::Result<TcpStream> {
        // A request tries each address of both families.
        self.count_for_process(&mut self.history.lock().requests, 2 * MAX_ADDRESSES)?;
        let (account, ip) = (&self.account, peer.ip().to_canonical());
        let address = {
            let history = self.history.lock();
            let names = history.resolved.iter().filter(|(_, found)| found.to_canonical() == ip);
            let hosts = names.map(|(host, _)| host.clone()).chain([Host::Address(ip)]);
            let mut origins = hosts.flat_map(|host| {
                [Scheme::Http, Scheme::Https, Scheme::Tcp].map(|scheme| Origin {
                    scheme,
                    host: host.clone(),
                    port: peer.port(),
                })
            });
            origins.find_map(|origin| {
                account.network().address(&account.network().destination(origin).ok()?, ip).ok()
            })
        };
        let deadline = Instant::now() + account.system.settings.connect_timeout;
        match connect(account, address.ok_or(Errno::ACCESS)?, deadline).await {
            Ok((stream, _claim)) => stream.into_std(),
            Err(Trouble::Connection(error)) => Err(error),
            Err(Trouble::ConnectTimeout) => Err(Errno::TIMEDOUT.into()),
            Err(_) => Err(Errno::MFILE.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;
    use crate::{Rights, Settings, System};

    #[tokio::test]
    async fn a_process_gets_only_what_the_policy_allows() {
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [listed, unlisted, admin] = listeners.each_ref().map(|one| one.local_addr().unwrap());
        let session = |private: &[_]| {
            let rules = [listed, admin]
                .map(|peer| format!("http://localhost:{}", peer.port()).parse().unwrap());
            let rights = Rights {
                share: crate::Share::new(8),
                rules: rules.into(),
                private: private.into(),
                scratch_bytes: 0,
            };
            let system =
                System::new(Settings { admin, outbound_requests: 1, ..Settings::default() });
            Session::new(system.unwrap(), rights.into(), None, None)
        };
        let errno = |error: io::Error| Errno::from_io_error(&error).unwrap();
        let connect = async |session: &Arc<Session>, peer| {
            session.clone().connect_for_process(peer).await.map(drop).map_err(errno)
        };
        let (with, without) = (session(&[(listed.ip(), 32)]), session(&[]));
        assert_eq!(connect(&with, listed).await, Err(Errno::ACCESS), "its name is not known yet");
        for session in [&with, &without] {
            let resolve = |name: &str| session.clone().resolve_for_process(name.into());
            assert_eq!(resolve("unlisted.invalid").await.map_err(errno), Err(Errno::ACCESS));
            assert!(resolve("localhost").await.unwrap().contains(&listed.ip()));
            assert_eq!(resolve("localhost").await.map_err(errno), Err(Errno::MFILE));
        }
        assert_eq!(connect(&with, listed).await, Ok(()));
        for (session, peer) in [(&with, unlisted), (&with, admin), (&without, listed)] {
            assert_eq!(connect(session, peer).await, Err(Errno::ACCESS), "{peer}");
        }
    }
}
