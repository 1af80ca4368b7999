//! Outbound HTTP and TCP.
//!
//! Whatever is under way is a task of its [`Session`](crate::Session), which runs in the guest's own
//! slices. So the guest pays for its TLS and its parsing, and nothing outlives its request but an
//! idle connection.

mod broker;
mod chain;
mod dial;
mod download;
mod exchange;
mod link;
mod paced;
mod pool;
mod socket;
mod tls;

use berth_policy::network::{Denial, Network};

pub use self::broker::Broker;
pub use self::download::Download;
pub use self::exchange::{Timeouts, Upload};
pub(crate) use self::pool::Pool;
pub(crate) use self::socket::History;
pub use self::socket::{Socket, Tuning};
pub(crate) use self::tls::Tls;
use crate::account::Account;

/// Why a request or a connection failed.
#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    /// The policy denies it.
    #[error("it was denied")]
    Denied,
    /// The request, the tenant or the server has as many as it may.
    #[error("there are too many")]
    Limit,
    /// The name has no address.
    #[error("the name has no address")]
    Lookup,
    /// No connection was made in time.
    #[error("connecting timed out")]
    ConnectTimeout,
    /// No response began in time.
    #[error("no response came in time")]
    ResponseTimeout,
    /// The body stalled.
    #[error("the response stalled")]
    ReadTimeout,
    /// The connection failed.
    #[error(transparent)]
    Connection(std::io::Error),
    /// The server's certificate is not to be trusted.
    #[error("the certificate is not valid")]
    Certificate,
    /// TLS failed in another way.
    #[error("TLS failed")]
    Tls,
    /// The exchange broke off, or was not HTTP.
    #[error(transparent)]
    Http(#[from] hyper::Error),
}

impl Account {
    fn network(&self) -> Network<'_> {
        let rights = &self.rights;
        Network {
            rules: &rights.rules,
            private: &rights.private,
            admin: self.system.settings.admin,
        }
    }

    fn deny(&self, what: impl std::fmt::Display, denial: &Denial) -> Trouble {
        self.note(format!("{what} was denied: {denial}"));
        Trouble::Denied
    }

    /// Counts one more of what a request may make only `limits.outbound_requests` of.
    fn count(&self, made: &mut usize, what: &str) -> Result<(), Trouble> {
        let most = self.system.settings.outbound_requests;
        if *made >= most {
            self.note(format!(
                "the request has made the {most} {what} of limits.outbound_requests"
            ));
            return Err(Trouble::Limit);
        }
        *made += 1;
        Ok(())
    }
}
