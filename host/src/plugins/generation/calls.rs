//! The calls that are open in one instance, and what its messages mean for them.
//!
//! Invariant: a call gets one answer. A malformed one fails it, and a stray one is dropped.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use toolbay_abi::kind;
use toolbay_plugin_api::{Context, ErrorKind, Events, Output, ToolError};

use super::log::PluginLog;
use super::manifest::Declared;
use crate::library::Sink;
use crate::link::Exit;
use crate::text::cut;

pub(super) type Answer = Result<Output, ToolError>;
/// The manifest, or why there is none.
type Greeting = Result<Vec<u8>, String>;

pub(super) struct Calls {
    table: Mutex<Table>,
    is_open: AtomicBool,
    log: PluginLog,
}

#[derive(Default)]
struct Table {
    greeting: Option<oneshot::Sender<Greeting>>,
    has_started: bool,
    is_lost: bool,
    last_id: u64,
    entries: BTreeMap<u64, Entry>,
}

struct Entry {
    context: Context,
    answer: oneshot::Sender<Answer>,
    phase: Phase,
}

enum Phase {
    Plain,
    Waiting,
    /// With the signal to raise at its acknowledgement.
    Subscribing(CancellationToken),
    Subscribed(Events),
}

/// Why an instance takes no more calls.
pub(super) enum Closure {
    Stopped(ToolError),
    Crashed { plugin: String, exit: Exit },
}

impl Calls {
    pub(super) fn new(log: PluginLog) -> (Arc<Self>, oneshot::Receiver<Greeting>) {
        let (greet, greeting) = oneshot::channel();
        let table = Mutex::new(Table { greeting: Some(greet), ..Table::default() });
        (Arc::new(Self { table, is_open: AtomicBool::new(true), log }), greeting)
    }

    pub(super) fn is_open(&self) -> bool {
        self.is_open.load(Ordering::Acquire)
    }

    pub(super) fn has_started(&self) -> bool {
        self.table.lock().has_started
    }

    /// Returns the call's id and where its answer will come, unless the instance is closed.
    pub(super) fn open(
        &self,
        context: Context,
        tool: &Declared,
        acknowledged: Option<CancellationToken>,
    ) -> Option<(u64, oneshot::Receiver<Answer>)> {
        let (answer, answered) = oneshot::channel();
        let plain = if tool.spec.passive { Phase::Waiting } else { Phase::Plain };
        let phase = acknowledged.map_or(plain, Phase::Subscribing);
        let mut table = self.table.lock();
        self.is_open().then(|| {
            table.last_id += 1;
            let id = table.last_id;
            table.entries.insert(id, Entry { context, answer, phase });
            (id, answered)
        })
    }

    /// Takes back a call that could not be sent, because the instance is gone.
    pub(super) fn take_back(&self, id: u64) {
        let mut table = self.table.lock();
        table.entries.remove(&id);
        table.is_lost = true;
    }

    pub(super) fn is_lost(&self) -> bool {
        self.table.lock().is_lost && self.is_open()
    }

    /// Fails the start, or every open call.
    pub(super) fn close(&self, closure: Closure) {
        let mut table = self.table.lock();
        self.is_open.store(false, Ordering::Release);
        let (greeting, entries) = (table.greeting.take(), std::mem::take(&mut table.entries));
        drop(table);
        let (how, last_words) = match &closure {
            Closure::Stopped(_) => ("was stopped", String::new()),
            Closure::Crashed { exit, .. } => (exit.how.as_str(), self.quote(&exit.last_words)),
        };
        if let Some(greeting) = greeting {
            let _ = greeting.send(Err(format!("{how} while starting{last_words}")));
        }
        for Entry { context, answer, .. } in entries.into_values() {
            let _ = answer.send(Err(match &closure {
                Closure::Stopped(error) => error.clone(),
                Closure::Crashed { plugin, .. } => ToolError::new(
                    ErrorKind::Crashed,
                    format_args!(
                        "{} {how} in {plugin}; the next call starts it afresh{last_words}",
                        context.tool_name()
                    ),
                ),
            }));
        }
    }

    /// Ends the calls that have no timeout.
    pub(super) fn end_waits(&self, why: &str) {
        let mut table = self.table.lock();
        let ended = table.entries.extract_if(.., |_, entry| !matches!(entry.phase, Phase::Plain));
        for (_, entry) in ended {
            let _ = entry.answer.send(Err(match entry.phase {
                Phase::Waiting => wait_ended(why),
                _ => subscription_ended(why),
            }));
        }
    }

    fn quote(&self, last_words: &str) -> String {
        let last_words = self.log.redact(last_words);
        let lines: Vec<_> = last_words.lines().map(|line| cut(line, 300)).collect();
        if lines.is_empty() {
            String::new()
        } else {
            format!(". It last printed:\n{}", lines.join("\n"))
        }
    }

    fn greet(&self, kind: u32, payload: Cow<'_, [u8]>) {
        let mut table = self.table.lock();
        let Some(greeting) = table.greeting.take() else { return };
        table.has_started = kind == kind::MANIFEST;
        let _ = greeting.send(match kind {
            kind::MANIFEST => Ok(payload.into_owned()),
            _ => Err(cut(&self.log.redact(&String::from_utf8_lossy(&payload)), 4096).into_owned()),
        });
    }

    fn update(&self, call: u64, kind: u32, payload: &[u8]) {
        let context = self.table.lock().entries.get(&call).map(|entry| entry.context.clone());
        let Some(context) = context.filter(Context::wants_updates) else { return };
        if kind == kind::PROGRESS {
            context.progress(String::from_utf8_lossy(payload));
        } else if let Ok(output) = parse_output(payload) {
            context.update(output);
        }
    }

    /// Takes an answer or an event.
    fn advance(&self, call: u64, kind: u32, answer: Answer) {
        let mut table = self.table.lock();
        let Some(entry) = table.entries.get_mut(&call) else { return };
        let answer = match (&entry.phase, answer) {
            (Phase::Subscribing(acknowledged), Ok(output)) if !output.is_error => {
                let events = entry.context.subscribe(output);
                acknowledged.cancel();
                entry.phase = Phase::Subscribed(events);
                return;
            }
            (Phase::Subscribed(events), Ok(output)) if kind == kind::EVENT => {
                // A reader that is too far behind is told so, and the call is cancelled.
                let _ = events.send(output);
                return;
            }
            (_, answer) => answer,
        };
        let entry = table.entries.remove(&call);
        drop(table);
        if let Some(entry) = entry {
            let _ = entry.answer.send(answer);
        }
    }

    pub(super) fn decode(&self, kind: u32, payload: Cow<'_, [u8]>) -> Answer {
        let kind = match kind {
            kind::OUTPUT | kind::EVENT | kind::LAST_EVENT => return parse_output(&payload),
            kind::TEXT => {
                let text = String::from_utf8(payload.into_owned());
                return text.map(Output::text).map_err(|cause| malformed("text", &cause));
            }
            kind::FAILED => ErrorKind::Failed,
            kind::INVALID_ARGS => ErrorKind::InvalidArgs,
            kind::NOT_FOUND => ErrorKind::NotFound,
            kind::CANCELLED => ErrorKind::Cancelled,
            _ => return Err(malformed("an answer", &format_args!("its kind, {kind}, is unknown"))),
        };
        let why = String::from_utf8_lossy(&payload);
        let why =
            if why.is_empty() { "the tool gave no reason".into() } else { self.log.redact(&why) };
        Err(ToolError::new(kind, why))
    }
}

impl Sink for Calls {
    fn deliver(&self, call: u64, kind: u32, payload: Cow<'_, [u8]>) {
        match kind {
            kind::LOG_ERROR..=kind::LOG_TRACE => self.log.write(kind, &payload),
            kind::MANIFEST | kind::FAILED if call == 0 => self.greet(kind, payload),
            kind::PROGRESS | kind::UPDATE => self.update(call, kind, &payload),
            10..=19 | kind::EVENT | kind::LAST_EVENT => {
                self.advance(call, kind, self.decode(kind, payload));
            }
            _ => {}
        }
    }
}

pub(super) fn wait_ended(why: &str) -> ToolError {
    ToolError::new(ErrorKind::Cancelled, format_args!("the wait ended because {why}; call again"))
}

pub(super) fn subscription_ended(why: &str) -> ToolError {
    let text = format_args!("the subscription ended because {why}; subscribe again in a new run");
    ToolError::new(ErrorKind::Cancelled, text)
}

fn parse_output(json: &[u8]) -> Answer {
    // serde would read an array as the fields in their order.
    if !json.trim_ascii_start().starts_with(b"{") {
        return Err(malformed("an OUTPUT", &"it is not a JSON object"));
    }
    serde_json::from_slice(json).map_err(|cause| malformed("an OUTPUT", &cause))
}

fn malformed(what: &str, cause: &dyn std::fmt::Display) -> ToolError {
    let cause = cause.to_string();
    ToolError::failed(format_args!(
        "the plugin sent {what} that is malformed: {}",
        cut(&cause, 300)
    ))
}
