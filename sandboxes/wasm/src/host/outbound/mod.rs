//! `wasi:http` 0.2 and 0.3, whose outbound requests go through the request's session.

mod p2;
mod p3;
mod relay;

use std::io::ErrorKind;
use std::sync::Arc;

use berth_host::chain;
use berth_policy::network::{Destination, Scheme};
use berth_sandbox::Services;
use berth_system::net::{Timeouts, Trouble, Upload};
use http::HeaderName;
use http_body_util::BodyExt;
use wasmtime_wasi_http::{
    DEFAULT_FORBIDDEN_HEADERS, Error, RequestOptions, WasiBody, WasiHttpHooks,
};

pub(super) use self::p2::link as link_p2;
pub(super) use self::p3::link as link_p3;
use self::relay::Begun;
use super::grant::Grant;
use super::limits::CHUNK_BYTES;
use super::upload::for_guest;

type Io = Box<dyn Future<Output = Result<(), Error>> + Send>;

/// Where a guest says that a request is to go.
struct Target {
    /// Whether its method is `CONNECT`.
    tunnel: bool,
    scheme: Option<String>,
    authority: Option<String>,
}

enum Refused {
    Method,
    Scheme,
    Limit,
    Denied,
}

enum Way {
    Network(Destination),
    Function(String),
}

impl Grant {
    /// Counts and checks the request that the hooks get next. They send no other.
    fn allow(&mut self, target: Target, options: RequestOptions) -> Result<(), Refused> {
        let services = self.services().cloned().ok_or(Refused::Denied)?;
        let scheme = match target.scheme.as_deref() {
            _ if target.tunnel => return Err(Refused::Method),
            Some("http") => Scheme::Http,
            Some("https") | None => Scheme::Https,
            Some(_) => return Err(Refused::Scheme),
        };
        let (session, authority) = (services.session(), target.authority.unwrap_or_default());
        let way = match chain::callee(&authority).filter(|_| scheme == Scheme::Http) {
            Some(function) => session.count_request().map(|()| Way::Function(function)),
            None => session.destination(scheme, &authority).map(Way::Network),
        };
        let way = way.map_err(|trouble| match trouble {
            Trouble::Limit => Refused::Limit,
            _ => Refused::Denied,
        })?;
        let timeouts = Timeouts {
            connect: options.connect_timeout,
            first_byte: options.first_byte_timeout,
            between_bytes: options.between_bytes_timeout,
        };
        self.hooks.allowed = Some((services, way, timeouts));
        Ok(())
    }
}

fn error(trouble: Trouble) -> Error {
    match trouble {
        Trouble::Denied => Error::DestinationIpProhibited,
        Trouble::Limit => Error::ConnectionLimitReached,
        Trouble::Lookup => Error::DnsError { rcode: None, info_code: None },
        Trouble::ConnectTimeout => Error::ConnectionTimeout,
        Trouble::ResponseTimeout => Error::HttpResponseTimeout,
        Trouble::ReadTimeout => Error::ConnectionReadTimeout,
        Trouble::Connection(error) => match error.kind() {
            ErrorKind::ConnectionRefused => Error::ConnectionRefused,
            ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable => {
                Error::DestinationIpUnroutable
            }
            _ => Error::ConnectionTerminated,
        },
        Trouble::Certificate => Error::TlsCertificateError,
        Trouble::Tls => Error::TlsProtocolError,
        Trouble::Http(error) if error.is_parse_too_large() => {
            Error::HttpResponseHeaderSectionSize(None)
        }
        Trouble::Http(error) if error.is_parse() || error.is_user() => Error::HttpProtocolError,
        Trouble::Http(_) => Error::HttpResponseIncomplete,
    }
}

#[derive(Default)]
pub(super) struct Hooks {
    /// For the request that is being handed over.
    allowed: Option<(Arc<dyn Services>, Way, Timeouts)>,
    pub begun: Begun,
}

impl WasiHttpHooks for Hooks {
    fn is_forbidden_header(&mut self, name: &HeaderName) -> bool {
        static FORBIDDEN: [HeaderName; 9] = DEFAULT_FORBIDDEN_HEADERS;
        FORBIDDEN.contains(name)
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        CHUNK_BYTES
    }

    fn p3_outgoing_body_chunk_size(&mut self) -> usize {
        CHUNK_BYTES
    }

    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Io,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Io), Error>> + Send> {
        let done = || Box::new(async { Ok(()) }) as Io;
        let watch = self.begun.watcher();
        match self.allowed.take() {
            Some((services, Way::Network(destination), timeouts)) => {
                let request = request.map(|body| Upload::new(body.map_err(Into::into)));
                let sent = services.session().send(destination, request, timeouts);
                Box::new(async move {
                    Ok((
                        sent.await
                            .map_err(error)?
                            .map(|body| watch(WasiBody::new(body.map_err(error)))),
                        done(),
                    ))
                })
            }
            Some((services, Way::Function(function), timeouts)) => {
                let (answer, patience) =
                    (chain::call(&services, &function, request), timeouts.first_byte);
                Box::new(async move {
                    let Some(patience) = patience else {
                        return Ok((
                            answer.await.map(for_guest).map(WasiBody::new).map(watch),
                            done(),
                        ));
                    };
                    Ok((
                        tokio::time::timeout(patience, answer)
                            .await
                            .map_err(|_| Error::HttpResponseTimeout)?
                            .map(for_guest)
                            .map(WasiBody::new)
                            .map(watch),
                        done(),
                    ))
                })
            }
            None => Box::new(std::future::ready(Err(Error::HttpRequestDenied))),
        }
    }
}
