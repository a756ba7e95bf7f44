//! Middleware that asks a person before a tool that requires confirmation runs.

use serde_json::Value;
use tokio::sync::Mutex;
use toolbay_plugin_api::ToolSpec;

use super::{Decision, Middleware, Request};

/// Asks before each call of a tool with `requires_confirmation`, one question at a time. Add it
/// last, so that the person sees the arguments that really run.
///
/// ```
/// use toolbay_host::{Confirm, Question, Toolbox};
///
/// let toolbox = Toolbox::new().middleware(Confirm::new(|question: Question| async move {
///     question.args["command"] == "ls"
/// }));
/// ```
pub struct Confirm<F>(Mutex<F>);

/// What [`Confirm`] asks about.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Question {
    /// The tool.
    pub tool: ToolSpec,
    /// Its arguments.
    pub args: Value,
}

impl<F> Confirm<F> {
    /// Lets a call run if `ask` answers true.
    pub fn new<Answer>(ask: F) -> Self
    where
        F: FnMut(Question) -> Answer + Send,
        Answer: Future<Output = bool> + Send,
    {
        Self(Mutex::new(ask))
    }
}

#[async_trait::async_trait]
impl<F, Answer> Middleware for Confirm<F>
where
    F: FnMut(Question) -> Answer + Send,
    Answer: Future<Output = bool> + Send,
{
    async fn before(&self, request: &Request<'_>) -> Decision {
        if !request.tool.requires_confirmation {
            return Decision::Allow;
        }
        let mut ask = self.0.lock().await;
        if ask(Question { tool: request.tool.clone(), args: request.args.clone() }).await {
            return Decision::Allow;
        }
        Decision::Deny(format!("{} requires confirmation, which was not given", request.tool.name))
    }
}
