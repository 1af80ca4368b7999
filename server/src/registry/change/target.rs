//! The function that a change is for, and what its caller believes of it.

use std::sync::Arc;

use serde_json::Value;

use crate::name::Name;
use crate::registry::audit::Event;
use crate::registry::records::{FunctionRecord, Version};
use crate::registry::store::{Table, View, function_key, numbered};
use crate::registry::{Catalog, Error, Function, Tenant};

/// What the caller believes of the function: `If-Match` and `If-None-Match`, without their quotes.
#[derive(Clone, Default)]
pub struct Precondition {
    pub one_of: Option<Vec<String>>,
    pub none_of: Vec<String>,
}

/// The function that a change is for.
#[derive(Clone)]
pub struct Target {
    pub tenant: Name,
    pub name: Name,
    pub precondition: Precondition,
}

impl Target {
    pub(super) fn key(&self) -> String {
        function_key(&self.tenant, &self.name)
    }

    /// The tenant, and the function if it exists, provided that the precondition holds.
    pub fn find<'a>(
        &self,
        catalog: &'a Catalog,
    ) -> Result<(&'a Arc<Tenant>, Option<&'a Arc<Function>>), Error> {
        let tenant = catalog.tenant(&self.tenant)?;
        let (function, key) = (tenant.functions.get(&self.name), self.key());
        let matches = |tag: &String| {
            function.is_some_and(|function| {
                [&function.record.revision, &function.record.latest.to_string(), "*"]
                    .contains(&tag.as_str())
            })
        };
        let Precondition { one_of, none_of } = &self.precondition;
        if one_of.as_ref().is_none_or(|tags| tags.iter().any(matches))
            && !none_of.iter().any(matches)
        {
            return Ok((tenant, function));
        }
        Err(Error::Stale(match function.map(|function| &function.record) {
            Some(FunctionRecord { latest, revision, .. }) => {
                format!(
                    "{key} is now at version {latest} and revision {revision}; look at it, and try again"
                )
            }
            None => format!("{key} does not exist"),
        }))
    }

    pub(super) fn existing(
        &self,
        catalog: &Catalog,
    ) -> Result<(Arc<Tenant>, Arc<Function>), Error> {
        let tenant = catalog.tenant(&self.tenant)?;
        let function = tenant.function(&self.name)?;
        self.find(catalog).map(|_| (tenant.clone(), function.clone()))
    }

    pub(super) fn version(&self, view: &View, number: u64) -> Result<Version, Error> {
        view.get(Table::Versions, &numbered(&self.key(), number))?
            .ok_or_else(|| self.no_version(number))
    }

    pub fn no_version(&self, number: u64) -> Error {
        Error::NotFound(format!(
            "{} has no version {number}; list its versions to see which are kept",
            self.key()
        ))
    }

    pub(super) fn event(&self, action: &'static str, tenant: &Tenant, detail: Value) -> Event {
        Event { function: Some(self.name.clone()), ..Event::of_tenant(action, tenant, detail) }
    }
}
