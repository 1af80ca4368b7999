//! The messages: first those on the control socket, and then those on a lane.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use berth_policy::network::Range;
use berth_pool::{Cleaning, Feature, Stats};
use berth_sandbox::storage::{self, MAX_KEYS, Position, Written};
use berth_sandbox::{Environment, Failure, Obstacle, Renewal, Stream};
use berth_system::Settings;
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::{Blob, Headers, RequestHead, ResponseHead};

/// How many calls of its storage one request may have under way.
pub(crate) const MAX_STORAGE_QUESTIONS: usize = 16;

/// The most memory that a request is charged for before its guest has asked for it.
pub(crate) const MAX_AHEAD_BYTES: usize = 4 << 20;

/// The first message to a process. The next ones are each `()`, and bring the lanes' descriptors.
#[derive(Serialize, Deserialize)]
pub(crate) struct Charter {
    pub lanes: usize,
    pub slots: usize,
    pub cleaning: Cleaning,
    pub batch: usize,
    pub keep_slot_bytes: usize,
    pub keep_bytes: usize,
    pub without: Vec<Feature>,
    pub heap_bytes: usize,
    pub slice: Duration,
    /// Its scratch folder is this process's alone.
    pub settings: Settings,
    pub locker: Option<PathBuf>,
    pub connections: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Command {
    Install(Box<Install>),
    Uninstall {
        version: u64,
    },
    /// Drops a sandbox that is in no turn.
    Forget {
        sandbox: u64,
    },
    Sweep {
        idle: Duration,
    },
}

/// One version of a function.
#[derive(Serialize, Deserialize)]
pub(crate) struct Install {
    pub version: u64,
    /// An installed version that has the same code. With none, the next frame is the code.
    pub code_of: Option<u64>,
    pub environment: Environment,
    pub rules: Vec<String>,
    pub private: Vec<Range>,
    pub scratch_bytes: u64,
    pub assets: Option<PathBuf>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Notice {
    /// It is confined, and its lanes are served.
    Ready,
    Installed {
        version: u64,
        outcome: Result<(), String>,
    },
    /// A sandbox that was waiting wants a turn.
    Wake {
        sandbox: u64,
    },
    Swept(Stats),
}

/// What the server sends on a lane.
#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    Turn(Turn),
    /// Ends the turn with its present slice. It may have ended already.
    Recall,
    /// The answer to [`Event::Reserve`]: how much has been paid for.
    Grant(Result<usize, Failure>),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Turn {
    /// With `room`, the client has taken enough of the response for more to be sent. The guest may go on to
    /// further slices for as long as `leave`.
    Run {
        sandbox: u64,
        start: Option<Box<Start>>,
        news: Vec<News>,
        room: bool,
        leave: Duration,
    },
    Reset {
        sandbox: u64,
        idle: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Start {
    pub version: u64,
    pub head: RequestHead,
    pub memory_limit: usize,
    /// What has been paid for already.
    pub credit: usize,
    pub rewind: bool,
    /// If its clocks are not the host's, whether they are frozen.
    pub clock: Option<bool>,
}

/// The bodies of a call have the number of its question, and the request's own has this one.
pub(crate) const REQUEST_BODY: u64 = 0;

#[derive(Serialize, Deserialize)]
pub(crate) enum News {
    Answer(u64, Answer),
    Flow(u64, Flow),
}

/// What a process sends during a turn.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Event {
    Log(Stream, Blob),
    Note(String),
    /// Memory that is needed, and more that is welcome. The process waits for the answer.
    Reserve(usize, usize),
    /// Each number is above the last.
    Ask(u64, Question),
    Retract(u64),
    Flow(u64, Flow),
    /// It ends the turn.
    Report(Report),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Report {
    pub state: State,
    pub cpu: Duration,
    /// The memory that the guest has needed so far.
    pub reserved: usize,
    /// How long ago the guest's handler was entered.
    pub entered: Option<Duration>,
    pub head: Option<ResponseHead>,
    pub data: Blob,
    /// That the body is whole, with any trailers.
    pub finish: Option<Option<Headers>>,
    /// What is known of the whole program.
    pub obstacle: Option<Obstacle>,
    /// With one, the sandbox is gone.
    pub renewal: Option<Renewal>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) enum State {
    /// For news, for room, or else until a [`Notice::Wake`].
    #[default]
    Waiting,
    /// It could go on, and has stopped so that its events are seen to.
    Ready,
    Preempted,
    Ended(Result<(), Failure>),
}

/// A body's reader asks for one piece at a time.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Flow {
    Want,
    Unwanted,
    Piece(Piece),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Piece {
    Data(Blob),
    /// Data, and the end.
    Last(Blob),
    Trailers(Headers),
    End(Result<(), Failure>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Question {
    /// Of the store with this name.
    Storage(String, StorageQuestion),
    /// Of the function with this name.
    Call(String, RequestHead),
    Resolve(String),
    Connect(SocketAddr),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum StorageQuestion {
    Get(String),
    List(Position, usize),
    Many(#[serde(deserialize_with = "batch")] Vec<(String, Option<Blob>)>),
    Increment { key: String, by: i128, range: (i128, i128) },
    Swap { key: String, seen: Option<Blob>, value: Blob },
}

/// Stops at [`MAX_KEYS`], since an entry takes far more memory than it does of a frame.
fn batch<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<(String, Option<Blob>)>, D::Error> {
    struct Batch;
    impl<'de> Visitor<'de> for Batch {
        type Value = Vec<(String, Option<Blob>)>;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(formatter, "at most {MAX_KEYS} keys")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
            let all: Vec<_> = std::iter::from_fn(|| entries.next_element().transpose())
                .take(MAX_KEYS + 1)
                .collect::<Result<_, _>>()?;
            if all.len() > MAX_KEYS {
                Err(de::Error::invalid_length(all.len(), &self))
            } else {
                Ok(all)
            }
        }
    }
    deserializer.deserialize_seq(Batch)
}

/// An `i32` is the number of an error.
#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
    Value(Option<Blob>),
    Keys(Vec<String>),
    Written(Written),
    Unstored(storage::Error),
    Response {
        head: ResponseHead,
        has_body: bool,
    },
    Addresses(Result<Vec<IpAddr>, i32>),
    /// If it is `Ok`, the turn's next descriptor is the socket.
    Connected(Result<(), i32>),
}
