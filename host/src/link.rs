//! The line to one running copy of a plugin, which hides whether it is in a worker.

use std::pin::Pin;
use std::sync::Arc;

use toolbay_plugin_api::ToolSpec;

use crate::library::{Plugin, Request};

/// A link, and the future that drives it until the plugin is gone. What the plugin says goes to
/// the sink that it was launched with, beginning with `MANIFEST` or `FAILED` for call 0.
pub(crate) type Launched = (Arc<dyn Link>, Pin<Box<dyn Future<Output = Exit> + Send>>);

/// No method waits, but for an `inline` call in-process.
pub(crate) trait Link: Send + Sync {
    /// Passes on what the manifest says, before the first call.
    fn configure(&self, max_calls: Option<usize>, can_unload: bool);

    /// Returns false if the plugin is gone, and so has not seen the call.
    fn call(&self, id: u64, tool: &ToolSpec, request: &Request) -> bool;

    fn cancel(&self, id: u64);

    /// The plugin itself, if it is in this process. It then stays mapped for good, because the
    /// caller's thread may come to hold its thread-locals.
    fn borrow_plugin(&self) -> Option<Arc<Plugin>> {
        None
    }

    /// Asks the plugin to cancel its calls and stop.
    fn stop(&self);

    /// Ends a worker at once. In-process, gives up waiting for the plugin.
    fn kill(&self);

    /// The worker's process, if there is one.
    fn pid(&self) -> Option<u32>;
}

/// How a plugin ended.
#[derive(Clone, Default)]
pub(crate) struct Exit {
    /// As a predicate: "crashed with SIGSEGV".
    pub(crate) how: String,
    /// Whether it ended with success, as it does when it is told to.
    pub(crate) is_clean: bool,
    /// The last lines that it printed.
    pub(crate) last_words: String,
}
