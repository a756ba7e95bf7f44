//! Where a program's tools come from, and the policy that every call passes.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use toolbay_plugin_api::__private::panic_text;
use toolbay_plugin_api::Tool;

use super::execute::Policy;
use super::merge::Merger;
use super::{Middleware, Run, ToolSet, ToolSource};

/// A program's own tools, its sources and its middleware. Keep one, and [`begin`](Self::begin) a
/// run for each prompt.
///
/// ```
/// use toolbay_plugin_api::{json, tool, tools};
/// use toolbay_host::{Call, Toolbox};
///
/// /// Shouts.
/// #[tool]
/// fn shout(text: String) -> String {
///     text.to_uppercase()
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let run = Toolbox::new().tools(tools![shout]).begin().await;
/// let outcome = run.call(Call::new("shout", json!({ "text": "hi" }))).await;
/// assert_eq!(outcome.text(), "HI");
/// # }
/// ```
#[derive(Clone, Default)]
pub struct Toolbox {
    own: ToolSet,
    sources: Vec<Arc<dyn ToolSource>>,
    policy: Arc<Policy>,
    merger: Arc<Merger>,
}

impl Toolbox {
    /// A toolbox with no tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds tools of the program's own, which win every collision. One with a bad name or schema
    /// is dropped, with a warning.
    pub fn tools(self, tools: impl IntoIterator<Item = Arc<dyn Tool>>) -> Self {
        let added: ToolSet = tools.into_iter().collect();
        Self { own: self.own.iter().chain(added.iter()).cloned().collect(), ..self }
    }

    /// Adds a source. An earlier source wins a collision with a later one.
    pub fn source(mut self, source: impl ToolSource + 'static) -> Self {
        self.sources.push(Arc::new(source));
        self
    }

    /// Adds middleware to the end of the chain.
    pub fn middleware(mut self, middleware: impl Middleware + 'static) -> Self {
        Arc::make_mut(&mut self.policy).middleware.push(Arc::new(middleware));
        self
    }

    /// Limits each call of a tool that is not from a plugin; the default is 5 minutes. Plugins
    /// have a `timeout` in their settings.
    pub fn timeout(mut self, limit: Duration) -> Self {
        Arc::make_mut(&mut self.policy).timeout = limit;
        self
    }

    /// Asks each source for its tools, once, and begins a run with them. A source that panics
    /// contributes nothing. There is no timeout, but the future may be dropped at any point.
    pub async fn begin(&self) -> Run {
        let sourced = join_all(self.sources.iter().enumerate().map(ask)).await;
        let sets = std::iter::once(self.own.clone()).chain(sourced).collect();
        Run { tools: Arc::new(self.merger.merge(sets)), policy: self.policy.clone(), scene: None }
    }
}

async fn ask((index, source): (usize, &Arc<dyn ToolSource>)) -> ToolSet {
    // Inside the async block, so that a panic while the future is built is caught too.
    let tools = AssertUnwindSafe(async { source.tools().await }).catch_unwind().await;
    tools.unwrap_or_else(|panic| {
        let (number, said) = (index + 1, panic_text(panic));
        tracing::warn!("tool source {number} panicked, and gives this run no tools: {said}");
        ToolSet::default()
    })
}
