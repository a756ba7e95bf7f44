//! One call inside a plugin: runs the tool, and turns what it says into the ABI's messages.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{self, Poll, Waker};

use serde::Deserialize;
use serde_json::{Map, Value};
use toolbay_abi::kind;

use super::ffi::Host;
use crate::context::{Caller, Cancellation, Note};
use crate::drive::{drive, undeclared_subscription};
use crate::panic::contain;
use crate::tool::CallFuture;
use crate::{Args, Content, Context, ErrorKind, Output, Tool, ToolError};

pub(super) struct OpenCall {
    host: Host,
    id: u64,
    tool: Arc<dyn Tool>,
    watchers: Arc<Watchers>,
    /// Most tools never wait and never ask, so it is made on first use.
    cancellation: OnceLock<Arc<Cancellation>>,
    subscribed: AtomicBool,
    /// Most tools never ask for their context, so it is parsed on first use.
    facts: (Box<str>, OnceLock<Facts>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Facts {
    call_id: String,
    wants_updates: bool,
    values: Map<String, Value>,
}

impl OpenCall {
    pub(super) fn new(
        host: Host,
        id: u64,
        tool: Arc<dyn Tool>,
        context: &str,
        watchers: Arc<Watchers>,
    ) -> Self {
        let (cancellation, subscribed) = Default::default();
        Self {
            host,
            id,
            tool,
            watchers,
            cancellation,
            subscribed,
            facts: (context.into(), OnceLock::new()),
        }
    }

    /// Runs the tool until it returns, panics or is cancelled, and answers.
    pub(super) async fn run(self: Arc<Self>, args: Args) {
        let result = drive(&*self.tool, args, Context::from_caller(self.clone())).await;
        self.end(result);
    }

    /// As `run`, for a tool that does not await. `wait` deals with one that does after all.
    pub(super) fn run_blocking(
        self: Arc<Self>,
        args: Args,
        wait: impl FnOnce(CallFuture<'_>) -> Result<Output, ToolError>,
    ) {
        let result = contain(self.tool_name(), || {
            self.tool.validate(&args)?;
            let mut work = self.tool.call(args, Context::from_caller(self.clone()));
            match work.as_mut().poll(&mut task::Context::from_waker(Waker::noop())) {
                Poll::Ready(result) => result,
                Poll::Pending => wait(work),
            }
        });
        self.end(result.and_then(|result| result));
    }

    fn end(self: Arc<Self>, result: Result<Output, ToolError>) {
        self.answer(result);
        if Arc::strong_count(&self) > 1 {
            // A thread or a task that kept the context learns that the call is over.
            self.cancellation().cancel();
        }
    }

    pub(super) fn answer(&self, result: Result<Output, ToolError>) {
        match result {
            Ok(output) if self.subscribed.load(Ordering::Acquire) => {
                self.send_json(kind::LAST_EVENT, &output);
            }
            Ok(output) => {
                self.send_success(&output);
                if self.tool.spec().subscription && !output.is_error {
                    self.send_json(kind::LAST_EVENT, &Output::default());
                }
            }
            Err(error) => {
                let kind = match error.kind() {
                    ErrorKind::InvalidArgs => kind::INVALID_ARGS,
                    ErrorKind::NotFound => kind::NOT_FOUND,
                    ErrorKind::Cancelled => kind::CANCELLED,
                    _ => kind::FAILED,
                };
                self.host.send(self.id, kind, error.message());
            }
        }
    }

    fn send_success(&self, output: &Output) -> bool {
        let Output { content, structured, details, is_error, associative } = output;
        let plain = structured.is_none() && details.is_none() && !is_error && !associative;
        match content.as_slice() {
            [Content::Text { text }] if plain => self.host.send(self.id, kind::TEXT, text),
            _ => self.send_json(kind::OUTPUT, output),
        }
    }

    fn send_json(&self, kind: u32, output: &Output) -> bool {
        serde_json::to_string(output).is_ok_and(|json| self.host.send(self.id, kind, &json))
    }

    fn facts(&self) -> &Facts {
        let (json, parsed) = &self.facts;
        parsed.get_or_init(|| serde_json::from_str(json).unwrap_or_default())
    }
}

impl Caller for OpenCall {
    fn call_id(&self) -> &str {
        &self.facts().call_id
    }

    fn tool_name(&self) -> &str {
        &self.tool.spec().name
    }

    fn values(&self) -> &Map<String, Value> {
        &self.facts().values
    }

    fn wants_updates(&self) -> bool {
        self.facts().wants_updates
    }

    fn cancellation(&self) -> &Cancellation {
        self.cancellation.get_or_init(|| {
            let signal = Arc::<Cancellation>::default();
            // In the order that toolbay.h asks for, so that no `cancel` falls between the two.
            self.watchers.lock().insert(self.id, signal.clone());
            if self.host.is_cancelled(self.id) {
                signal.cancel();
            }
            signal
        })
    }

    fn send(&self, note: Note) -> bool {
        match note {
            Note::Progress(text) => self.host.send(self.id, kind::PROGRESS, &text),
            Note::Update(output) => self.send_json(kind::UPDATE, &output),
            Note::Event(output) => self.send_json(kind::EVENT, &output),
            Note::Subscribed(_) if !self.tool.spec().subscription => {
                self.answer(Err(undeclared_subscription(self.tool_name())));
                self.cancellation().cancel();
                false
            }
            Note::Subscribed(output) => {
                !self.subscribed.swap(true, Ordering::AcqRel) && self.send_success(&output)
            }
        }
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        if self.cancellation.get().is_some() {
            self.watchers.lock().remove(&self.id);
        }
    }
}

/// The calls that would notice a cancellation.
#[derive(Default)]
pub(super) struct Watchers(Mutex<BTreeMap<u64, Arc<Cancellation>>>);

impl Watchers {
    pub(super) fn cancel(&self, id: u64) {
        let signal = self.lock().get(&id).cloned();
        if let Some(signal) = signal {
            signal.cancel();
        }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<u64, Arc<Cancellation>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
