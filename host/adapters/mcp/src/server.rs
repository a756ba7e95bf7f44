//! The server that a program sets up, runs and stops.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;
use toolbay_host::{Plugins, Toolbox};

use crate::service::{Ending, Service};
use crate::{Listener, http, meta, stdio};

/// A client that starts a server soon kills one that does not exit.
const STDIO_GRACE: Duration = Duration::from_millis(500);
/// With a plugin's `stop`, within the 30 s that Kubernetes allows.
const HTTP_GRACE: Duration = Duration::from_secs(20);

/// An MCP server. Dropping the future of [`serve_stdio`](Self::serve_stdio) or
/// [`serve_http`](Self::serve_http) cancels its calls; [`stop`](Self::stop) lets them finish.
///
/// It never shuts the plugins down: call [`Plugins::shutdown`] afterwards.
pub struct Server {
    toolbox: Toolbox,
    plugins: Plugins,
    meta_tools: bool,
    max_calls: usize,
    grace: Option<Duration>,
    ending: Ending,
}

impl Server {
    /// A server of the tools in `toolbox`, which should have `plugins` as a source. Their changes
    /// are what clients hear of.
    pub fn new(toolbox: Toolbox, plugins: Plugins) -> Self {
        let ending = Ending::default();
        Self { toolbox, plugins, meta_tools: false, max_calls: 1024, grace: None, ending }
    }

    /// Adds `toolbay_search`, `toolbay_call` and `toolbay_status`, through which a client that
    /// never asks for the list again still reaches new tools.
    #[must_use]
    pub fn meta_tools(self, meta_tools: bool) -> Self {
        Self { meta_tools, ..self }
    }

    /// Limits the calls that are open at once, running or waiting; more are refused. The default
    /// is 1,024.
    #[must_use]
    pub fn max_calls(self, calls: usize) -> Self {
        Self { max_calls: calls.min(Semaphore::MAX_PERMITS), ..self }
    }

    /// Sets how long open calls may take after [`stop`](Self::stop), or once stdin has closed. The
    /// default is 500 ms on stdio and 20 s on HTTP.
    #[must_use]
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace: Some(grace), ..self }
    }

    /// Serves one client, until it closes its end or the server is stopped. `stdio` is what
    /// [`claim_stdio`](toolbay_host::claim_stdio) returns. A current-thread runtime is fastest.
    pub async fn serve_stdio(&self, stdio: (File, File)) -> io::Result<()> {
        let (service, _housekeeping) = self.start(STDIO_GRACE);
        // A task is cheaper to wake than the future that a runtime blocks on.
        AbortOnDropHandle::new(tokio::spawn(stdio::serve(service, stdio))).await?
    }

    /// Serves `/mcp`, `/healthz`, `/readyz` and `/status`, until the server is stopped.
    pub async fn serve_http(&self, listener: Listener) -> io::Result<()> {
        let (service, _housekeeping) = self.start(HTTP_GRACE);
        http::serve(service, listener).await
    }

    /// Stops serving, for good. Subscriptions return at once, and other calls get the
    /// [`grace`](Self::grace) period.
    pub fn stop(&self) {
        self.ending.closing.cancel();
    }

    /// As [`stop`](Self::stop), but open calls are cancelled now, and answered with an error.
    pub fn stop_now(&self) {
        self.stop();
        self.ending.overdue.cancel();
    }

    fn start(&self, default_grace: Duration) -> (Arc<Service>, AbortOnDropHandle<()>) {
        let mut toolbox = self.toolbox.clone();
        if self.meta_tools {
            toolbox = toolbox.tools(meta::tools(&self.toolbox, &self.plugins));
        }
        let ending = self.ending.child();
        let service =
            Service::new(toolbox, self.plugins.clone(), self.meta_tools, self.max_calls, ending);
        let service = Arc::new(service);
        let housekeeping = service.clone().keep_house(self.grace.unwrap_or(default_grace));
        (service, AbortOnDropHandle::new(tokio::spawn(housekeeping)))
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("meta_tools", &self.meta_tools).finish_non_exhaustive()
    }
}
