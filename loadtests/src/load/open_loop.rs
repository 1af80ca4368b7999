//! Open-loop load: requests leave on a timetable, whatever the server does.
//!
//! Latency counts from the time at which a request was due, so a stall shows in every request that
//! it delayed.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::sync::Semaphore;
use tokio::task::LocalSet;
use tokio::time::{Instant, sleep_until};

use super::connection::Connection;
use super::tally::Outcome;
use super::{GRACE, Run, Tally, Target, drive};

/// Beyond this many, a request waits for a connection, and the wait counts as latency.
pub const MOST_CONNECTIONS: usize = 4096;

/// Timers are only good to about this, so the rest of each wait is spent polling.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// Sends `rate` evenly spaced requests a second for `duration`, then awaits the last answers.
pub fn at_fixed_rate(target: &Target, rate: f64, duration: Duration) -> Result<Run> {
    ensure!(rate.is_normal() && rate > 0.0, "{rate} is not a usable rate");
    let start = Instant::now();
    let run = Rc::new(Sending {
        target: target.clone(),
        end: start + duration,
        permits: Semaphore::new(MOST_CONNECTIONS),
        idle: RefCell::default(),
        tally: RefCell::default(),
        ok_before_end: Cell::new(0),
    });
    let requests = LocalSet::new();
    drive(async {
        let send_all = async {
            for offset in timetable(rate, duration) {
                wait_until(start + offset).await;
                requests.spawn_local(run.clone().send(start + offset));
            }
        };
        requests.run_until(send_all).await;
        requests.await;
    })?;
    Ok(Run {
        tally: run.tally.take(),
        throughput: run.ok_before_end.get() as f64 / duration.as_secs_f64(),
    })
}

/// Serves the requests in flight meanwhile.
async fn wait_until(due: Instant) {
    if Instant::now() + TIMER_SLACK < due {
        sleep_until(due - TIMER_SLACK).await;
    }
    while Instant::now() < due {
        tokio::task::yield_now().await;
        // On a machine with one core, the server needs it.
        std::thread::yield_now();
    }
}

/// When each request is due, counted from the start.
fn timetable(rate: f64, duration: Duration) -> impl Iterator<Item = Duration> {
    (0..u32::MAX)
        .map(move |index| Duration::from_secs_f64(f64::from(index) / rate))
        .take_while(move |offset| *offset < duration)
}

/// What the requests of one run share.
struct Sending {
    target: Target,
    end: Instant,
    permits: Semaphore,
    idle: RefCell<Vec<Connection>>,
    tally: RefCell<Tally>,
    ok_before_end: Cell<u64>,
}

impl Sending {
    async fn send(self: Rc<Self>, due: Instant) {
        let _permit = self.permits.acquire().await;
        let mut connection = self.idle.borrow_mut().pop().unwrap_or_default();
        let outcome = connection.call(&self.target, self.end + GRACE).await;
        if outcome == Outcome::Ok && Instant::now() <= self.end {
            self.ok_before_end.update(|count| count + 1);
        }
        self.tally.borrow_mut().record(outcome, due.elapsed());
        self.idle.borrow_mut().push(connection);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::mock;

    #[test]
    fn requests_are_due_at_even_intervals() {
        let due: Vec<_> = timetable(4.0, Duration::from_secs(1)).collect();
        assert_eq!(due, [0, 250, 500, 750].map(Duration::from_millis));
    }

    /// A fifth of the requests fall due during the stall, and each waits for what is left of it. A slow
    /// machine only adds to that, so these are lower bounds.
    #[test]
    fn a_stall_shows_in_every_request_that_it_delayed() {
        let (stall, second) = (Duration::from_millis(200), Duration::from_secs(1));
        let stalling = || mock::stalling(100, stall).target("/", mock::BODY);
        let open = at_fixed_rate(&stalling(), 500.0, second).unwrap().tally;
        assert_eq!((open.ok, open.errors), (500, 0));
        for (quantile, least_ms) in
            [(0.85, 45.0), (0.9, 95.0), (0.95, 145.0), (0.99, 185.0), (1.0, 199.0)]
        {
            assert!(
                open.latency_ms(quantile) >= least_ms,
                "{quantile}: {}",
                open.latency_ms(quantile)
            );
        }

        // A closed loop stops sending meanwhile, so only one of its requests sees the stall.
        let closed =
            crate::load::Clients::connect(&stalling(), 1).unwrap().run_for(second).unwrap();
        assert!(closed.latency_ms(0.95) < open.latency_ms(0.95));
    }

    #[test]
    fn a_slow_server_gets_every_request_and_no_credit_for_late_answers() {
        let duration = Duration::from_millis(50);
        let target = mock::serve(10, duration * 2).target("/", mock::BODY);
        let run = at_fixed_rate(&target, 200.0, duration).unwrap();
        assert_eq!(run.tally.ok, 10);
        assert_eq!(run.throughput, 0.0);
    }
}
