//! A guest's services in the process. Files are its own, and all else is asked of the server.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use berth_pool::heap::unmeasured;
use berth_sandbox::storage::{Error, Key, Position, Storage, Store, Write, Written};
use berth_sandbox::{
    Clock, Environment, ErrorKind, Failure, Pending, RequestBody, Services, Stream,
};
use berth_system::net::Broker;
use berth_system::{Session, System};
use bytes::Bytes;
use http::{Request, Response};

use super::post::Post;
use super::version::Version;
use crate::wire::{Answer, Blob, Event, Question, RequestHead, StorageQuestion};

pub(super) struct Local {
    pub version: Arc<Version>,
    pub post: Post,
    pub clock: Option<Arc<Clock>>,
    system: Arc<System>,
    session: OnceLock<Arc<Session>>,
}

impl Local {
    /// `clock` is as in [`Start`](crate::wire::Start).
    pub fn new(
        system: Arc<System>,
        version: Arc<Version>,
        post: Post,
        clock: Option<bool>,
    ) -> Arc<Self> {
        let clock = clock
            .map(|is_frozen| Arc::new(if is_frozen { Clock::frozen() } else { Clock::coarse() }));
        Arc::new(Self { version, post, clock, system, session: OnceLock::new() })
    }

    pub fn close(&self) {
        self.post.close();
        self.close_session();
    }
}

impl Services for Local {
    fn environment(&self) -> &Environment {
        &self.version.environment
    }

    fn clock(&self) -> Option<&Arc<Clock>> {
        self.clock.as_ref()
    }

    fn log(&self, stream: Stream, bytes: &[u8]) {
        self.post.tell(&Event::Log(stream, Blob(Bytes::copy_from_slice(bytes))));
    }

    fn note(&self, text: &str) {
        self.post.tell(&Event::Note(text.to_owned()));
    }

    fn reserve(&self, bytes: usize) -> Result<(), Failure> {
        self.post.reserve(bytes)
    }

    fn session(&self) -> &Arc<Session> {
        self.session.get_or_init(|| {
            let Version { rights, assets, .. } = &*self.version;
            Session::brokered(
                self.system.clone(),
                rights.clone(),
                assets.clone(),
                Arc::new(self.post.clone()),
            )
        })
    }

    fn begun_session(&self) -> Option<&Arc<Session>> {
        self.session.get()
    }

    fn storage(&self) -> Option<&dyn Storage> {
        Some(&self.post)
    }

    fn call(
        &self,
        function: &str,
        request: Request<RequestBody>,
    ) -> Pending<Response<RequestBody>> {
        let (head, body) = request.into_parts();
        let answer = self.post.ask(|number| {
            Question::Call(
                function.to_owned(),
                RequestHead::of(&head, self.post.bodies().send(number, body)),
            )
        });
        Box::pin(async {
            if let Some((Answer::Response { head, .. }, body, _)) = answer.await
                && let Ok(head) = head.parse()
            {
                return Response::from_parts(head, body);
            }
            ErrorKind::NoResponse.bare_response()
        })
    }
}

impl Post {
    fn store<T: 'static>(
        &self,
        store: &Store,
        question: StorageQuestion,
        read: fn(Answer) -> Option<T>,
    ) -> Pending<Result<T, Error>> {
        let (post, store) = (self.clone(), store.as_str().to_owned());
        Box::pin(async move {
            let _permit = post.storing().acquire().await;
            match post.ask(|_| Question::Storage(store, question)).await.ok_or(Error::Host)?.0 {
                Answer::Unstored(error) => Err(error),
                answer => read(answer).ok_or(Error::Host),
            }
        })
    }

    /// The session polls these on the guest's account, where storage and calls are polled off it.
    fn broker<T: 'static>(
        &self,
        question: Question,
        read: fn(super::post::Delivery) -> Result<T, i32>,
    ) -> Pending<io::Result<T>> {
        let answer = self.ask(|_| question);
        Box::pin(async move {
            let delivery = answer.await.ok_or(io::ErrorKind::ConnectionAborted)?;
            unmeasured(|| read(delivery)).map_err(io::Error::from_raw_os_error)
        })
    }
}

impl Storage for Post {
    /// The server counts that itself.
    fn take_cpu(&self) -> Duration {
        Duration::ZERO
    }

    fn get(&self, store: &Store, key: &Key) -> Pending<Result<Option<Bytes>, Error>> {
        self.store(store, StorageQuestion::Get(key.as_str().to_owned()), |answer| match answer {
            Answer::Value(value) => Some(value.map(|value| value.0)),
            _ => None,
        })
    }

    fn list(
        &self,
        store: &Store,
        from: Position,
        most: usize,
    ) -> Pending<Result<Vec<String>, Error>> {
        self.store(store, StorageQuestion::List(from, most), |answer| match answer {
            Answer::Keys(keys) => Some(keys),
            _ => None,
        })
    }

    fn write(&self, store: &Store, write: Write) -> Pending<Result<Written, Error>> {
        let text = |key: Key| key.as_str().to_owned();
        let question = match write {
            Write::Many(all) => StorageQuestion::Many(
                all.into_iter().map(|(key, value)| (text(key), value.map(Blob))).collect(),
            ),
            Write::Increment { key, by, range } => {
                StorageQuestion::Increment { key: text(key), by, range: range.into_inner() }
            }
            Write::Swap { key, seen, value } => {
                StorageQuestion::Swap { key: text(key), seen: seen.map(Blob), value: Blob(value) }
            }
        };
        self.store(store, question, |answer| match answer {
            Answer::Written(written) => Some(written),
            _ => None,
        })
    }
}

impl Broker for Post {
    fn resolve(&self, name: String) -> Pending<io::Result<Vec<IpAddr>>> {
        self.broker(Question::Resolve(name), |(answer, ..)| match answer {
            Answer::Addresses(found) => found,
            _ => Err(libc::EIO),
        })
    }

    fn connect(&self, peer: SocketAddr) -> Pending<io::Result<TcpStream>> {
        self.broker(Question::Connect(peer), |(answer, _, socket)| match answer {
            Answer::Connected(Err(errno)) => Err(errno),
            _ => socket.map(TcpStream::from).ok_or(libc::EMFILE),
        })
    }
}
