//! `wasi:clocks` for a guest with a [`Clock`] of its own. Its timers go by that too, or else asking whether
//! one has fired would tell the time.

use std::sync::Arc;
use std::time::Duration;

use berth_sandbox::Clock;
use wasmtime::StoreContextMut;
use wasmtime::component::{Accessor, Linker, Resource};
use wasmtime_wasi::clocks::WasiClocksView;
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock::Host as _;
use wasmtime_wasi::p2::{DynPollable, Pollable, subscribe};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtxBuilder};

use super::Host;

struct Face(Arc<Clock>);

impl HostWallClock for Face {
    fn resolution(&self) -> Duration {
        Clock::STEP
    }

    fn now(&self) -> Duration {
        self.0.wall()
    }
}

impl HostMonotonicClock for Face {
    fn resolution(&self) -> u64 {
        Clock::STEP.subsec_nanos().into()
    }

    fn now(&self) -> u64 {
        self.0.monotonic().as_nanos().try_into().unwrap_or(u64::MAX)
    }
}

pub(super) fn install(wasi: &mut WasiCtxBuilder, clock: &Arc<Clock>) {
    wasi.wall_clock(Face(clock.clone())).monotonic_clock(Face(clock.clone()));
}

struct Timer {
    clock: Arc<Clock>,
    due: Duration,
}

impl Timer {
    /// `None` if the guest's clocks are precise, or there is nothing to wait for.
    fn after(host: &mut Host, nanoseconds: u64) -> Option<Self> {
        let clock = host.grant.services()?.clock().filter(|_| nanoseconds > 0)?.clone();
        let due = Clock::round_up(clock.truth() + Duration::from_nanos(nanoseconds));
        Some(Self { clock, due })
    }

    /// `None` if the guest's clocks are precise, or show that the time has come.
    fn at(host: &mut Host, reading: u64) -> Option<Self> {
        let clock = host.grant.services()?.clock()?.clone();
        let due = Clock::round_up(Duration::from_nanos(reading));
        (due > clock.monotonic()).then_some(Self { clock, due })
    }

    async fn wait(&self) {
        while self.clock.monotonic() < self.due {
            // A frozen clock that is behind catches up only if the guest really waits.
            let rest = self.due.checked_sub(self.clock.truth());
            tokio::time::sleep(rest.unwrap_or(Clock::STEP)).await;
        }
    }

    fn subscribe(self, host: &mut Host) -> wasmtime::Result<Resource<DynPollable>> {
        let timer = host.grant.table().push(self)?;
        subscribe(host.grant.table(), timer)
    }
}

#[async_trait::async_trait]
impl Pollable for Timer {
    async fn ready(&mut self) {
        self.wait().await;
    }
}

type Store<'a> = StoreContextMut<'a, Host>;

pub(super) fn link_p2(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let mut clock = linker.instance("wasi:clocks/monotonic-clock@0.2.12")?;
    clock.func_wrap("subscribe-duration", |mut store: Store<'_>, (nanoseconds,)| {
        let host = store.data_mut();
        Ok((match Timer::after(host, nanoseconds) {
            Some(timer) => timer.subscribe(host)?,
            None => host.clocks().subscribe_duration(nanoseconds)?,
        },))
    })?;
    clock.func_wrap("subscribe-instant", |mut store: Store<'_>, (reading,)| {
        let host = store.data_mut();
        Ok((match Timer::at(host, reading) {
            Some(timer) => timer.subscribe(host)?,
            None => host.clocks().subscribe_instant(reading)?,
        },))
    })
}

pub(super) fn link_p3(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let mut clock = linker.instance("wasi:clocks/monotonic-clock@0.3.0")?;
    clock.func_wrap_concurrent("wait-for", |store: &Accessor<Host>, (nanoseconds,)| {
        let timer = store.with(|mut store| Timer::after(store.data_mut(), nanoseconds));
        Box::pin(wait(timer, nanoseconds))
    })?;
    clock.func_wrap_concurrent("wait-until", |store: &Accessor<Host>, (reading,): (u64,)| {
        let (timer, now) = store.with(|mut store| {
            (Timer::at(store.data_mut(), reading), store.data_mut().clocks().now())
        });
        Box::pin(async move { wait(timer, reading.saturating_sub(now?)).await })
    })
}

/// For the timer, or without one for this long.
async fn wait(timer: Option<Timer>, nanoseconds: u64) -> wasmtime::Result<()> {
    match timer {
        Some(timer) => timer.wait().await,
        None if nanoseconds > 0 => tokio::time::sleep(Duration::from_nanos(nanoseconds)).await,
        None => {}
    }
    Ok(())
}
