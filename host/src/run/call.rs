//! What a caller asks for, and what it gets back.

use std::fmt;
use std::sync::Arc;

use serde_json::{Map, Value};
use toolbay_plugin_api::{ErrorKind, Output, ToolError};

use super::event::Observer;
use super::{Event, Subscription};

/// A request to run one tool.
#[derive(Clone)]
pub struct Call {
    pub(super) tool: String,
    pub(super) args: Value,
    pub(super) id: Option<String>,
    pub(super) values: Map<String, Value>,
    pub(super) observer: Option<Observer>,
    pub(super) gathers: bool,
}

impl Call {
    /// A call of `tool` with a JSON object of arguments. `null` counts as `{}`.
    pub fn new(tool: impl Into<String>, args: Value) -> Self {
        let args = if args.is_null() { Map::new().into() } else { args };
        let (id, values, observer, gathers) = Default::default();
        Self { tool: tool.into(), args, id, values, observer, gathers }
    }

    /// Sets the id that the model gave this call. Without it, one is made up.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Tells the tool what the caller knows, such as who the user is.
    pub fn values(self, values: Map<String, Value>) -> Self {
        Self { values, ..self }
    }

    /// Shows `observer` the call's events, in order, on the task that awaits the call. Updates
    /// that arrive faster than it takes them are dropped.
    pub fn observe(self, observer: impl Fn(&Event<'_>) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// For a caller that has no place for a [`Subscription`]: keeps the call open until the last
    /// event, shows the observer each event as an update, and answers with them all. After 1 MiB
    /// of events it ends the subscription, and says so.
    pub fn gather_events(self) -> Self {
        Self { gathers: true, ..self }
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("tool", &self.tool)
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}

/// How a call ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// What to show the model, for a failure too.
    pub output: Output,
    /// Why the call failed, if it did. An output with `is_error` counts as [`ErrorKind::Failed`].
    pub error: Option<ToolError>,
    /// The events that follow the success of a subscription tool. Dropping it ends them.
    pub subscription: Option<Subscription>,
}

impl Outcome {
    /// Whether the call failed.
    pub fn is_error(&self) -> bool {
        self.error.is_some()
    }

    /// The way in which the call failed, if it did.
    pub fn error_kind(&self) -> Option<ErrorKind> {
        self.error.as_ref().map(ToolError::kind)
    }

    /// The output as text.
    pub fn text(&self) -> String {
        self.output.to_text()
    }

    pub(super) fn of(result: Result<Output, ToolError>) -> Self {
        let (output, error) = match result {
            Ok(output) if output.is_error => {
                let error = ToolError::failed(output.to_text());
                (output, Some(error))
            }
            Ok(output) => (output, None),
            Err(error) => (Output::error(error.to_string()), Some(error)),
        };
        Self { output, error, subscription: None }
    }
}
