//! One request's use of files and of the network.

use std::sync::{Arc, Weak};
use std::task::Context;

use berth_policy::Witness;
use berth_policy::network::{Range, Rule};
use parking_lot::Mutex;

use crate::account::{Account, Report};
use crate::files::{self, Assets, Descriptor};
use crate::net::{Broker, History};
use crate::tasks::Tasks;
use crate::{Share, System};

/// What one version of a function may reach.
pub struct Rights {
    /// Its tenant's.
    pub share: Arc<Share>,
    /// Its `allow_outbound`.
    pub rules: Vec<Rule>,
    /// Its tenant's `allow_private`.
    pub private: Vec<Range>,
    /// The quota of each request's scratch folder. With 0 there is none.
    pub scratch_bytes: u64,
}

impl Rights {
    /// Rights to nothing.
    pub fn none() -> Self {
        Self { share: Share::new(0), rules: Vec::new(), private: Vec::new(), scratch_bytes: 0 }
    }
}

/// A folder that a guest is given, under this name.
pub type Preopen = (&'static str, Descriptor);

/// It must be [closed](Self::close), since what is under way holds the request's waker.
pub struct Session {
    pub(crate) account: Arc<Account>,
    pub(crate) history: Arc<Mutex<History>>,
    preopens: Mutex<Vec<Preopen>>,
    assets: Option<Weak<Assets>>,
    tasks: Tasks,
}

impl Session {
    /// It asks nothing of the kernel yet. `witness` is told of every effect.
    pub fn new(
        system: Arc<System>,
        rights: Arc<Rights>,
        assets: Option<Arc<Assets>>,
        witness: Option<Arc<Witness>>,
    ) -> Arc<Self> {
        Self::of(Account::new(system, rights, witness), assets)
    }

    /// For a process that can itself neither look a name up nor connect.
    pub fn brokered(
        system: Arc<System>,
        rights: Arc<Rights>,
        assets: Option<Arc<Assets>>,
        broker: Arc<dyn Broker>,
    ) -> Arc<Self> {
        let mut account = Account::new(system, rights, None);
        account.broker = Some(broker);
        Self::of(account, assets)
    }

    fn of(account: Account, assets: Option<Arc<Assets>>) -> Arc<Self> {
        let (tasks, account) =
            (Tasks::new(account.system.settings.slice_is_over), Arc::new(account));
        Arc::new(Self {
            assets: assets.as_ref().map(Arc::downgrade),
            preopens: Mutex::new(files::preopens(&account, assets)),
            account,
            history: Arc::default(),
            tasks,
        })
    }

    /// The system that it is of.
    pub fn system(&self) -> &Arc<System> {
        &self.account.system
    }

    /// What it may reach.
    pub fn rights(&self) -> &Arc<Rights> {
        &self.account.rights
    }

    /// Its function's assets, until it is closed.
    pub fn assets(&self) -> Option<Arc<Assets>> {
        self.assets.as_ref()?.upgrade()
    }

    /// `/assets` and `/tmp`, if it has them.
    pub fn preopens(&self) -> Vec<Preopen> {
        self.preopens.lock().clone()
    }

    /// Who must be told of accesses to the guest's memory.
    pub fn witness(&self) -> Option<&Witness> {
        self.account.witness.as_deref()
    }

    /// Has `task` run within the guest's own slices, by [`Self::drive`].
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(task);
    }

    /// Moves the request's connections on. Call it after each poll of the guest.
    pub fn drive(&self, context: &mut Context<'_>) {
        self.tasks.drive(context);
    }

    /// Takes what has come up since the last call.
    pub fn report(&self) -> Report {
        self.account.report()
    }

    /// Cuts off what is under way. The scratch folder goes with the guest's last descriptor.
    pub fn close(&self) {
        self.tasks.close();
        self.preopens.lock().clear();
    }
}
