//! `dev --serve`: the builds over MCP, with a tool through which an agent learns how they went.

use std::process::ExitCode;
use std::time::Duration;

use toolbay_host::{Plugins, ToolSet, ToolSource, Toolbox};
use toolbay_mcp::Server;
use toolbay_plugin_api::{Output, State, async_trait, json, tool, tools};

use super::workshop::{Verdict, Workshop};
use crate::serve::until_stopped;
use crate::session::Session;

/// Many clients give up on a request after a minute, and a list may wait twice.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

struct Bench {
    workshop: Workshop,
    /// Without the status tool.
    toolbox: Toolbox,
}

/// The plugins, once what has been saved is built, so that even a client's first list has them.
struct Newest(Workshop, Plugins);

#[async_trait]
impl ToolSource for Newest {
    async fn tools(&self) -> ToolSet {
        let _ = tokio::time::timeout(LONGEST_WAIT, self.0.settle()).await;
        self.1.tools().await
    }
}

pub async fn run(
    session: Session,
    plugins: &Plugins,
    workshop: Workshop,
    meta_tools: bool,
) -> anyhow::Result<ExitCode> {
    let Session { stdin, stdout, mut signals, .. } = session;
    let toolbox = Toolbox::new().source(plugins.clone());
    let bench = State::new(Bench { workshop: workshop.clone(), toolbox });
    let toolbox = Toolbox::new().source(Newest(workshop, plugins.clone()));
    let server = Server::new(toolbox.tools(tools![bench => toolbay_build_status]), plugins.clone());
    let server = server.meta_tools(meta_tools);
    until_stopped(&server, server.serve_stdio((stdin, stdout)), &mut signals).await
}

/// Waits until every saved change to the plugin's sources has been built and loaded. Returns the
/// compiler's errors and warnings, the reasons for any rejection, and the tools now on offer. Call
/// it after each edit: while a build is broken, the last good one answers.
#[tool(passive, read_only, label = "Build status")]
async fn toolbay_build_status(bench: State<Bench>) -> Output {
    let projects = bench.workshop.settle().await;
    let run = bench.toolbox.begin().await;
    let tools: Vec<_> = run.tools().map(|offer| offer.name()).collect();
    let is_good = projects.iter().all(Verdict::is_good);
    let mut output = Output::default()
        .with_structured(json!({ "ok": is_good, "projects": projects, "tools": tools }));
    output.is_error = !is_good;
    output
}
