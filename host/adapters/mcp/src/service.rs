//! What every client of one server shares, and the path of a call, whatever carried it.
//!
//! Invariant: each request is a run of its own, and an open call holds only its own tool.

use std::sync::Arc;
use std::time::Duration;

use rmcp::ErrorData;
use rmcp::model::CallToolResult;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use toolbay_host::{Call, Plugins, Toolbox};
use toolbay_plugin_api::Output;

use crate::catalog::Catalog;
use crate::progress::Reporter;
use crate::{convert, meta, subscription};

/// What a request may hold beyond its arguments.
const ENVELOPE_BYTES: usize = 64 << 10;
/// How long the last answers may take to reach a client.
const FAREWELL: Duration = Duration::from_millis(500);

pub(crate) struct Service {
    pub(crate) plugins: Plugins,
    pub(crate) catalog: Catalog,
    pub(crate) ending: Ending,
    pub(crate) max_calls: usize,
    toolbox: Toolbox,
    has_meta_tools: bool,
    free_calls: Semaphore,
}

/// The two steps in which a server stops.
#[derive(Default)]
pub(crate) struct Ending {
    /// Streams with no end of their own end now.
    pub(crate) closing: CancellationToken,
    /// The grace period is over, so open calls are cancelled.
    pub(crate) overdue: CancellationToken,
}

impl Ending {
    pub(crate) fn child(&self) -> Self {
        Self { closing: self.closing.child_token(), overdue: self.overdue.child_token() }
    }

    /// Waits until a client that does not read its answers has held up the exit long enough.
    pub(crate) async fn out_of_patience(&self) {
        self.overdue.cancelled().await;
        tokio::time::sleep(FAREWELL).await;
    }
}

impl Service {
    pub(crate) fn new(
        toolbox: Toolbox,
        plugins: Plugins,
        has_meta_tools: bool,
        max_calls: usize,
        ending: Ending,
    ) -> Self {
        let (catalog, free_calls) = (Catalog::new(toolbox.clone()), Semaphore::new(max_calls));
        Self { plugins, catalog, ending, max_calls, toolbox, has_meta_tools, free_calls }
    }

    /// Follows the plugins, and keeps the grace period. Dropping it ends all that is left.
    pub(crate) fn keep_house(self: Arc<Self>, grace: Duration) -> impl Future<Output = ()> {
        let Ending { closing, overdue } = &self.ending;
        let guards = [closing, overdue].map(|token| token.clone().drop_guard());
        async move {
            let _guards = guards;
            let follow = async {
                let mut changes = self.plugins.changes();
                self.catalog.current().await;
                while changes.next().await {
                    self.catalog.current().await;
                }
            };
            self.ending.closing.run_until_cancelled(follow).await;
            self.ending.closing.cancelled().await;
            tokio::time::sleep(grace).await;
        }
    }

    /// The bytes of the longest request that is worth reading.
    pub(crate) fn max_request(&self) -> usize {
        self.plugins.settings().largest_message() + ENVELOPE_BYTES
    }

    /// Answers `tools/call`. Dropping the future cancels the call.
    pub(crate) async fn call(
        &self,
        tool: String,
        args: Value,
        reporter: Option<Reporter>,
    ) -> Result<CallToolResult, ErrorData> {
        let Ok(_place) = self.free_calls.try_acquire() else {
            return Ok(convert::result(Output::error(format!(
                "The call did not run: the server is at its limit of {} open calls (--max-calls); try again when one has ended",
                self.max_calls
            ))));
        };
        tokio::select! {
            biased;
            result = self.run(tool, args, reporter) => result,
            () = self.ending.overdue.cancelled() => {
                Ok(convert::result(Output::error("Cancelled: the server is shutting down")))
            }
        }
    }

    async fn run(
        &self,
        mut tool: String,
        mut args: Value,
        reporter: Option<Reporter>,
    ) -> Result<CallToolResult, ErrorData> {
        let run = self.toolbox.begin().await;
        if self.has_meta_tools {
            meta::redirect(&run, &mut tool, &mut args);
        }
        let offer = run.tool(&tool);
        let is_known = offer.is_some();
        let has_output_schema = offer.and_then(convert::output_schema).is_some();
        let mut call = Call::new(tool, args);
        if let Some(reporter) = reporter.clone() {
            call = call.observe(move |event| reporter.observe(event.kind));
        }
        let call = run.call(call);
        drop(run);

        let outcome = call.await;
        if !is_known {
            return Err(ErrorData::invalid_params(outcome.text(), None));
        }
        let mut output = outcome.output;
        if let Some(events) = outcome.subscription {
            let (room, closing) = (self.plugins.settings().largest_message(), &self.ending.closing);
            // Boxed, to keep the future of every other call small.
            output = Box::pin(subscription::collect(output, events, reporter, room, closing)).await;
        }
        if has_output_schema {
            convert::hold_to_output_schema(&mut output);
        }
        Ok(convert::result(output))
    }
}
