//! Looks names up, and connects to checked addresses. Every guest's connection is made here.

use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Arc;

use berth_policy::Effect;
use berth_policy::network::{Address, Denial, Destination, Host, Lookup};
use berth_pool::heap::unmeasured;
use rustix::io::Errno;
use rustix::net::sockopt::set_tcp_user_timeout;
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{Instant, timeout_at};

use super::Trouble;
use crate::account::{Account, Descriptors};
use crate::errand::{adopt, errand};

/// The most addresses of each family that one name gives.
pub(super) const MAX_ADDRESSES: usize = 4;
/// The kernel doubles these. Left to itself it would let each grow to megabytes, which nobody pays for.
const SEND_BUFFER_BYTES: u32 = 128 << 10;
const RECEIVE_BUFFER_BYTES: u32 = 192 << 10;

pub(super) async fn resolve(
    account: &Arc<Account>,
    lookup: Lookup,
) -> Result<Vec<IpAddr>, Trouble> {
    let name = match lookup.host() {
        Host::Address(address) => return Ok(vec![*address]),
        Host::Name(name) => name.clone(),
    };
    if let Some(broker) = &account.broker {
        return broker.resolve(name).await.map_err(|_| Trouble::Lookup);
    }
    let found = errand(account, &account.rights.share.lookups, name, |name| {
        let (all, mut counts) =
            ((name.as_str(), 0).to_socket_addrs().map_err(|_| Errno::NOENT)?, [0; 2]);
        let kept = all.map(|peer| peer.ip()).filter(|address| {
            let count = &mut counts[usize::from(address.is_ipv4())];
            *count += 1;
            *count <= MAX_ADDRESSES
        });
        Ok(kept.collect::<Vec<_>>())
    });
    found.await.map(adopt).map_err(|_| Trouble::Lookup)
}

/// Those of a name's addresses that passed their check. If none did, the tenant is told why.
pub(super) fn allowed<T>(
    account: &Account,
    what: impl std::fmt::Display,
    checked: impl Iterator<Item = Result<T, Denial>>,
) -> Result<Vec<T>, Trouble> {
    let mut denial = None;
    let passed: Vec<_> =
        checked.filter_map(|one| one.map_err(|why| _ = denial.get_or_insert(why)).ok()).collect();
    match denial {
        _ if !passed.is_empty() => Ok(passed),
        Some(denial) => Err(account.deny(what, &denial)),
        None => Err(Trouble::Lookup),
    }
}

pub(super) async fn connect(
    account: &Account,
    address: Address,
    deadline: Instant,
) -> Result<(TcpStream, Descriptors), Trouble> {
    // An idle connection gives way to one that is needed.
    let claim = account.claim_connection().or_else(|_| {
        unmeasured(|| account.rights.share.pool.close_oldest());
        account.claim_connection()
    });
    let claim = claim.map_err(|reason| {
        account.note(format!("a connection was not made: {reason}"));
        Trouble::Limit
    })?;
    account.tell(|| Effect::Connect(address.get()));
    let connected = timeout_at(deadline, open(account, address)).await;
    let stream = connected.map_err(|_| Trouble::ConnectTimeout)?.map_err(Trouble::Connection)?;
    Ok((stream, claim))
}

async fn open(account: &Account, address: Address) -> io::Result<TcpStream> {
    if let Some(broker) = &account.broker {
        return TcpStream::from_std(broker.connect(address.get()).await?);
    }
    let socket = if address.get().is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_send_buffer_size(SEND_BUFFER_BYTES)?;
    socket.set_recv_buffer_size(RECEIVE_BUFFER_BYTES)?;
    socket.set_nodelay(true)?;
    let stream = socket.connect(address.get()).await?;
    // Unsent bytes are given up after this long, also when the socket has been closed.
    let patience = account.system.settings.read_timeout.as_millis();
    set_tcp_user_timeout(&stream, patience.try_into().unwrap_or(u32::MAX))?;
    Ok(stream)
}

/// Connects to the first of `destination`'s allowed addresses that answers.
pub(super) async fn dial(
    account: &Arc<Account>,
    destination: &Destination,
    deadline: Instant,
) -> Result<(TcpStream, Descriptors, Address), Trouble> {
    let found = timeout_at(deadline, resolve(account, destination.lookup())).await;
    let found = found.map_err(|_| Trouble::ConnectTimeout)??.into_iter();
    let checked = found.map(|address| account.network().address(destination, address));
    let addresses = allowed(account, format!("a request to {}", destination.origin()), checked)?;
    let (mut left, mut trouble) =
        (u32::try_from(addresses.len()).unwrap_or(u32::MAX), Trouble::Lookup);
    for address in addresses {
        // One that never answers must leave time for the others.
        let now = Instant::now();
        match connect(account, address, now + deadline.duration_since(now) / left).await {
            Ok((stream, claim)) => return Ok((stream, claim, address)),
            Err(failed) => (left, trouble) = (left - 1, failed),
        }
    }
    Err(trouble)
}
