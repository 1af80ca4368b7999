//! Does in the server what one request's guest asks for, with that request's own rights and no others.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use berth_sandbox::storage::{self, Key, MAX_KEY_BYTES, MAX_KEYS, MAX_SKIP, Store, Write};
use berth_sandbox::{ErrorKind, Pending, RequestBody, Services};
use futures_util::FutureExt;

use crate::bodies::Bodies;
use crate::wire::{
    Answer, Blob, MAX_DESCRIPTORS, MAX_STORAGE_QUESTIONS, News, Question, ResponseHead,
    StorageQuestion, invalid,
};

/// More questions and bodies than any setting of `limits.outbound_requests` lets one guest have open.
const MAX_OPEN: usize = 8192;
/// No name is longer in DNS, and that of a function is shorter.
const MAX_NAME_BYTES: usize = 1 << 10;

/// An answer, with the socket that goes with it.
type Reply = (Answer, Option<OwnedFd>);

pub(super) struct Agent {
    pub services: Arc<dyn Services>,
    pub bodies: Arc<Bodies>,
    last_asked: u64,
    /// Each with whether it is of the storage.
    open: BTreeMap<u64, (Pending<Reply>, bool)>,
    news: VecDeque<(News, Option<OwnedFd>)>,
}

impl Agent {
    pub fn new(services: Arc<dyn Services>, bell: Waker) -> Self {
        Self {
            services,
            bodies: Bodies::new(bell),
            last_asked: 0,
            open: BTreeMap::new(),
            news: VecDeque::new(),
        }
    }

    /// An error is one that no sound process could cause.
    pub fn ask(&mut self, number: u64, question: Question) -> io::Result<()> {
        let is_storage = matches!(question, Question::Storage(..));
        let storing = self.open.values().filter(|(_, is_storage)| *is_storage).count();
        if number <= self.last_asked
            || self.open.len() + self.news.len() + self.bodies.count() >= MAX_OPEN
            || is_storage && storing >= MAX_STORAGE_QUESTIONS
        {
            return Err(invalid("it asked a question out of order, or too many"));
        }
        self.last_asked = number;
        let errno = |error: io::Error| error.raw_os_error().unwrap_or(libc::EIO);
        let session = self.services.session().clone();
        let reply: Pending<Reply> = match question {
            Question::Storage(store, question) => {
                let answer = self
                    .store(&store, question)
                    .unwrap_or_else(|error| Box::pin(async { Err(error) }));
                Box::pin(answer.map(|answer| (answer.unwrap_or_else(Answer::Unstored), None)))
            }
            Question::Call(function, head) => {
                let response = match head.parse(self.bodies.receive(number, head.has_body)) {
                    Ok(request) => self.services.call(&function, request),
                    Err(_) => Box::pin(std::future::ready(ErrorKind::BadRequest.bare_response())),
                };
                let bodies = self.bodies.clone();
                Box::pin(response.map(move |response: http::Response<RequestBody>| {
                    let (head, body) = response.into_parts();
                    (
                        Answer::Response {
                            head: ResponseHead::of(&head),
                            has_body: bodies.send(number, body),
                        },
                        None,
                    )
                }))
            }
            Question::Resolve(name) if name.len() > MAX_NAME_BYTES => {
                return Err(invalid("a name is too long"));
            }
            Question::Resolve(name) => Box::pin(
                session
                    .resolve_for_process(name)
                    .map(move |found| (Answer::Addresses(found.map_err(errno)), None)),
            ),
            Question::Connect(peer) => {
                Box::pin(session.connect_for_process(peer).map(move |made| match made {
                    Ok(socket) => (Answer::Connected(Ok(())), Some(socket.into())),
                    Err(error) => (Answer::Connected(Err(errno(error))), None),
                }))
            }
        };
        self.open.insert(number, (reply, is_storage));
        Ok(())
    }

    fn store(
        &self,
        store: &str,
        question: StorageQuestion,
    ) -> Result<Pending<Result<Answer, storage::Error>>, storage::Error> {
        let (storage, store) =
            (self.services.storage().ok_or(storage::Error::Host)?, &Store::named(store)?);
        let value = |Blob(bytes): Blob| storage::value(&bytes);
        let write = match question {
            StorageQuestion::Get(key) => {
                let found = storage.get(store, &Key::new(&key)?);
                return Ok(Box::pin(async { Ok(Answer::Value(found.await?.map(Blob))) }));
            }
            StorageQuestion::List(from, most)
                if from.skip <= MAX_SKIP && from.prefix.len() <= MAX_KEY_BYTES =>
            {
                let found = storage.list(store, from, most.min(MAX_KEYS + 1));
                return Ok(Box::pin(async { Ok(Answer::Keys(found.await?)) }));
            }
            StorageQuestion::Many(all) => {
                let pair = |(key, new): (String, Option<Blob>)| {
                    Ok((Key::new(&key)?, new.map(value).transpose()?))
                };
                Write::Many(all.into_iter().map(pair).collect::<Result<_, _>>()?)
            }
            StorageQuestion::Increment { key, by, range: (least, most) } => {
                Write::Increment { key: Key::new(&key)?, by, range: least..=most }
            }
            StorageQuestion::Swap { key, seen, value: new } => Write::Swap {
                key: Key::new(&key)?,
                seen: seen.map(value).transpose()?,
                value: value(new)?,
            },
            StorageQuestion::List(..) => {
                return Err(storage::Error::Invalid("a listing cannot begin there".into()));
            }
        };
        let written = storage.write(store, write);
        Ok(Box::pin(async { Ok(Answer::Written(written.await?)) }))
    }

    pub fn retract(&mut self, number: u64) {
        self.open.remove(&number);
    }

    /// Moves everything on, and says whether there is news.
    pub fn poll(&mut self, context: &mut Context<'_>) -> bool {
        let news = &mut self.news;
        self.open.retain(|&number, (reply, _)| {
            let Poll::Ready((answer, socket)) = reply.as_mut().poll(context) else { return true };
            news.push_back((News::Answer(number, answer), socket));
            false
        });
        self.bodies.pump(context, |number, flow| news.push_back((News::Flow(number, flow), None)));
        !news.is_empty()
    }

    /// As much as one turn takes, and its sockets.
    pub fn take_news(&mut self) -> (Vec<News>, Vec<OwnedFd>) {
        let (news, sockets): (_, Vec<_>) =
            self.news.drain(..self.news.len().min(MAX_DESCRIPTORS)).unzip();
        (news, sockets.into_iter().flatten().collect())
    }

    pub fn close(&mut self) {
        self.open.clear();
        self.news.clear();
        self.bodies.close();
    }
}
