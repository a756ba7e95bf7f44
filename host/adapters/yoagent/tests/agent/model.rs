//! A model that the test plays, turn by turn.

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use toolbay_tests::soon;
use yoagent::provider::{ModelConfig, ProviderError, StreamConfig, StreamEvent, StreamProvider};
use yoagent::{Agent, AgentEvent, Content, Message, StopReason, Usage};

type Asked = (StreamConfig, oneshot::Sender<Vec<Content>>);

pub struct Provider(mpsc::UnboundedSender<Asked>);

#[async_trait::async_trait]
impl StreamProvider for Provider {
    async fn stream(
        &self,
        request: StreamConfig,
        _: mpsc::UnboundedSender<StreamEvent>,
        _: CancellationToken,
    ) -> Result<Message, ProviderError> {
        let (reply, replied) = oneshot::channel();
        self.0.send((request, reply)).ok();
        let content = replied.await.map_err(|_| ProviderError::Cancelled)?;
        let calls = matches!(content[0], Content::ToolCall { .. });
        let reason = if calls { StopReason::ToolUse } else { StopReason::Stop };
        Ok(Message::assistant(content, reason, "scripted", "scripted", Usage::default()))
    }
}

pub struct Model(mpsc::UnboundedReceiver<Asked>);

impl Model {
    pub fn with_provider() -> (Self, Provider) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(receiver), Provider(sender))
    }

    pub fn with_agent() -> (Self, Agent) {
        let (model, provider) = Self::with_provider();
        (model, Agent::from_provider(provider, ModelConfig::mock()))
    }

    pub async fn turn(&mut self) -> Turn {
        let (request, reply) = soon(self.0.recv()).await.unwrap();
        Turn { request, reply }
    }

    /// Makes the calls in the next turn and ends the run. Returns what the model read.
    pub async fn calls(&mut self, calls: &[(&str, Value)]) -> Vec<String> {
        self.turn().await.call(calls);
        self.turn().await.end()
    }
}

pub struct Turn {
    pub request: StreamConfig,
    reply: oneshot::Sender<Vec<Content>>,
}

impl Turn {
    pub fn offered(&self) -> Vec<&str> {
        self.request.tools.iter().map(|tool| tool.name.as_str()).collect()
    }

    /// The calls get the ids `c0`, `c1` and so on.
    pub fn call(self, calls: &[(&str, Value)]) {
        let call = |(index, (tool, args)): (_, &(&str, Value))| {
            Content::tool_call(format!("c{index}"), *tool, args.clone())
        };
        self.reply.send(calls.iter().enumerate().map(call).collect()).unwrap();
    }

    /// Ends the run, and returns the results of the turn before. A failure begins with `!`.
    pub fn end(self) -> Vec<String> {
        self.reply.send(vec![Content::Text { text: "That is all.".into() }]).unwrap();
        let messages = &self.request.messages;
        let last_turn = messages.rsplit(|m| matches!(m, Message::Assistant { .. })).next().unwrap();
        let results = last_turn.iter().filter_map(|message| match message {
            Message::ToolResult { content, is_error: true, .. } => {
                Some(format!("!{}", text(content)))
            }
            Message::ToolResult { content, .. } => Some(text(content)),
            _ => None,
        });
        results.collect()
    }
}

pub fn text(content: &[Content]) -> String {
    let blocks = content.iter().map(|block| match block {
        Content::Text { text } => text.clone(),
        Content::Image { data, mime_type } => format!("<{mime_type} {data}>"),
        other => panic!("a tool gave {other:?}"),
    });
    blocks.collect::<Vec<_>>().join("|")
}

/// The tools' events until the run ends, a line each.
pub async fn tool_events(mut events: mpsc::UnboundedReceiver<AgentEvent>) -> Vec<String> {
    let mut lines = Vec::new();
    while let Some(event) = soon(events.recv()).await {
        lines.push(match event {
            AgentEvent::ToolExecutionStart { tool_call_id: id, .. } => format!("{id} start"),
            AgentEvent::ProgressMessage { tool_call_id: id, text, .. } => format!("{id} {text}"),
            AgentEvent::ToolExecutionUpdate { tool_call_id: id, partial_result: part, .. } => {
                format!("{id} update {} {}", text(&part.content), part.details)
            }
            AgentEvent::ToolExecutionEnd { tool_call_id: id, result, .. } => {
                format!("{id} end {} {}", text(&result.content), result.details)
            }
            _ => continue,
        });
    }
    lines
}
