//! One call under a MoFA context: its values, its interrupt, its event bus and its result.
//!
//! Invariant: a subscriber that does not read loses updates, and never holds up the call.

use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use mofa_kernel::agent::{AgentContext, AgentEvent, ToolResult};
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;
use toolbay_host::api::{Content, Output, ToolError};
use toolbay_host::{Call, Event, EventKind, Run};

use crate::{PROGRESS_EVENT, UPDATE_EVENT};

/// The key in a failed result's metadata that says how it failed.
pub(crate) const ERROR_KIND: &str = "error_kind";
/// MoFA's interrupt is a flag that cannot be awaited.
const INTERRUPT_POLL: Duration = Duration::from_millis(20);
const UPDATE_BACKLOG: usize = 256;

/// What `AgentContext::find` would give for each key, with the ids and the raw input.
pub(crate) async fn values(context: &AgentContext, raw: Option<String>) -> Map<String, Value> {
    let mut values = Map::new();
    values.insert("execution_id".into(), context.execution_id.clone().into());
    values.extend(context.session_id.clone().map(|id| ("session_id".into(), id.into())));
    values.extend(raw.map(|text| ("raw_input".into(), text.into())));
    let mut next = Some(context);
    while let Some(context) = next {
        for key in context.keys().await {
            if let Some(value) = context.get(&key).await {
                values.entry(key).or_insert(value);
            }
        }
        next = context.parent().map(|parent| &**parent);
    }
    values
}

pub(crate) async fn execute(run: &Run, call: Call, context: &AgentContext) -> ToolResult {
    let (sender, mut events) = mpsc::channel(UPDATE_BACKLOG);
    let call = call.gather_events().observe(move |event| {
        if let Some(event) = translate(event) {
            sender.try_send(event).ok();
        }
    });
    let mut forward = pin!(async {
        while let Some(event) = events.recv().await {
            context.emit_event(event).await;
        }
        std::future::pending().await
    });
    let (output, error) = tokio::select! {
        biased;
        () = interrupted(context) => (Output::default(), Some(ToolError::cancelled())),
        outcome = run.call(call) => (outcome.output, outcome.error),
        never = &mut forward => never,
    };
    // The last updates go out as far as subscribers have room.
    tokio::task::unconstrained(forward).now_or_never();
    result(output, error)
}

async fn interrupted(context: &AgentContext) {
    while !context.is_interrupted() {
        tokio::time::sleep(INTERRUPT_POLL).await;
    }
}

fn translate(event: &Event<'_>) -> Option<AgentEvent> {
    let (kind, mut data) = match event.kind {
        EventKind::Progress(text) => (PROGRESS_EVENT, json!({ "text": text })),
        EventKind::Update(output) => {
            (UPDATE_EVENT, json!({ "text": output.to_text(), "output": output }))
        }
        _ => return None,
    };
    data["call_id"] = event.call_id.into();
    Some(AgentEvent::new(kind, data).with_source(event.tool))
}

/// A model reads `output` or `error`. The rest is kept in `metadata`, as JSON text.
fn result(output: Output, error: Option<ToolError>) -> ToolResult {
    let mut result = match (error, &output.structured) {
        (Some(error), _) => ToolResult::failure(error.to_string())
            .with_metadata(ERROR_KIND, json!(error.kind()).as_str().unwrap_or_default()),
        (None, Some(value)) if output.content.is_empty() => ToolResult::success(value.clone()),
        (None, _) => ToolResult::success_text(output.to_text()),
    };
    let is_text = output.content.iter().all(|block| matches!(block, Content::Text { .. }));
    let rest = [
        ("structured", output.structured.filter(|value| *value != result.output)),
        ("details", output.details),
        ("content", (!is_text).then(|| json!(output.content))),
    ];
    let rest = rest.into_iter().filter_map(|(key, value)| Some((key.into(), value?.to_string())));
    result.metadata.extend(rest);
    result
}
