//! A deployed function, reached by its host name.

use std::net::SocketAddr;

use super::{Connection, Request, Response};

pub struct Function {
    pub address: SocketAddr,
    pub host: String,
}

impl Function {
    pub fn request(&self, method: &str, target: &str) -> Request {
        Request::new(self.address, method, target).header("Host", &self.host)
    }

    pub fn get(&self, target: &str) -> Response {
        self.request("GET", target).send()
    }

    pub fn post(&self, target: &str, body: impl AsRef<[u8]>) -> Response {
        self.request("POST", target).send_body(body)
    }

    /// Checks that the probe, and so the server, still works.
    #[track_caller]
    pub fn expect_healthy(&self) {
        assert_eq!(self.get("/count").ok(), "1\n");
    }

    /// Calls a route of the probe that says `held`, and returns once it has: from then on the
    /// guest is known to be alive, with no guess about timing. The request's body stays open.
    #[track_caller]
    pub fn hold(&self, target: &str) -> Held {
        self.try_hold(target).unwrap_or_else(|refusal| panic!("{target} gave {refusal:?}"))
    }

    pub fn try_hold(&self, target: &str) -> Result<Held, Response> {
        Held::await_on(self.request("POST", target).header("Content-Length", 1).begin())
    }

    /// As [`Self::hold`], for routes that read no body: the request is complete.
    #[track_caller]
    pub fn occupy(&self, target: &str) -> Held {
        let held = Held::await_on(self.request("GET", target).begin());
        held.unwrap_or_else(|refusal| panic!("{target} gave {refusal:?}"))
    }
}

/// A request whose guest is alive. Dropping it hangs up.
pub struct Held {
    connection: Connection,
    response: Response,
}

impl Held {
    fn await_on(mut connection: Connection) -> Result<Self, Response> {
        let mut response = connection.head();
        if response.status != 200 {
            connection.finish(&mut response);
            return Err(response);
        }
        assert_eq!(connection.chunks(5), b"held\n");
        Ok(Self { connection, response })
    }

    /// Ends the request's body, and reads the rest of the response.
    pub fn release(mut self) -> Response {
        self.connection.write(b".");
        self.rest()
    }

    /// Reads the rest of the response.
    pub fn rest(mut self) -> Response {
        self.connection.finish(&mut self.response);
        self.response
    }
}
