//! How a request's sandbox makes way for the next request's.

use serde::{Deserialize, Serialize};

/// What became of a sandbox after its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Renewal {
    /// It was put back as it was before its request, and serves another.
    Rewind,
    /// It was dropped, and the next request gets a new one.
    NewInstance(Obstacle),
}

impl Renewal {
    /// The method's name in the API and in metrics.
    pub const fn method(self) -> &'static str {
        match self {
            Self::Rewind => "rewind",
            Self::NewInstance(_) => "new-instance",
        }
    }

    /// Why it is not a rewind.
    pub const fn obstacle(self) -> Option<Obstacle> {
        match self {
            Self::Rewind => None,
            Self::NewInstance(obstacle) => Some(obstacle),
        }
    }
}

macro_rules! obstacles {
    ($($variant:ident $name:literal $detail:literal)+) => {
        /// Why a sandbox is not rewound.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Obstacle {
            $(#[doc = $detail] $variant,)+
        }

        impl Obstacle {
            /// Every obstacle, in the order of declaration.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name in the API and in metrics.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }

            /// What it means, for the function's tenant.
            pub const fn detail(self) -> &'static str {
                match self { $(Self::$variant => $detail,)+ }
            }
        }
    };
}

obstacles! {
    TurnedOff "turned-off" "the function's setting rewind, or the server's pool.rewind, is false"
    Teardown "teardown" "the server tears slots down, since pool.cleaning says so or its kernel has no PAGEMAP_SCAN"
    Native "native" "native code has no instance to keep, so cleaning its slot is all that a request needs"
    Tables "tables" "the code can change a table"
    Segments "segments" "the code can drop a data or element segment"
    OwnResources "own-resources" "the component defines resources of its own"
    Backpressure "backpressure" "the component can hold back calls to itself"
    Composed "composed" "the component is made of other components, or passes core modules around"
    TooLarge "too-large" "with the code that rewinds it, the component would pass a limit on its instances, tables or imports"
    HostCallAtStart "host-call-at-start" "the component calls the host while it is instantiated"
    Trap "trap" "the guest trapped or exited"
    Stopped "stopped" "the guest was stopped by a limit, by its client or for a bad response"
    Memory "memory" "the guest wrote more than pool.keep_slot_mib, or more than 4 MiB while it was instantiated"
    StalePages "stale-pages" "the instance kept many pages that its recent requests did not write"
    Handles "handles" "the handles, streams or tasks that the guest left open could not be closed"
    NoRoom "no-room" "kept sandboxes and slots already hold pool.keep_total_mib"
}
