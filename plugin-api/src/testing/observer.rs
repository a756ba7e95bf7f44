//! Stands where the host would, and records what a tool reports.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::{Map, Value};

use super::DEADLINE;
use crate::context::{Caller, Cancellation, Note};
use crate::drive::undeclared_subscription;
use crate::{Context, Output, ToolError, ToolSpec};

/// The other end of a [`Context`]: it sees what the tool reports, and can cancel it.
///
/// ```
/// use toolbay_plugin_api::testing::Observer;
/// use toolbay_plugin_api::{Context, tool};
///
/// /// Counts, and says how far it is.
/// #[tool]
/// fn count(to: u32, context: Context) {
///     (1..=to).for_each(|number| context.progress(format!("at {number}")));
/// }
///
/// let observer = Observer::new();
/// count(2, observer.context());
/// assert_eq!(observer.take_progress(), ["at 1", "at 2"]);
/// ```
///
/// The `next_` methods wait for one report, and panic if the call ends or the deadline passes
/// first. The `take_` methods return at once, with those not yet seen.
pub struct Observer {
    pub(super) line: Arc<Line>,
    deadline: Duration,
}

impl Observer {
    /// An observer for a function that the test calls itself.
    pub fn new() -> Self {
        Self::with_values(Map::new())
    }

    /// Likewise, with these [`Context::values`].
    pub fn with_values(values: Map<String, Value>) -> Self {
        let spec = ToolSpec { name: "tool".into(), subscription: true, ..ToolSpec::default() };
        Self::of(&spec, "call-1".into(), values, DEADLINE)
    }

    pub(super) fn of(
        spec: &ToolSpec,
        call_id: String,
        values: Map<String, Value>,
        deadline: Duration,
    ) -> Self {
        let (tool, may_subscribe) = (spec.name.clone(), spec.subscription);
        let line = Line { call_id, tool, may_subscribe, values, ..Line::default() };
        Self { line: Arc::new(line), deadline }
    }

    /// A context whose reports come here.
    pub fn context(&self) -> Context {
        Context::from_caller(self.line.clone())
    }

    /// Cancels the call.
    pub fn cancel(&self) {
        self.line.cancellation.cancel();
    }

    /// Waits for the next [`Context::progress`].
    #[track_caller]
    pub fn next_progress(&self) -> String {
        self.wait("progress", |record| record.progress.pop_front())
    }

    /// Waits for the next [`Context::update`].
    #[track_caller]
    pub fn next_update(&self) -> Output {
        self.wait("an update", |record| record.updates.pop_front())
    }

    /// Waits for [`Context::subscribe`], and returns what it answered the call with.
    #[track_caller]
    pub fn acknowledgement(&self) -> Output {
        self.wait("an acknowledgement", |record| record.acknowledgement.clone())
    }

    /// Waits for the next [`Events::send`](crate::Events::send).
    #[track_caller]
    pub fn next_event(&self) -> Output {
        self.wait("an event", |record| record.events.pop_front())
    }

    /// The progress so far.
    pub fn take_progress(&self) -> Vec<String> {
        self.line.record().progress.drain(..).collect()
    }

    /// The updates so far.
    pub fn take_updates(&self) -> Vec<Output> {
        self.line.record().updates.drain(..).collect()
    }

    /// The events so far.
    pub fn take_events(&self) -> Vec<Output> {
        self.line.record().events.drain(..).collect()
    }

    #[track_caller]
    pub(super) fn wait<T>(&self, what: &str, mut find: impl FnMut(&mut Record) -> Option<T>) -> T {
        let (tool, deadline, begun) = (&self.line.tool, self.deadline, Instant::now());
        let mut record = self.line.record();
        loop {
            if let Some(found) = find(&mut record) {
                return found;
            }
            if let Some(result) = &record.result {
                panic!("waited for {what}, but {tool} ended with {result:?}");
            }
            let Some(left) = deadline.checked_sub(begun.elapsed()) else {
                panic!("waited {deadline:?} for {what} from {tool}");
            };
            let woken = self.line.changed.wait_timeout(record, left);
            record = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

impl Default for Observer {
    fn default() -> Self {
        Self::new()
    }
}

/// What an observer and a tool's contexts share.
#[derive(Default)]
pub(super) struct Line {
    call_id: String,
    tool: String,
    may_subscribe: bool,
    values: Map<String, Value>,
    cancellation: Cancellation,
    record: Mutex<Record>,
    changed: Condvar,
}

#[derive(Default)]
pub(super) struct Record {
    progress: VecDeque<String>,
    updates: VecDeque<Output>,
    acknowledgement: Option<Output>,
    events: VecDeque<Output>,
    pub(super) result: Option<Result<Output, ToolError>>,
}

impl Line {
    /// Ends the call. The first result counts, as it does with a host.
    pub(super) fn end(&self, result: Result<Output, ToolError>) {
        self.cancellation.cancel();
        self.record().result.get_or_insert(result);
        self.changed.notify_all();
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Caller for Line {
    fn call_id(&self) -> &str {
        &self.call_id
    }

    fn tool_name(&self) -> &str {
        &self.tool
    }

    fn values(&self) -> &Map<String, Value> {
        &self.values
    }

    fn wants_updates(&self) -> bool {
        true
    }

    fn cancellation(&self) -> &Cancellation {
        &self.cancellation
    }

    fn send(&self, note: Note) -> bool {
        let mut record = self.record();
        if record.result.is_some() {
            return false;
        }
        match note {
            Note::Progress(text) => record.progress.push_back(text),
            Note::Update(output) => record.updates.push_back(output),
            Note::Event(output) => record.events.push_back(output),
            Note::Subscribed(output) if self.may_subscribe => {
                record.acknowledgement.get_or_insert(output);
            }
            Note::Subscribed(_) => {
                record.result = Some(Err(undeclared_subscription(&self.tool)));
                self.cancellation.cancel();
            }
        }
        self.changed.notify_all();
        true
    }
}
