//! A tenant as it is now.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use berth_sandbox::storage::Storage;
use berth_system::Share;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Function;
use super::routes::Routes;
use crate::kv::{self, Kv};
use crate::name::Name;
use crate::registry::Error;
use crate::registry::code::Unpacked;
use crate::registry::records::{FunctionRecord, Settings, TenantRecord, TenantSettings};
use crate::registry::usage::Meter;
use crate::telemetry::TenantSeries;

/// So that no tenant takes all the admin port's connections.
const MAX_CALLS: usize = 96;
const MAX_LONG_CALLS: usize = 64;

#[derive(Clone)]
pub struct Tenant {
    pub name: Name,
    pub record: TenantRecord,
    pub functions: HashMap<Name, Arc<Function>>,
    pub routes: Routes,
    pub series: TenantSeries,
    pub(in crate::registry) account: Arc<berth_scheduler::Tenant>,
    pub(in crate::registry) meter: Arc<Meter>,
    pub(in crate::registry) share: Arc<Share>,
    pub(in crate::registry) unpacked: Arc<Unpacked>,
    pub(in crate::registry) kv: Arc<kv::Share>,
    compiles: Arc<Semaphore>,
    calls: Arc<Semaphore>,
    long_calls: Arc<Semaphore>,
}

impl Tenant {
    pub(in crate::registry) fn new(name: Name, record: TenantRecord) -> Self {
        Self {
            functions: HashMap::new(),
            routes: Routes::default(),
            series: TenantSeries::new(&name),
            account: Arc::new(berth_scheduler::Tenant::new(record.settings.quota())),
            meter: Arc::new(Meter::new(&name, &record.id)),
            share: Share::of_tenant(
                name.as_str(),
                record.settings.quotas.connections,
                Arc::default(),
            ),
            unpacked: Arc::default(),
            kv: kv::Share::new(&record.id),
            compiles: Arc::new(Semaphore::new(record.settings.quotas.compiles)),
            calls: Arc::new(Semaphore::new(MAX_CALLS)),
            long_calls: Arc::new(Semaphore::new(MAX_LONG_CALLS)),
            name,
            record,
        }
    }

    pub fn function(&self, name: &Name) -> Result<&Arc<Function>, Error> {
        self.functions.get(name).ok_or_else(|| {
            Error::NotFound(format!("{} has no function {name}; deploy it first", self.name))
        })
    }

    pub fn space(&self, kv: &Kv) -> Box<dyn Storage> {
        kv.space(self.kv.clone(), (self.record.settings.quotas.kv_mib as u64) << 20)
    }

    /// Counts any call with one of its tokens.
    pub fn call(&self) -> Result<OwnedSemaphorePermit, Error> {
        let busy =
            |_| Error::Busy(format!("{} has {MAX_CALLS} calls under way; try again", self.name));
        self.calls.clone().try_acquire_owned().map_err(busy)
    }

    /// Counts a call that may last, such as a deploy or a log that is followed.
    pub fn long_call(&self) -> Result<OwnedSemaphorePermit, Error> {
        self.long_calls.clone().try_acquire_owned().map_err(|_| {
            Error::Busy(format!(
                "{} has {MAX_LONG_CALLS} deploys and followed logs under way; try again",
                self.name
            ))
        })
    }

    /// Waits until one more of its deploys may upload and compile.
    pub async fn deploy_turn(&self) -> Result<[OwnedSemaphorePermit; 2], Error> {
        Ok([self.long_call()?, self.compile_turn().await?])
    }

    pub(in crate::registry) async fn compile_turn(&self) -> Result<OwnedSemaphorePermit, Error> {
        Ok(self.compiles.clone().acquire_owned().await.map_err(anyhow::Error::from)?)
    }

    /// An artifact or an archive counts once, however many versions have it.
    pub fn stored_bytes(&self) -> usize {
        stored_bytes(self.functions.values().map(|function| &function.record))
    }

    /// What it would store if the function `name` had this record.
    pub(in crate::registry) fn stored_bytes_with(
        &self,
        name: &Name,
        record: &FunctionRecord,
    ) -> usize {
        let others = self.functions.iter().filter(|(other, _)| *other != name);
        stored_bytes(others.map(|(_, function)| &function.record).chain([record]))
    }

    /// Whether the function `name` may serve with these settings.
    pub(in crate::registry) fn admits(
        &self,
        name: &Name,
        settings: &Settings,
    ) -> Result<(), Error> {
        self.record.settings.allows(settings).map_err(Error::Forbidden)?;
        settings.routes.iter().try_for_each(|route| match self.routes.holder(route) {
            Some(holder) if holder != name => Err(Error::Conflict(format!(
                "the function {holder} has the route {route}; remove it there first"
            ))),
            _ => Ok(()),
        })
    }

    pub(in crate::registry) fn set_settings(&mut self, settings: TenantSettings) {
        let old = std::mem::replace(&mut self.record.settings, settings);
        let TenantSettings { quotas, allow_private, clock, backends, .. } = &self.record.settings;
        let same_rights =
            (allow_private, clock, backends) == (&old.allow_private, &old.clock, &old.backends);
        let old = old.quotas;
        if quotas.connections != old.connections {
            self.share =
                Share::of_tenant(self.name.as_str(), quotas.connections, self.share.locker.clone());
        }
        if quotas.compiles != old.compiles {
            self.compiles = Arc::new(Semaphore::new(quotas.compiles));
        }
        if quotas.limits != old.limits || quotas.connections != old.connections || !same_rights {
            let renew = |(name, function): (&Name, &Arc<Function>)| {
                (name.clone(), Arc::new(function.renewed(self, function.secrets.clone())))
            };
            self.functions = self.functions.iter().map(renew).collect();
        }
    }

    /// Adds, replaces or, with `None`, removes a function, and its routes with it.
    pub(in crate::registry) fn set_function(
        &mut self,
        name: &Name,
        function: Option<Arc<Function>>,
    ) {
        let old = match &function {
            Some(function) => self.functions.insert(name.clone(), function.clone()),
            None => self.functions.remove(name),
        };
        let [old, new] = [&old, &function]
            .map(|function| function.iter().flat_map(|function| function.routes()));
        let (old, new): (Vec<_>, Vec<_>) = (old.collect(), new.collect());
        if old != new {
            old.into_iter().for_each(|route| self.routes.remove(route, name));
            new.into_iter().for_each(|route| self.routes.add(route, name));
        }
    }
}

fn stored_bytes<'a>(records: impl Iterator<Item = &'a FunctionRecord>) -> usize {
    let mut seen = HashSet::new();
    let versions = records.flat_map(|record| record.versions.values());
    versions
        .map(|kept| {
            let new = kept.files().filter(|(digest, _)| seen.insert(*digest));
            kept.settings_bytes + new.map(|(_, bytes)| bytes).sum::<usize>()
        })
        .sum()
}
