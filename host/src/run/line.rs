//! The host's end of a tool's `Context`, with a bounded queue for what the tool sends.
//!
//! Invariant: sending never waits. A full queue drops an update, and ends a subscription.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use arrayvec::ArrayString;
use serde_json::{Map, Value};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use toolbay_plugin_api::__private::{Caller, Cancellation, Note};
use toolbay_plugin_api::{Content, Output};

const UPDATE_BACKLOG: usize = 1 << 20;
pub(super) const EVENT_BACKLOG: usize = 32 << 20;
/// What a queued note costs beyond its text, so that empty ones are bounded too.
const NOTE_OVERHEAD: usize = 256;

pub(super) struct Line {
    /// Unique in this process, which the id that a model gives a call is not.
    pub(super) serial: u64,
    call_id: CallId,
    tool: String,
    values: Map<String, Value>,
    wants_updates: bool,
    cancellation: Cancellation,
    queue: Option<UnboundedSender<Note>>,
    backlog: AtomicUsize,
    overflowed: AtomicBool,
}

enum CallId {
    Given(String),
    MadeUp(ArrayString<25>),
}

impl CallId {
    fn made_up(serial: u64) -> Self {
        let mut id = ArrayString::new();
        id.push_str("call_");
        id.push_str(itoa::Buffer::new().format(serial));
        Self::MadeUp(id)
    }
}

impl Line {
    pub(super) fn new(
        tool: String,
        id: Option<String>,
        values: Map<String, Value>,
        wants_updates: bool,
    ) -> Self {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);
        let serial = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
        Self {
            serial,
            call_id: id.map_or_else(|| CallId::made_up(serial), CallId::Given),
            tool,
            values,
            wants_updates,
            cancellation: Cancellation::default(),
            queue: None,
            backlog: AtomicUsize::new(0),
            overflowed: AtomicBool::new(false),
        }
    }

    /// Most calls send nothing, and so have no queue.
    pub(super) fn open_queue(&mut self) -> UnboundedReceiver<Note> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.queue = Some(sender);
        receiver
    }

    /// Gives back the room of a note that has left the queue.
    pub(super) fn took(&self, note: &Note) {
        self.backlog.fetch_sub(weight(note), Ordering::Relaxed);
    }

    pub(super) fn has_overflowed(&self) -> bool {
        self.overflowed.load(Ordering::Acquire)
    }
}

impl Caller for Line {
    fn call_id(&self) -> &str {
        match &self.call_id {
            CallId::Given(id) => id,
            CallId::MadeUp(id) => id,
        }
    }

    fn tool_name(&self) -> &str {
        &self.tool
    }

    fn values(&self) -> &Map<String, Value> {
        &self.values
    }

    fn wants_updates(&self) -> bool {
        self.wants_updates
    }

    fn cancellation(&self) -> &Cancellation {
        &self.cancellation
    }

    fn send(&self, note: Note) -> bool {
        let Some(queue) = &self.queue else { return false };
        let backlog = self.backlog.load(Ordering::Relaxed);
        match note {
            Note::Progress(_) | Note::Update(_) if backlog > UPDATE_BACKLOG => false,
            Note::Event(_) if backlog > EVENT_BACKLOG || self.has_overflowed() => {
                self.overflowed.store(true, Ordering::Release);
                self.cancellation.cancel();
                false
            }
            _ => {
                self.backlog.fetch_add(weight(&note), Ordering::Relaxed);
                queue.send(note).is_ok()
            }
        }
    }
}

/// Roughly the memory that a note holds.
fn weight(note: &Note) -> usize {
    NOTE_OVERHEAD
        + match note {
            Note::Progress(text) => text.len(),
            Note::Update(output) | Note::Subscribed(output) | Note::Event(output) => {
                output_weight(output)
            }
        }
}

pub(super) fn output_weight(output: &Output) -> usize {
    let blocks = output.content.iter().map(|block| match block {
        Content::Text { text, .. } => text.len(),
        Content::Image { data, mime_type, .. } | Content::Audio { data, mime_type, .. } => {
            data.len() + mime_type.len()
        }
        Content::Resource { uri, text, mime_type, .. } => {
            uri.len() + text.len() + mime_type.as_ref().map_or(0, String::len)
        }
        _ => 0,
    });
    let values = output.structured.iter().chain(&output.details).map(value_weight);
    blocks.map(|bytes| bytes + size_of::<Content>()).chain(values).sum()
}

fn value_weight(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(value_weight).sum(),
            Value::Object(map) => {
                map.iter().map(|(key, item)| key.len() + value_weight(item)).sum()
            }
            _ => 0,
        }
}
