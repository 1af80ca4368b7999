//! Makes calls on our host as an engine would, and records all that each does.

use std::future::poll_fn;
use std::path::PathBuf;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use berth_host::Pipe;
use berth_host::preview1::{self, Process, Strings};
use berth_policy::{Effect, Memory, Witness};
use berth_sandbox::{Bare, Failure, Services};
use berth_system::{Rights, Session};
use bytes::Bytes;
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::words::{ARGUMENTS, BODY, Errno, GUARD_BYTES, MEMORY_BYTES, QUOTA, VARIABLES};
use super::{Answer, Call, World};

macro_rules! dispatch {
    (
        now { $($now:ident($($a:ident: $a_type:ty),*);)* }
        waiting { $($waiting:ident($($b:ident: $b_type:ty),*);)* }
    ) => {
        async fn dispatch(process: &mut Process, memory: &mut Memory<'_>, call: &Call) -> u16 {
            preview1::Errno::code(match call.name {
                $(stringify!($now) => process.$now(memory, $(call.get(stringify!($a)) as $a_type),*),)*
                $(stringify!($waiting) => {
                    process.$waiting(memory, $(call.get(stringify!($b)) as $b_type),*).await
                })*
                name => panic!("there is no {name}"),
            })
        }
    };
}
berth_host::for_each_call!(dispatch);

struct Upload(UnboundedReceiver<Bytes>);

impl Body for Upload {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        self.0.poll_recv(context).map(|piece| piece.map(|piece| Ok(Frame::data(piece))))
    }
}

/// One call and what came of it.
pub struct Step {
    pub call: Call,
    pub answer: Answer,
    pub effects: Vec<Effect>,
    /// The memory between its guards.
    pub before: Vec<u8>,
    pub after: Vec<u8>,
    /// How often it gave its thread back.
    pub pauses: usize,
}

pub struct Guest<'a> {
    pub world: &'a World,
    pub assets: PathBuf,
    process: Process,
    output: Pipe,
    services: Arc<Bare>,
    effects: Arc<Mutex<Vec<Effect>>>,
}

fn start(services: &Arc<Bare>, output: &Pipe) -> (Process, UnboundedSender<Bytes>) {
    let [arguments, variables] = [&ARGUMENTS[..], &VARIABLES].map(|list| {
        let mut strings = Strings::default();
        list.iter().for_each(|one| strings.push(&[one.as_bytes()]));
        strings
    });
    let (client, pieces) = unbounded_channel();
    let body = Upload(pieces).boxed_unsync();
    (Process::new(arguments, variables, body, output.clone(), services.clone()), client)
}

impl<'a> Guest<'a> {
    pub fn new(world: &'a World) -> Self {
        Self::with_quota(world, QUOTA)
    }

    /// Its whole body has arrived.
    pub fn with_quota(world: &'a World, scratch_bytes: u64) -> Self {
        let (effects, assets) = (Arc::new(Mutex::new(Vec::new())), world.assets());
        let (record, path) = (effects.clone(), assets.path().to_owned());
        let witness: Arc<Witness> = Arc::new(move |effect| record.lock().push(effect));
        let rights = Arc::new(Rights { scratch_bytes, ..Rights::none() });
        let session = Session::new(world.system.clone(), rights, Some(assets), Some(witness));
        let (services, output) = (Arc::new(Bare::with(session)), Pipe::default());
        let (process, client) = start(&services, &output);
        BODY.into_iter().for_each(|piece| client.send(piece.into()).unwrap());
        Self { world, assets: path, process, output, services, effects }
    }

    /// Closes all that is open, and begins again on the same folders. The body is the caller's to send.
    pub fn restart(&mut self) -> UnboundedSender<Bytes> {
        let client;
        (self.process, client) = start(&self.services, &self.output);
        client
    }

    /// The call under way, for a test that polls it itself.
    pub async fn begin(&mut self, call: &Call) -> Step {
        let mut before = vec![0xa5; MEMORY_BYTES as usize + 2 * GUARD_BYTES];
        let inside = GUARD_BYTES..before.len() - GUARD_BYTES;
        call.lay_out(&mut before[inside.clone()]);
        let (mut after, mut printed, mut pauses) = (before.clone(), Vec::new(), 0);
        let code = {
            let mut memory =
                Memory::new(&mut after[inside.clone()], self.services.session().witness());
            let mut running = pin!(dispatch(&mut self.process, &mut memory, call));
            let poll = |context: &mut Context<'_>| {
                let polled = running.as_mut().poll(context);
                pauses += usize::from(polled.is_pending());
                self.output.drain(|bytes, _| printed.extend_from_slice(bytes));
                polled
            };
            poll_fn(poll).await
        };
        let answer = Answer::new(call, Some(code.into()), &after[inside], printed);
        let effects = std::mem::take(&mut *self.effects.lock());
        Step { call: call.clone(), answer, effects, before, after, pauses }
    }

    pub fn step(&mut self, call: &Call) -> Step {
        self.world.runtime.block_on(self.begin(call))
    }

    pub fn errno(&mut self, call: Call) -> Errno {
        self.step(&call).answer.errno.unwrap()
    }

    #[track_caller]
    pub fn must(&mut self, call: Call) -> Answer {
        let answer = self.step(&call).answer;
        assert!(answer.succeeded(), "{call:?} gave {:?}", answer.errno);
        answer
    }

    /// Ends the request within a runtime, as a worker does, and waits for what that leaves to do.
    pub fn end(self) {
        let world = self.world;
        world.runtime.block_on(async { drop(self) });
        world.settle();
    }
}
