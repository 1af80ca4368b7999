//! Runs a case of the registry on a single server's store and on NATS, as one named test for each.

use std::sync::Arc;

use crate::rig::{Launch, Nats};

/// Where a server keeps its records.
#[derive(Clone)]
pub struct Store(pub Option<Arc<Nats>>);

/// Turns each `fn case(&Store)` into the tests `case::embedded` and `case::nats`.
macro_rules! on_both_stores {
    ($($case:ident),+ $(,)?) => {
        $(mod $case {
            use $crate::stores::Store;

            #[test]
            fn embedded() {
                super::$case(&Store(None));
            }

            #[test]
            fn nats() {
                if let Some(nats) = $crate::rig::Nats::start(1) {
                    super::$case(&Store(Some(nats)));
                }
            }
        })+
    };
}

impl Store {
    /// A server, yet to be started. Each has records of its own.
    pub fn launch(&self) -> Launch {
        let cluster = format!("c{}", rand::random::<u32>());
        self.0
            .as_ref()
            .map_or_else(Launch::new, |nats| nats.node("only").set("nats.cluster", cluster))
    }
}
