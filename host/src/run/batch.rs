//! Runs the calls of one model turn: together, one by one, or in groups.
//!
//! Invariant: outcomes keep the order of the calls, and every call gets one.

use futures_util::future::join_all;
use toolbay_plugin_api::{ErrorKind, ToolError};

use super::{Call, Outcome, Run, execute};

/// How a batch of calls is run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// All at once.
    #[default]
    Parallel,
    /// One after another.
    Sequential,
    /// In groups of this size, each group at once. A size of 0 counts as 1.
    Batched(usize),
}

impl Run {
    /// Runs a batch of calls, and returns their outcomes in the same order.
    pub async fn call_all(&self, calls: Vec<Call>, strategy: Strategy) -> Vec<Outcome> {
        self.call_all_steered(calls, strategy, || async { false }).await
    }

    /// As [`call_all`](Self::call_all), but asks `interrupt` between one unit of the strategy and
    /// the next. Once it answers true, each remaining call fails as [`ErrorKind::Skipped`].
    pub async fn call_all_steered<Answer: Future<Output = bool>>(
        &self,
        calls: Vec<Call>,
        strategy: Strategy,
        mut interrupt: impl FnMut() -> Answer,
    ) -> Vec<Outcome> {
        let unit = match strategy {
            Strategy::Parallel => calls.len(),
            Strategy::Sequential => 1,
            Strategy::Batched(size) => size.max(1),
        };
        let mut outcomes = Vec::with_capacity(calls.len());
        let mut calls = calls.into_iter();
        while calls.len() > 0 && (outcomes.is_empty() || !interrupt().await) {
            let running: Vec<_> = calls.by_ref().take(unit).map(|call| self.call(call)).collect();
            outcomes.extend(join_all(running).await);
        }
        let skipped =
            ToolError::new(ErrorKind::Skipped, "Tool call skipped: the batch was interrupted");
        outcomes.extend(calls.map(|call| execute::refuse(call, skipped.clone())));
        outcomes
    }
}
