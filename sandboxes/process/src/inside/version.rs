//! One version of a function, as the process holds it.
#![allow(unsafe_code)]

use std::sync::Arc;

use anyhow::{Context, Result};
use berth_pool::Owner;
use berth_sandbox::{Environment, Prepared, Program};
use berth_system::Rights;
use berth_system::files::Assets;

use super::Home;
use crate::wire::Install;

pub(super) struct Version {
    pub owner: Owner,
    pub program: Arc<dyn Program>,
    pub environment: Environment,
    pub rights: Arc<Rights>,
    pub assets: Option<Arc<Assets>>,
}

impl Version {
    /// `code` is the frame that followed `install` on the control socket.
    pub fn new(home: &Home, install: Install, code: Option<Vec<u8>>) -> Result<Arc<Self>> {
        let Install { code_of, environment, rules, private, scratch_bytes, assets, .. } = install;
        let program = match code {
            // SAFETY: only the server writes to the control socket, and it sends the bytes of a `Prepared`.
            Some(code) => home.backend.load(&unsafe { Prepared::trust(code) }, usize::MAX)?,
            None => {
                let sibling = code_of.and_then(|number| home.versions.lock().get(&number).cloned());
                sibling.context("its code could not be loaded")?.program.clone()
            }
        };
        let rules = rules
            .iter()
            .map(|rule| rule.parse().map_err(anyhow::Error::msg))
            .collect::<Result<_>>()?;
        let rights = Arc::new(Rights { share: home.share.clone(), rules, private, scratch_bytes });
        let assets =
            assets.map(Assets::of_another).transpose().context("cannot open its assets")?;
        Ok(Arc::new(Self { owner: Owner::unique(), program, environment, rights, assets }))
    }
}
