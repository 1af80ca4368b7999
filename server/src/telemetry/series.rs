//! Which functions have counters of their own. Their number is capped, and the rest share one set.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

use crate::name::Name;

/// The labels of all the functions beyond the cap together. No name can have an underscore.
const OTHER: &str = "_other";

/// Where a series is among each worker's counters. The serial tells it from an earlier one there.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Place {
    pub index: usize,
    pub serial: u64,
}

/// Whether a function's requests can be told from the others'.
pub(super) enum Standing {
    /// It has had none.
    Unused,
    Counted(Place),
    Shared,
}

/// One tenant's series. The serial tells it from a deleted tenant of the same name.
#[derive(Clone)]
pub struct TenantSeries {
    pub(super) serial: u64,
    pub(super) name: Name,
}

impl TenantSeries {
    pub fn new(name: &Name) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { serial: NEXT.fetch_add(1, Relaxed), name: name.clone() }
    }
}

/// One function's series, which gets its place at the first request.
pub struct Series {
    pub(super) tenant: TenantSeries,
    function: Name,
    place: OnceLock<Place>,
    retired: AtomicBool,
}

impl Series {
    pub fn new(tenant: &TenantSeries, function: &Name) -> Self {
        Self {
            tenant: tenant.clone(),
            function: function.clone(),
            place: OnceLock::new(),
            retired: false.into(),
        }
    }

    /// Hides the series of a deleted function at once, since its names may be used again. Its place
    /// is free when its last request has ended.
    pub fn retire(&self) {
        self.retired.store(true, Relaxed);
    }
}

pub(super) struct Index {
    cap: usize,
    /// By index, with the serial. The index after the cap is the shared one.
    places: Mutex<Vec<(u64, Weak<Series>)>>,
    overflowed: AtomicBool,
}

impl Index {
    pub fn new(cap: usize) -> Self {
        Self { cap, places: Mutex::default(), overflowed: false.into() }
    }

    pub fn place(&self, series: &Arc<Series>) -> Place {
        *series.place.get_or_init(|| {
            let mut places = self.places.lock();
            // A place keeps its histograms on every worker, so a deleted function's comes first.
            let mut free = places.iter().position(|(_, holder)| holder.strong_count() == 0);
            if free.is_none() && places.len() < self.cap {
                free = Some(places.len());
                places.push((0, Weak::new()));
            }
            let Some(index) = free else {
                self.overflowed.store(true, Relaxed);
                return Place { index: self.cap, serial: 0 };
            };
            places[index] = (places[index].0 + 1, Arc::downgrade(series));
            Place { index, serial: places[index].0 }
        })
    }

    pub fn standing(&self, series: &Series) -> Standing {
        match series.place.get() {
            None => Standing::Unused,
            Some(place) if place.index == self.cap => Standing::Shared,
            Some(place) => Standing::Counted(*place),
        }
    }

    /// The places and labels of one tenant's functions, or of all.
    pub fn list(&self, tenant: Option<&Name>) -> Vec<(Place, [String; 2])> {
        let places = self.places.lock().clone();
        let shown = |(index, (serial, series)): (usize, (u64, Weak<Series>))| {
            let series = series.upgrade().filter(|series| !series.retired.load(Relaxed))?;
            let labels = [&series.tenant.name, &series.function].map(Name::to_string);
            tenant
                .is_none_or(|tenant| *tenant == series.tenant.name)
                .then_some((Place { index, serial }, labels))
        };
        let other = (Place { index: self.cap, serial: 0 }, [OTHER; 2].map(str::to_owned));
        let other = (tenant.is_none() && self.overflowed.load(Relaxed)).then_some(other);
        places.into_iter().enumerate().filter_map(shown).chain(other).collect()
    }
}
