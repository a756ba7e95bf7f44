//! Tools that wait: a subscription to file changes, and a passive sleep.

mod hints;
mod snapshot;
#[cfg(test)]
mod tests;
mod watch;

use std::io;
use std::path::Path;
use std::time::Duration;

use allowed_paths::AllowedPaths;
use toolbay_plugin_api::{
    Context, Output, Plugin, Setup, State, ToolError, export, json, tokio, tool, tools,
};

use watch::Watch;

/// Reports each file that is created, modified or removed, until cancelled or for `count` events.
#[tool(
    label = "Watch a path",
    subscription,
    read_only,
    requires_filesystem,
    category = "files",
    display = r#"`Watch ${args.path}`"#,
    examples = [json!({ "path": ".", "count": 1 })],
)]
async fn watch_path(
    /// A file, which need not exist yet, or a folder, with all that is below it.
    path: &Path,
    /// End after this many events.
    #[schemars(range(min = 1))]
    count: Option<u64>,
    allowed: State<AllowedPaths>,
    context: Context,
) -> Result<Output, ToolError> {
    let failed = |cause: io::Error| format!("cannot watch {}: {cause}", path.display());
    let watch = Watch::begin(allowed.locate(path).map_err(failed)?).await.map_err(failed)?;

    let note = if watch.exists() { "" } else { ", which does not exist yet" };
    let events = context.subscribe(format!("Watching {}{note}", path.display()));
    let mut number = 0;
    loop {
        for change in watch.next_changes().await.map_err(failed)? {
            number += 1;
            if Some(number) == count {
                return Ok(change);
            }
            events.send(change)?;
        }
    }
}

/// Waits for some time, and does nothing else.
#[tool(
    label = "Sleep",
    passive,
    read_only,
    category = "time",
    display = r#"`Sleep for ${args.seconds} s`"#,
    examples = [json!({ "seconds": 0.01 })],
)]
async fn sleep(
    /// How long to wait. It may be a fraction.
    #[schemars(range(min = 0))]
    seconds: f64,
) -> Result<String, ToolError> {
    let time = Duration::try_from_secs_f64(seconds)
        .map_err(|_| ToolError::invalid_args("seconds is negative or too large"))?;
    tokio::time::sleep(time).await;
    Ok(format!("Slept for {seconds} s"))
}

fn start(setup: &Setup) -> Result<Plugin, ToolError> {
    let allowed = State::new(AllowedPaths::from_settings(setup)?);
    Ok(Plugin::new(tools![allowed => watch_path, sleep])
        .description("Waits for files to change, and for time to pass."))
}

export!(start = start);
