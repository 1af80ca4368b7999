//! Waiting for clocks and descriptors.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

use berth_policy::Memory;
use berth_sandbox::Clock;
use tokio::time::{Instant, sleep_until};

use super::abi::{self, put_number, put_words};
use super::{Errno, Outcome, Process, Target};

const SUBSCRIPTION_BYTES: u32 = 48;
const EVENT_BYTES: u32 = 32;
const MAX_SUBSCRIPTIONS: u32 = 1024;
/// Longer than any request lasts.
const FOR_EVER: Duration = Duration::from_secs(7 * 86_400);

const CLOCK: u8 = 0;
const FD_READ: u8 = 1;
const FD_WRITE: u8 = 2;
const HANG_UP: u64 = 1;

struct Subscription {
    userdata: u64,
    kind: u8,
    awaits: Awaited,
}

enum Awaited {
    Time(Instant),
    Input,
    /// Files are always ready, and a write waits by itself.
    Nothing(Outcome),
}

impl Process {
    fn subscription(
        &mut self,
        bytes: &[u8; SUBSCRIPTION_BYTES as usize],
        now: Instant,
    ) -> Result<Subscription, Errno> {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        let (kind, subject) = (bytes[8], u32::from_le_bytes(bytes.as_chunks().0[4]));
        let awaits = match kind {
            CLOCK => {
                let absolute =
                    abi::flags(u16::from_le_bytes(bytes.as_chunks().0[20]).into(), 1)? == 1;
                let (reading, timeout) = (self.now(subject)?, word(3));
                let wait = Duration::from_nanos(if absolute {
                    timeout.saturating_sub(reading)
                } else {
                    timeout
                });
                let wait = self.services.clock().map_or(wait, |_| Clock::round_up(wait));
                Awaited::Time(if wait.is_zero() {
                    now
                } else {
                    Instant::now() + wait.min(FOR_EVER)
                })
            }
            FD_READ | FD_WRITE => {
                match (self.table.get(subject).map(|entry| &entry.target), kind) {
                    (Ok(Target::Input), FD_READ) => Awaited::Input,
                    (Ok(Target::Output | Target::Log), FD_WRITE) | (Ok(Target::File { .. }), _) => {
                        Awaited::Nothing(Ok(()))
                    }
                    _ => Awaited::Nothing(Err(Errno::BADF)),
                }
            }
            _ => return Err(Errno::INVAL),
        };
        Ok(Subscription { userdata: word(0), kind, awaits })
    }

    /// The event for `subscription`, if it is due.
    fn event(
        &mut self,
        subscription: &Subscription,
        now: Instant,
        context: &mut Context<'_>,
    ) -> Option<[u64; 4]> {
        let (outcome, bytes, flags) = match subscription.awaits {
            Awaited::Time(due) => (due <= now).then_some((Ok(()), 0, 0))?,
            Awaited::Nothing(outcome) => (outcome, u64::from(outcome.is_ok()), 0),
            Awaited::Input => match self.input.poll_ready(context) {
                Poll::Pending => return None,
                Poll::Ready(Ok(0)) => (Ok(()), 0, HANG_UP),
                Poll::Ready(Ok(bytes)) => (Ok(()), bytes as u64, 0),
                Poll::Ready(Err(_)) => (Err(Errno::IO), 0, 0),
            },
        };
        Some([
            subscription.userdata,
            u64::from(Errno::code(outcome)) | u64::from(subscription.kind) << 16,
            bytes,
            flags,
        ])
    }

    #[expect(missing_docs, reason = "WASI defines it")]
    pub async fn poll_oneoff(
        &mut self,
        memory: &mut Memory<'_>,
        subscriptions: u32,
        events: u32,
        count: u32,
        result: u32,
    ) -> Outcome {
        if !(1..=MAX_SUBSCRIPTIONS).contains(&count) {
            return Err(Errno::INVAL);
        }
        let (mut events, result) =
            (memory.array(events, count, EVENT_BYTES)?, memory.span(result, 4)?);
        let (records, _) =
            memory.read(memory.array(subscriptions, count, SUBSCRIPTION_BYTES)?).as_chunks();
        let began = Instant::now();
        let subscriptions: Vec<_> = records
            .iter()
            .map(|record| self.subscription(record, began))
            .collect::<Result<_, _>>()?;
        let times = subscriptions
            .iter()
            .filter_map(|one| if let Awaited::Time(due) = one.awaits { Some(due) } else { None });
        let first = times.min();
        let mut alarm = pin!(async {
            match first {
                Some(first) => sleep_until(first).await,
                None => std::future::pending().await,
            }
        });
        let mut due_by = |now, context: &mut Context<'_>| -> Vec<_> {
            subscriptions.iter().filter_map(|one| self.event(one, now, context)).collect()
        };
        let due = poll_fn(|context| match due_by(Instant::now(), context) {
            due if !due.is_empty() => Poll::Ready(due),
            _ => alarm.as_mut().poll(context).map(|()| due_by(first.unwrap_or(began), context)),
        });
        let due = due.await;
        due.iter().for_each(|&event| events = put_words(memory, events, event));
        put_number(memory, result, due.len());
        Ok(())
    }
}
