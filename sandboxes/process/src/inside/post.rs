//! What one request has to say to the server, and the answers that it waits for.
//!
//! None of this is on the guest's account of the host's heap, since another thread may free it.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};

use berth_pool::heap::unmeasured;
use berth_sandbox::{ErrorKind, Failure, Pending, RequestBody, slice};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};

use super::Notices;
use super::credit::Credit;
use super::lane::Lane;
use crate::bodies::Bodies;
use crate::wire::{self, Answer, Event, MAX_STORAGE_QUESTIONS, News, Notice, Question};

/// With this much to say, a guest's slice ends early.
const FULL_BYTES: usize = 256 << 10;

const POLLED: u8 = 0;
const WOKEN: u8 = 1;
const RESTING: u8 = 2;

/// Wakes the guest. If the server takes it to be waiting, that needs a notice.
struct Bell {
    state: AtomicU8,
    sandbox: u64,
    notices: Arc<Notices>,
}

impl Bell {
    fn notify(&self) {
        unmeasured(|| self.notices.send(&Notice::Wake { sandbox: self.sandbox }));
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        if self.state.swap(WOKEN, SeqCst) == RESTING {
            self.notify();
        }
    }
}

/// Asks for a turn in which to deliver something, unless one is under way or due.
struct Nudge(Arc<Bell>);

impl Wake for Nudge {
    fn wake(self: Arc<Self>) {
        if self.0.state.compare_exchange(RESTING, WOKEN, SeqCst, SeqCst).is_ok() {
            self.0.notify();
        }
    }
}

/// An answer, with the body or the socket that came with it.
pub(super) type Delivery = (Answer, RequestBody, Option<OwnedFd>);

#[derive(Clone)]
pub(super) struct Post(Arc<Shared>);

struct Shared {
    bell: Arc<Bell>,
    nudge: Waker,
    bodies: Arc<Bodies>,
    storing: Semaphore,
    desk: Mutex<Desk>,
    credit: Mutex<Credit>,
}

#[derive(Default)]
struct Desk {
    frames: Vec<u8>,
    /// Whether they have more than a few lines for the log.
    is_urgent: bool,
    asked: u64,
    waiting: HashMap<u64, oneshot::Sender<Delivery>>,
    lane: Option<Arc<Lane>>,
}

/// While it lasts, the request is in a turn.
pub(super) struct Loan(Post);

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.0.desk.lock().lane = None;
    }
}

/// Dropping it takes back a question that has had no answer.
struct Asked(Post, u64);

impl Drop for Asked {
    fn drop(&mut self) {
        if unmeasured(|| self.0.0.desk.lock().waiting.remove(&self.1).is_some()) {
            self.0.tell(&Event::Retract(self.1));
        }
    }
}

impl Post {
    pub fn new(sandbox: u64, notices: Arc<Notices>, credit: usize) -> Self {
        let bell = Arc::new(Bell { state: POLLED.into(), sandbox, notices });
        let nudge = Waker::from(Arc::new(Nudge(bell.clone())));
        let (bodies, storing) = (Bodies::new(nudge.clone()), Semaphore::new(MAX_STORAGE_QUESTIONS));
        let (desk, credit) = (Mutex::default(), Credit::new(credit).into());
        Self(Arc::new(Shared { bell, nudge, bodies, storing, desk, credit }))
    }

    pub fn bodies(&self) -> &Arc<Bodies> {
        &self.0.bodies
    }

    /// A call of its storage holds one of its permits.
    pub fn storing(&self) -> &Semaphore {
        &self.0.storing
    }

    pub fn waker(&self) -> Waker {
        self.0.bell.clone().into()
    }

    pub fn lend(&self, lane: &Arc<Lane>) -> Loan {
        self.0.desk.lock().lane = Some(lane.clone());
        Loan(self.clone())
    }

    pub fn begin_poll(&self) {
        self.0.bell.state.store(POLLED, SeqCst);
    }

    pub fn is_woken(&self) -> bool {
        self.0.bell.state.load(SeqCst) == WOKEN
    }

    /// Says whether the guest now waits, as it does unless it has been woken since its poll began.
    pub fn rest(&self) -> bool {
        self.0.bell.state.compare_exchange(POLLED, RESTING, SeqCst, SeqCst).is_ok()
    }

    pub fn is_urgent(&self) -> bool {
        self.0.desk.lock().is_urgent
    }

    pub fn tell(&self, event: &Event) {
        unmeasured(|| {
            let mut desk = self.0.desk.lock();
            // No event has a path or is 4 GiB long, which are all that can fail.
            let _ = wire::encode(event, &mut desk.frames);
            desk.is_urgent |= !matches!(event, Event::Log(..) | Event::Note(_));
            if desk.frames.len() > FULL_BYTES {
                desk.is_urgent = true;
                slice::expire();
            }
        });
        self.0.nudge.wake_by_ref();
    }

    pub fn pump(&self, context: &mut Context<'_>) {
        self.0.bodies.pump(context, |number, flow| self.tell(&Event::Flow(number, flow)));
    }

    pub fn take_events(&self) -> Vec<u8> {
        let mut desk = self.0.desk.lock();
        desk.is_urgent = false;
        std::mem::take(&mut desk.frames)
    }

    pub fn reserve(&self, bytes: usize) -> Result<(), Failure> {
        self.0.credit.lock().spend(bytes, |needed, ahead| {
            let lane = self.0.desk.lock().lane.clone();
            let answer = lane.and_then(|lane| unmeasured(|| lane.reserve(needed, ahead).ok()));
            answer.unwrap_or_else(|| {
                Err(ErrorKind::Overloaded.because("the server did not grant memory"))
            })
        })
    }

    pub fn reserved(&self) -> usize {
        self.0.credit.lock().spent
    }

    /// Asks at once. `question` is given its number. The result is `None` if the request ends first.
    pub fn ask(&self, question: impl FnOnce(u64) -> Question) -> Pending<Option<Delivery>> {
        let (asked, answer) = unmeasured(|| {
            let ((sender, answer), mut desk) = (oneshot::channel(), self.0.desk.lock());
            desk.asked += 1;
            let number = desk.asked;
            desk.waiting.insert(number, sender);
            // Under the lock, so that the numbers arrive in order.
            let _ = wire::encode(&Event::Ask(number, question(number)), &mut desk.frames);
            desk.is_urgent = true;
            (Asked(self.clone(), number), answer)
        });
        self.0.nudge.wake_by_ref();
        Box::pin(async move {
            let _asked = asked;
            answer.await.ok()
        })
    }

    /// Begins a turn with what the server has for it.
    pub fn hear(&self, news: Vec<News>, mut sockets: VecDeque<OwnedFd>) -> io::Result<()> {
        self.begin_poll();
        // If some were lost for want of descriptors, it is not known whose the rest are.
        let is_socket = |news: &&News| matches!(news, News::Answer(_, Answer::Connected(Ok(()))));
        if news.iter().filter(is_socket).count() != sockets.len() {
            sockets.clear();
        }
        for news in news {
            let socket = if is_socket(&&news) { sockets.pop_front() } else { None };
            match news {
                News::Flow(number, flow) => self.0.bodies.hear(number, flow)?,
                News::Answer(number, answer) => {
                    let body = self
                        .0
                        .bodies
                        .receive(number, matches!(answer, Answer::Response { has_body: true, .. }));
                    let waiting = self.0.desk.lock().waiting.remove(&number);
                    waiting.map(|waiting| waiting.send((answer, body, socket)));
                }
            }
        }
        Ok(())
    }

    /// Nothing more is answered, and no wake is passed on.
    pub fn close(&self) {
        self.begin_poll();
        let waiting = std::mem::take(&mut self.0.desk.lock().waiting);
        drop(waiting);
        self.0.bodies.close();
    }
}
