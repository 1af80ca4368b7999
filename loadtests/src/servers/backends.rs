//! Asks a server which backends there are, so that no suite has to name one.

use anyhow::{Result, bail};

use super::admin::Backend;
use super::{Berth, BerthOptions};
use crate::bench::Bench;
use crate::results::Table;

/// The backends that the user chose, all of which work here, and the server's own choices.
pub struct Backends {
    chosen: Vec<String>,
    available: Vec<String>,
    usual: Vec<String>,
    default: String,
    /// A note on each that the host cannot run, unless the user chose.
    lacking: Vec<String>,
}

impl Backends {
    pub fn discover(bench: &Bench) -> Result<Self> {
        let options = BerthOptions { cores: bench.cores.all(), backend: None, settings: &[] };
        let berth = Berth::start(bench, options)?;
        let default = berth.admin.backend_of("default", "hello")?;
        let mut found = Self::check(&bench.args.backends(), &berth.admin.backends()?, default)?;
        // Building for a native one takes minutes, so it must be asked for.
        found.usual.retain(|name| !bench.is_native(name));
        Ok(found)
    }

    fn check(chosen: &[String], listed: &[Backend], default: String) -> Result<Self> {
        let working = listed.iter().filter(|backend| backend.available);
        let available: Vec<_> = working.map(|backend| backend.name.clone()).collect();
        if let Some(name) = chosen.iter().find(|name| !available.contains(name)) {
            let backend = listed.iter().find(|backend| backend.name == *name);
            let reason = backend.and_then(|backend| backend.reason.as_deref());
            bail!(
                "cannot measure the backend `{name}` ({}); choose from {}",
                reason.unwrap_or("there is none of that name"),
                available.join(", ")
            );
        }
        let note = |backend: &Backend| {
            let reason = backend.reason.as_deref().filter(|_| chosen.is_empty())?;
            Some(format!("{} is left out: {reason}.", backend.name))
        };
        let lacking = listed.iter().filter_map(note).collect();
        Ok(Self { chosen: chosen.to_vec(), usual: available.clone(), available, default, lacking })
    }

    /// Tells `table` which backends the host cannot run, and why.
    pub fn noted_in(mut self, table: &mut Table) -> Self {
        self.lacking.drain(..).for_each(|note| table.note(note));
        self
    }

    /// For suites that compare backends.
    pub fn chosen_or_all(self) -> Vec<String> {
        if self.chosen.is_empty() { self.usual } else { self.chosen }
    }

    /// The same, with the native ones.
    pub fn chosen_or_all_with_native(self) -> Vec<String> {
        if self.chosen.is_empty() { self.available } else { self.chosen }
    }

    /// For suites that measure what all backends share.
    pub fn chosen_or_default(self) -> Vec<String> {
        if self.chosen.is_empty() { vec![self.default] } else { self.chosen }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(names: &[&str]) -> Result<Backends> {
        let listed = [("a", None), ("b", None), ("c", Some("no such CPU"))];
        let listed = listed.map(|(name, reason)| Backend {
            name: name.into(),
            available: reason.is_none(),
            reason: reason.map(String::from),
        });
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        Backends::check(&names, &listed, "b".into())
    }

    #[test]
    fn the_users_choice_wins_over_the_servers() {
        assert_eq!(choose(&[]).unwrap().chosen_or_all(), ["a", "b"]);
        assert_eq!(choose(&[]).unwrap().chosen_or_default(), ["b"]);
        assert_eq!(choose(&["a"]).unwrap().chosen_or_default(), ["a"]);
    }

    #[test]
    fn an_unavailable_backend_is_refused_with_the_reason() {
        let error = choose(&["c"]).err().unwrap().to_string();
        assert!(error.contains("no such CPU") && error.ends_with("a, b"));
    }

    #[test]
    fn one_that_is_left_out_unasked_gets_a_note() {
        assert_eq!(choose(&[]).unwrap().lacking, ["c is left out: no such CPU."]);
        assert!(choose(&["a"]).unwrap().lacking.is_empty());
    }
}
