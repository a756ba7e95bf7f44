//! The tool list in MCP's form, and the news that it has changed.
//!
//! Invariant: clients hear of a change only when the list that they would get differs. New code
//! behind the same definitions is no change.
//!
//! Invariant: it holds definitions, never tools, so it keeps no plugin loaded.

use std::collections::HashSet;
use std::sync::Arc;

use rmcp::model::Tool;
use tokio::sync::{Mutex, watch};
use toolbay_host::Toolbox;

use crate::convert;

/// Clients put the server's name before a tool's, and providers take 64 characters in all.
const LONGEST_SAFE_NAME: usize = 45;
/// OpenAI's limit.
const MOST_SAFE_TOOLS: usize = 128;

pub(crate) type List = Arc<[Tool]>;

pub(crate) struct Catalog {
    toolbox: Toolbox,
    /// That of the run behind `list`. The lock keeps an older run from replacing a newer one.
    revision: Mutex<Option<u64>>,
    list: watch::Sender<List>,
}

impl Catalog {
    pub(crate) fn new(toolbox: Toolbox) -> Self {
        Self { toolbox, revision: Mutex::default(), list: watch::Sender::default() }
    }

    /// The tools that a run would have now. It waits for the first scan.
    pub(crate) async fn current(&self) -> List {
        let mut revision = self.revision.lock().await;
        let run = self.toolbox.begin().await;
        let earlier = revision.replace(run.revision());
        if earlier != *revision {
            let fresh: List = run.tools().map(convert::tool).collect();
            let old = self.list.borrow().clone();
            if fresh != old {
                warn_of_client_limits(&old, &fresh);
                // No client can have seen a list before the first.
                self.list.send_if_modified(|list| {
                    *list = fresh;
                    earlier.is_some()
                });
            }
        }
        self.list.borrow().clone()
    }

    /// A tool as it was last listed.
    pub(crate) fn last_seen(&self, name: &str) -> Option<Tool> {
        self.list.borrow().iter().find(|tool| tool.name == name).cloned()
    }

    /// Tells of each change from now on.
    pub(crate) fn changes(&self) -> watch::Receiver<List> {
        self.list.subscribe()
    }
}

/// Warns once of each thing, when it first appears.
fn warn_of_client_limits(old: &[Tool], fresh: &[Tool]) {
    let is_long = |tool: &&Tool| tool.name.len() > LONGEST_SAFE_NAME;
    let known: HashSet<_> = old.iter().filter(is_long).map(|tool| &tool.name).collect();
    for tool in fresh.iter().filter(is_long).filter(|tool| !known.contains(&tool.name)) {
        tracing::warn!(
            "tool {} has a name of over {LONGEST_SAFE_NAME} characters, which may be too long once a client adds its prefix; shorten it",
            tool.name
        );
    }
    if old.len() <= MOST_SAFE_TOOLS && fresh.len() > MOST_SAFE_TOOLS {
        tracing::warn!(
            "{} tools are on offer, and some model providers take only {MOST_SAFE_TOOLS}; use `deny` or `enabled` to offer fewer",
            fresh.len()
        );
    }
}
