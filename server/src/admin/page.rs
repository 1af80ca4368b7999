//! Lists that can grow, a page at a time.

use axum::Json;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Problem;
use crate::input::within;

/// A page ends with the item that takes it past this.
const FULL_BYTES: usize = 1 << 20;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// The `next` of the page before.
    pub after: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    pub limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Page<T> {
    items: Vec<T>,
    /// What to pass as `after` for the next page, or null on the last.
    next: Option<String>,
}

impl Paging {
    /// One more than a page, which tells whether there is a next.
    pub fn count(&self) -> Result<usize, Problem> {
        let limit = self.limit.unwrap_or(100);
        within("limit", limit, 1..=1000).map(|()| limit + 1).map_err(Problem::bad)
    }

    /// `after`, in a list whose items are numbered from 1.
    pub fn number(&self) -> Result<u64, Problem> {
        let after = self.after.as_deref().filter(|after| !after.is_empty()).unwrap_or("0");
        let digits = after.len() < 20 && after.bytes().all(|byte| byte.is_ascii_digit());
        after.parse().ok().filter(|_| digits).ok_or_else(|| {
            Problem::bad(format!("after is {after:?}, but must be the number from `next`"))
        })
    }

    /// A page of `items`, which are in order and begin after `after`.
    pub fn page<T: Serialize>(
        &self,
        items: Vec<T>,
        cursor: impl Fn(&T) -> String,
    ) -> Result<Json<Page<T>>, Problem> {
        let (items, more) = self.fill(items.into_iter())?;
        Ok(Json(Page { next: items.last().filter(|_| more).map(cursor), items }))
    }

    /// A page of `all`, which may be in any order.
    pub fn select<'a, S: 'a, T: Serialize>(
        &self,
        all: impl Iterator<Item = (&'a str, S)>,
        view: impl Fn(S) -> T,
    ) -> Result<Json<Page<T>>, Problem> {
        let mut rest: Vec<_> = all.filter(|(key, _)| Some(*key) > self.after.as_deref()).collect();
        rest.sort_unstable_by_key(|(key, _)| *key);
        let (keys, rest): (Vec<_>, Vec<_>) = rest.into_iter().unzip();
        let (items, more) = self.fill(rest.into_iter().map(view))?;
        Ok(Json(Page { next: more.then(|| keys[items.len() - 1].to_owned()), items }))
    }

    /// The first of `all`, as many as a page has room for, and whether there are more.
    fn fill<T: Serialize>(
        &self,
        mut all: impl ExactSizeIterator<Item = T>,
    ) -> Result<(Vec<T>, bool), Problem> {
        let (most, mut items, mut bytes) = (self.count()? - 1, Vec::new(), 0);
        while items.len() < most
            && bytes < FULL_BYTES
            && let Some(item) = all.next()
        {
            bytes += serde_json::to_vec(&item).map_err(anyhow::Error::from)?.len();
            items.push(item);
        }
        Ok((items, all.len() > 0))
    }
}
