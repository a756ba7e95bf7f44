//! One tool of a run, as yoagent's loop calls it.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use toolbay_host::api::{Content, ErrorKind, Output};
use toolbay_host::{Call, EventKind, Offer, Run};
use yoagent::{AgentTool, ToolContext, ToolError, ToolResult};

/// A run whose conversation can be brought up to date after its tools were handed out.
#[derive(Clone)]
pub(crate) struct SharedRun(pub(crate) Arc<Mutex<Run>>);

impl SharedRun {
    pub(crate) fn new(run: Run) -> Self {
        Self(Arc::new(Mutex::new(run)))
    }

    pub(crate) fn tools(&self) -> Vec<Arc<dyn AgentTool>> {
        let adapt = |offer: &Offer| Arc::new(Tool { run: self.clone(), offer: offer.clone() }) as _;
        self.0.lock().tools().map(adapt).collect()
    }
}

struct Tool {
    run: SharedRun,
    offer: Offer,
}

#[async_trait::async_trait]
impl AgentTool for Tool {
    fn name(&self) -> &str {
        self.offer.name()
    }

    fn label(&self) -> &str {
        self.offer.spec().label.as_deref().unwrap_or(self.name())
    }

    fn description(&self) -> &str {
        &self.offer.spec().description
    }

    fn parameters_schema(&self) -> Value {
        self.offer.parameters().clone()
    }

    async fn execute(&self, args: Value, context: ToolContext) -> Result<ToolResult, ToolError> {
        let call = Call::new(self.name(), args).id(&context.tool_call_id).gather_events();
        let running = self.run.0.lock().call(observed(call, &context));
        // The loop only raises the token. Dropping the call is what reaches the plugin.
        let outcome = context.cancel.run_until_cancelled(running).await;
        let outcome = outcome.ok_or(ToolError::Cancelled)?;
        let Some(error) = outcome.error else { return Ok(result(outcome.output)) };
        Err(match error.kind() {
            ErrorKind::InvalidArgs => ToolError::InvalidArgs(error.message().into()),
            ErrorKind::NotFound => ToolError::NotFound(self.name().into()),
            ErrorKind::Cancelled => ToolError::Cancelled,
            _ => ToolError::Failed(error.to_string()),
        })
    }
}

/// Without a callback there is no observer, so that the tool knows that nobody listens.
fn observed(call: Call, context: &ToolContext) -> Call {
    let (on_update, on_progress) = (context.on_update.clone(), context.on_progress.clone());
    if on_update.is_none() && on_progress.is_none() {
        return call;
    }
    call.observe(move |event| match (event.kind, &on_update, &on_progress) {
        (EventKind::Update(output), Some(show), _) => show(result(output.clone())),
        (EventKind::Progress(text), _, Some(show)) => show(text.into()),
        _ => {}
    })
}

fn result(output: Output) -> ToolResult {
    let text = |text| yoagent::Content::Text { text };
    let blocks = output.content.into_iter().map(|block| match block {
        Content::Text { text: said, .. } => text(said),
        Content::Image { data, mime_type, .. } => yoagent::Content::Image { data, mime_type },
        other => text(Output::new([other]).to_text()),
    });
    let mut content: Vec<_> = blocks.collect();
    if content.is_empty() {
        content.extend(output.structured.as_ref().map(|value| text(value.to_string())));
    }
    ToolResult { content, details: output.details.or(output.structured).unwrap_or_default() }
}
