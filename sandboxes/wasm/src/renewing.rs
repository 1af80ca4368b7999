//! What becomes of an instance after its request: it is rewound, or it gives way to a new one.
//!
//! ```text
//! rewinding ──▶ the shelf ◀── making ahead
//!     │                           ▲
//!     └───────▶ cleaning ─────────┘ if the worker is idle
//! ```

use std::task::{Context, Poll, Waker};

use berth_pool::{Reset, Slot, Unrestorable};
use berth_sandbox::{Obstacle, Renewal};

use crate::instance::Instance;
use crate::lease::Lease;
use crate::making::Making;
use crate::program::Order;
use crate::shelf::Ready;

/// How many steps an instance that is made ahead may take, each of which is at most a slice.
const MAX_STEPS_AHEAD: usize = 32;

pub(crate) enum Renewing {
    Rewinding {
        ready: Ready,
        quiet: bool,
    },
    /// With `ahead`, a new instance is worth making afterwards.
    Cleaning {
        resets: Vec<Reset>,
        obstacle: Obstacle,
        ahead: bool,
    },
    MakingAhead {
        making: Making,
        lease: Lease,
        obstacle: Obstacle,
        steps: usize,
    },
    Done(Renewal),
}

impl Renewing {
    /// For an instance whose handler has returned.
    pub fn after_return(order: &Order, mut ready: Ready) -> Self {
        let unsaved = (!ready.instance.is_saved()).then_some(Obstacle::Memory);
        let unsettled = (!ready.instance.is_settled()).then_some(Obstacle::Handles);
        match order.obstacle().or(unsaved).or(unsettled) {
            Some(obstacle) => Self::replacing(ready.instance, ready.lease, obstacle, true),
            None => Self::Rewinding { quiet: ready.lease.watch.was_quiet(), ready },
        }
    }

    /// Drops `guest`, which holds the store, and cleans its slots.
    pub fn replacing<T>(guest: T, mut lease: Lease, obstacle: Obstacle, ahead: bool) -> Self {
        lease.enter(|| drop(guest));
        Self::Cleaning { resets: lease.end(Slot::reset), obstacle, ahead }
    }

    /// Does a short piece of the work.
    pub fn step(self, order: &Order, idle: bool) -> Self {
        match self {
            Self::Rewinding { mut ready, quiet } => match ready.lease.rewind(quiet) {
                Ok(false) => Self::Rewinding { ready, quiet },
                Ok(true) => Self::restore(order, ready, quiet),
                Err(why) => {
                    let stale = why == Unrestorable::Stale;
                    let obstacle = if stale { Obstacle::StalePages } else { Obstacle::Memory };
                    drop(ready.instance);
                    Self::Cleaning { resets: ready.lease.end(Slot::discard), obstacle, ahead: true }
                }
            },
            Self::Cleaning { mut resets, obstacle, ahead } => {
                resets.pop_if(Reset::step);
                if !resets.is_empty() {
                    return Self::Cleaning { resets, obstacle, ahead };
                }
                let wanted = ahead && idle && order.program.never_ahead.get().is_none();
                match wanted.then(|| order.lease_spare()) {
                    Some(Ok(lease)) => Self::MakingAhead {
                        making: Making::new(order, order.program.needs.memory_bytes, None),
                        lease,
                        obstacle,
                        steps: 0,
                    },
                    _ => Self::Done(Renewal::NewInstance(obstacle)),
                }
            }
            Self::MakingAhead { mut making, mut lease, obstacle, steps } => {
                // With no request it has nothing to wait for, so it is pending only when preempted.
                match making.poll(order, &mut lease, &mut Context::from_waker(Waker::noop())) {
                    Poll::Pending if steps < MAX_STEPS_AHEAD => {
                        Self::MakingAhead { making, lease, obstacle, steps: steps + 1 }
                    }
                    Poll::Ready(Ok(instance)) if is_untouched(&instance) => {
                        let resident_bytes = lease.resident();
                        let ready = Ready {
                            instance,
                            lease,
                            heap_bytes: making.heap_bytes,
                            resident_bytes,
                        };
                        match order.shelve(ready, false) {
                            None => Self::Done(Renewal::NewInstance(obstacle)),
                            Some((ready, _)) => {
                                Self::replacing(ready.instance, ready.lease, obstacle, false)
                            }
                        }
                    }
                    unusable => {
                        order.program.never_ahead.get_or_init(|| ());
                        Self::replacing((making, unusable), lease, obstacle, false)
                    }
                }
            }
            done @ Self::Done(_) => done,
        }
    }

    fn restore(order: &Order, mut ready: Ready, quiet: bool) -> Self {
        if ready.lease.enter(|| ready.instance.restore()).is_err() {
            return Self::replacing(ready.instance, ready.lease, Obstacle::Handles, true);
        }
        ready.instance.store.data_mut().detach();
        // An instance that has never been on the shelf has not been measured.
        if !quiet || ready.resident_bytes == 0 {
            ready.resident_bytes = ready.lease.resident();
        }
        match order.shelve(ready, true) {
            None => Self::Done(Renewal::Rewind),
            Some((ready, obstacle)) => {
                Self::replacing(ready.instance, ready.lease, obstacle, false)
            }
        }
    }
}

/// Whether an instance that was made with no request is what one made for a request would be.
fn is_untouched(instance: &Instance) -> bool {
    let host = instance.store.data();
    !host.was_called() && host.refusal().is_none()
}
