//! Closed-loop load: each connection sends its next request when the last one is answered.

use std::cell::{Cell, RefCell};
use std::net::TcpStream;
use std::rc::Rc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use tokio::sync::oneshot;
use tokio::task::{JoinSet, LocalSet};
use tokio::time::{Instant, sleep};

use super::connection::Connection;
use super::tally::Outcome;
use super::{GRACE, Tally, Target, drive};

/// Keeps a refused client from turning into a flood of cheap requests.
const BACK_OFF: Duration = Duration::from_millis(10);

/// A crowd that nobody stops ends by itself after this long.
const LONGEST_CROWD: Duration = Duration::from_secs(300);

/// Open connections that have sent nothing yet.
pub struct Clients {
    sockets: Vec<TcpStream>,
    targets: Vec<Target>,
}

impl Clients {
    /// Opens `count` connections that will all repeat one request.
    pub fn connect(target: &Target, count: usize) -> Result<Self> {
        Self::connect_mixed(std::slice::from_ref(target), count)
    }

    /// Opens `count` connections that together go round `targets`, all on one server.
    pub fn connect_mixed(targets: &[Target], count: usize) -> Result<Self> {
        let address = targets.first().context("no request to send")?.address;
        let sockets = (0..count).map(|_| TcpStream::connect_timeout(&address, GRACE));
        let sockets: Result<_, _> = sockets.collect();
        Ok(Self {
            sockets: sockets.with_context(|| format!("cannot connect to {address}"))?,
            targets: targets.to_vec(),
        })
    }

    /// Adds the connections of `other`, which will send this group's requests.
    pub fn and(mut self, other: Self) -> Self {
        self.sockets.extend(other.sockets);
        self
    }

    /// Sends for `duration`, at least once on each connection, then awaits the last answers.
    pub fn run_for(self, duration: Duration) -> Result<Tally> {
        self.run(duration, std::future::pending())
    }

    /// How long it takes to get one right answer on every connection at once.
    pub fn time_one_each(self) -> Result<Duration> {
        let url = self.targets[0].url();
        let tally = self.run_for(Duration::ZERO)?;
        if let Some(error) = &tally.first_error {
            bail!("{url} failed: {error}");
        }
        if tally.refused + tally.unanswered > 0 {
            bail!("{url} was refused, or not answered within {GRACE:?}");
        }
        Ok(Duration::try_from_secs_f64(tally.latency_ms(1.0) / 1e3)?)
    }

    /// Sends from another thread until the crowd is told to hang up, or is dropped.
    pub fn keep_busy(self) -> Crowd {
        let (stop, stopped) = oneshot::channel();
        let stopped = async {
            let _ = stopped.await;
        };
        let thread = thread::spawn(|| self.run(LONGEST_CROWD, stopped));
        Crowd { stop, thread }
    }

    fn run(self, duration: Duration, hang_up: impl Future<Output = ()>) -> Result<Tally> {
        let run = Rc::new(Run {
            targets: self.targets,
            sent: Cell::new(0),
            tally: RefCell::default(),
            end: Instant::now() + duration,
        });
        drive(LocalSet::new().run_until(async {
            let mut clients = JoinSet::new();
            for socket in self.sockets {
                clients.spawn_local(run.clone().repeat(Connection::adopt(socket).await?));
            }
            tokio::select! {
                _ = clients.join_all() => {}
                () = hang_up => {}
            }
            Ok(run.tally.take())
        }))?
    }
}

/// What the connections of one run share.
struct Run {
    targets: Vec<Target>,
    sent: Cell<usize>,
    tally: RefCell<Tally>,
    end: Instant,
}

impl Run {
    async fn repeat(self: Rc<Self>, mut connection: Connection) {
        loop {
            let turn = self.sent.replace(self.sent.get() + 1);
            let target = &self.targets[turn % self.targets.len()];
            let sent = Instant::now();
            let outcome = connection.call(target, self.end + GRACE).await;
            let succeeded = outcome == Outcome::Ok;
            self.tally.borrow_mut().record(outcome, sent.elapsed());
            if !succeeded {
                sleep(BACK_OFF).await;
            }
            if Instant::now() >= self.end {
                return;
            }
        }
    }
}

/// Clients that are sending in the background.
pub struct Crowd {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<Result<Tally>>,
}

impl Crowd {
    /// Closes every connection at once. The requests that this cuts off are not counted.
    pub fn hang_up(self) -> Result<Tally> {
        Self::hang_up_together([self])
    }

    /// Tells all the crowds to hang up before it waits for any, and adds up their requests.
    pub fn hang_up_together<const N: usize>(crowds: [Self; N]) -> Result<Tally> {
        let threads = crowds.map(|Self { stop, thread }| {
            drop(stop);
            thread
        });
        let mut tally = Tally::default();
        for thread in threads {
            tally.absorb(thread.join().map_err(|_| anyhow!("a load thread panicked"))??);
        }
        Ok(tally)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::mock;

    #[test]
    fn a_mix_is_sent_in_turn_and_each_answer_is_checked() {
        let server = mock::serve(3, Duration::ZERO);
        let mix = [server.target("/", mock::BODY), server.target("/", "other")];
        let clients = Clients::connect_mixed(&mix, 3).unwrap();
        let tally = clients.run_for(Duration::ZERO).unwrap();
        assert_eq!((tally.ok, tally.errors), (2, 1));
    }

    #[test]
    fn a_wrong_answer_is_never_timed() {
        let target = mock::serve(1, Duration::ZERO).target("/", "other");
        let timed = Clients::connect(&target, 1).unwrap().time_one_each();
        assert!(timed.unwrap_err().to_string().contains(mock::BODY));
    }

    #[test]
    fn a_crowd_hangs_up_without_waiting_for_answers() {
        let target = mock::serve(2, LONGEST_CROWD).target("/", mock::BODY);
        let crowd = Clients::connect(&target, 2).unwrap().keep_busy();
        let tally = crowd.hang_up().unwrap();
        assert_eq!((tally.ok, tally.errors, tally.unanswered), (0, 0, 0));
    }
}
