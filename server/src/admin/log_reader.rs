//! Reads on in a function's log. In a cluster that is all the nodes' logs, merged by time.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Admin;
use super::peers::Question;
use crate::cluster::Node;
use crate::registry::{FunctionState, Tenant};
use crate::telemetry::{Excerpt, LogEntry, RequestId};

/// The most entries that are gathered from the nodes at once.
const MAX_MERGED: usize = 5000;

#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct LogLine {
    #[serde(flatten)]
    pub entry: LogEntry,
    /// Where it was logged. Only in a cluster, where an id is a time in microseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<String>,
}

pub(super) struct LogReader {
    pub admin: Arc<Admin>,
    pub function: Arc<FunctionState>,
    tenant_id: String,
    request: Option<RequestId>,
    after: u64,
    /// How far each node has been read, by its id. Their clocks differ, so one place would lose entries.
    places: HashMap<String, u64>,
}

impl LogReader {
    pub fn new(
        admin: Arc<Admin>,
        tenant: &Tenant,
        function: Arc<FunctionState>,
        request: Option<RequestId>,
        after: u64,
    ) -> Self {
        Self {
            admin,
            function,
            tenant_id: tenant.record.id.clone(),
            request,
            after,
            places: HashMap::new(),
        }
    }

    pub fn is_merged(&self) -> bool {
        self.admin.registry.cluster().is_some()
    }

    /// Goes to where only the newest `count` are left.
    pub async fn leave(&mut self, count: u64) {
        if !self.is_merged() {
            self.after = self.function.log.newest().saturating_sub(count);
        } else if let Some(count) = usize::try_from(count).ok().filter(|&count| count < MAX_MERGED)
        {
            let newest = self.gather(|_| Excerpt::Newest(count + 1), None).await;
            self.after = newest.iter().rev().nth(count).map_or(0, |(_, entry)| entry.id);
        }
    }

    /// Up to `count` of the next entries, oldest first.
    pub async fn read(&mut self, count: usize) -> Vec<LogLine> {
        if !self.is_merged() {
            let entries = self.function.log.read(self.after, count, self.request);
            self.after = entries.last().map_or(self.after, |last| last.id);
            return entries.into_iter().map(|entry| LogLine { entry, node: None }).collect();
        }
        let place = |node: &Node| self.places.get(&node.id).copied().unwrap_or(self.after);
        let entries = self
            .gather(|node| Excerpt::After(place(node), count.min(MAX_MERGED)), self.request)
            .await;
        self.places.extend(entries.iter().map(|(node, entry)| (node.id.clone(), entry.id)));
        entries
            .into_iter()
            .map(|(node, entry)| LogLine { entry, node: Some(node.name.clone()) })
            .collect()
    }

    async fn gather(
        &self,
        excerpt: impl Fn(&Node) -> Excerpt,
        request: Option<RequestId>,
    ) -> Vec<(Arc<Node>, LogEntry)> {
        let question = |node: &Node| Question::Log {
            tenant: (self.function.tenant.clone(), self.tenant_id.clone()),
            function: self.function.name.clone(),
            excerpt: excerpt(node),
            request,
        };
        let (mut answers, mut all) =
            (self.admin.ask_all::<Vec<LogEntry>>(question).await, Vec::new());
        while let Some((node, entries)) = answers.next().await {
            let node = Arc::new(node);
            all.extend(entries.into_iter().flatten().map(|entry| (node.clone(), entry)));
            all.sort_by_key(|(_, entry)| entry.id);
            match excerpt(&node) {
                Excerpt::After(_, count) => all.truncate(count),
                Excerpt::Newest(count) => drop(all.drain(..all.len().saturating_sub(count))),
            }
        }
        all
    }
}
