//! Three fixed tools, through which a client that keeps its first list reaches the current one.
//!
//! Invariant: a call through `toolbay_call` is a call of its target, under the same policy.

use std::cmp::Reverse;
use std::sync::Arc;

use serde_json::{Map, Value, json};
use toolbay_host::{Offer, Plugins, Run, Toolbox};
use toolbay_plugin_api::{State, Tool, ToolError, tool, tools};

use crate::convert;

const CALL: &str = "toolbay_call";
const USUAL_LIMIT: usize = 20;

struct Host {
    /// Without the meta-tools.
    toolbox: Toolbox,
    plugins: Plugins,
}

pub(crate) fn tools(toolbox: &Toolbox, plugins: &Plugins) -> Vec<Arc<dyn Tool>> {
    let host = State::new(Host { toolbox: toolbox.clone(), plugins: plugins.clone() });
    tools![host => toolbay_search, toolbay_call, toolbay_status]
}

/// Turns a sound call of `toolbay_call` into one of its target, so that progress, events and
/// timeouts are the target's own. Any other is left for `toolbay_call` to refuse.
pub(crate) fn redirect(run: &Run, tool: &mut String, args: &mut Value) {
    if tool != CALL || run.tool(CALL).is_none_or(|call| call.check_args(args).is_err()) {
        return;
    }
    if let Some(target) =
        args["name"].as_str().filter(|&name| name != CALL && run.tool(name).is_some())
    {
        *tool = target.to_owned();
        *args = args["arguments"].take();
    }
}

/// Finds the tools that are on offer now, with their descriptions and schemas. Tools come and go
/// while this server runs, so it may find some that your list lacks; use those through toolbay_call.
#[tool(read_only, label = "Search tools")]
async fn toolbay_search(
    /// Words to look for in names, descriptions and tags. Leave it out to see every tool.
    query: Option<String>,
    /// The most tools to describe, best match first. The default is 20.
    limit: Option<usize>,
    host: State<Host>,
) -> Value {
    const MOST_WORDS: usize = 32;
    let query = query.unwrap_or_default().to_lowercase();
    let words: Vec<_> = query.split_whitespace().take(MOST_WORDS).collect();
    let run = host.toolbox.begin().await;
    let scored = run.tools().map(|offer| (score(offer, &words), offer));
    let mut found: Vec<_> = scored.filter(|(score, _)| *score > 0 || words.is_empty()).collect();
    found.sort_by_key(|(score, _)| Reverse(*score));
    let best = found.iter().take(limit.unwrap_or(USUAL_LIMIT));
    let tools: Vec<_> = best.map(|(_, offer)| convert::tool(offer)).collect();
    json!({ "matches": found.len(), "tools": tools })
}

fn score(offer: &Offer, words: &[&str]) -> usize {
    let spec = offer.spec();
    let name = spec.name.to_lowercase();
    let about = [&spec.description].into_iter().chain(&spec.label).chain(&spec.metadata.category);
    let about = about.chain(&spec.metadata.tags).map(String::as_str).chain(offer.plugin());
    let about = about.collect::<Vec<_>>().join(" ").to_lowercase();
    let worth = |word: &&str| {
        8 * usize::from(name == *word)
            + 3 * usize::from(name.contains(word))
            + usize::from(about.contains(word))
    };
    words.iter().map(worth).sum()
}

/// Calls a tool by name, even one that your list lacks. toolbay_search gives names and schemas.
#[tool(dangerous, inline, label = "Call a tool by name")]
fn toolbay_call(
    /// The name of the tool.
    name: String,
    /// Its arguments, as its schema describes them.
    arguments: Option<Map<String, Value>>,
) -> Result<(), ToolError> {
    drop(arguments);
    Err(ToolError::invalid_args(format_args!(
        "there is no tool {name:.80} to call; toolbay_search finds the tools, and toolbay_status tells why a plugin is missing"
    )))
}

/// Reads the plugins folder now, and tells what became of each file: the tools that it gives, or
/// the reason why it was rejected. Use it after adding or rebuilding a plugin.
#[tool(read_only, label = "Plugin status")]
async fn toolbay_status(host: State<Host>) -> Result<Value, ToolError> {
    host.plugins.rescan().await;
    Ok(json!({ "files": serde_json::to_value(host.plugins.status())? }))
}
