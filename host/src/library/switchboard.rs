//! Holds what a plugin sends to the rules of `toolbay.h`, before any of it is copied.
//!
//! Invariant: the sink hears one end for each call, nothing after it, and nothing too large.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytesize::ByteSize;
use parking_lot::Mutex;
use toolbay_abi::kind;

use super::Sink;

pub(crate) const MAX_MANIFEST: usize = 16 << 20;
const STRAY_EVENT: &str = "the plugin sent an event outside a subscription";
pub(crate) const LATE_INLINE: &str = "the tool is `inline`, but returned without an answer";
const MAX_LOG: usize = 16 << 10;
/// The ids of inline calls begin here, above all others.
const FIRST_INLINE: u64 = 1 << 52;
const ANSWERS: RangeInclusive<u32> = 10..=19;

/// A kind and its payload.
pub(super) type Message = (u32, Vec<u8>);

pub(super) struct Switchboard {
    sink: Arc<dyn Sink>,
    max_message: usize,
    /// The answer to `start`, until `start` has returned.
    greeting: Mutex<Greeting>,
    open: Mutex<BTreeMap<u64, OpenCall>>,
    inline: Mutex<InlineCalls>,
    is_stopping: AtomicBool,
}

enum Greeting {
    Awaited,
    Sent(Result<Vec<u8>, String>),
    Taken,
}

/// The calls whose caller takes the answer when `call` returns. There is one for each thread inside.
#[derive(Default)]
struct InlineCalls {
    count: u64,
    answers: Vec<(u64, Option<Message>)>,
}

struct OpenCall {
    phase: Phase,
    is_cancelled: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Plain,
    Subscribing,
    Subscribed,
}

impl Switchboard {
    pub(super) fn new(sink: Arc<dyn Sink>, max_message: usize) -> Self {
        let (open, inline, is_stopping) = Default::default();
        Self {
            sink,
            max_message,
            greeting: Mutex::new(Greeting::Awaited),
            open,
            inline,
            is_stopping,
        }
    }

    pub(super) fn take_greeting(&self) -> Result<Vec<u8>, String> {
        match std::mem::replace(&mut *self.greeting.lock(), Greeting::Taken) {
            Greeting::Sent(greeting) => greeting,
            _ => Err("sent neither MANIFEST nor FAILED from `start`; send one of them".into()),
        }
    }

    pub(super) fn open(&self, call: u64, is_subscription: bool) {
        let phase = if is_subscription { Phase::Subscribing } else { Phase::Plain };
        self.open.lock().insert(call, OpenCall { phase, is_cancelled: false });
    }

    pub(super) fn open_inline(&self) -> u64 {
        let mut inline = self.inline.lock();
        let call = FIRST_INLINE + inline.count;
        inline.count += 1;
        inline.answers.push((call, None));
        call
    }

    pub(super) fn take_inline(&self, call: u64) -> Message {
        let answers = &mut self.inline.lock().answers;
        let place = answers.iter().position(|(id, _)| *id == call);
        place
            .and_then(|place| answers.swap_remove(place).1)
            .unwrap_or_else(|| (kind::FAILED, LATE_INLINE.into()))
    }

    /// Returns whether this is news to the plugin.
    pub(super) fn cancel(&self, call: u64) -> bool {
        if call >= FIRST_INLINE {
            return true;
        }
        let mut open = self.open.lock();
        open.get_mut(&call).is_some_and(|open| !std::mem::replace(&mut open.is_cancelled, true))
    }

    /// Returns the calls that are still open.
    pub(super) fn begin_stopping(&self) -> Vec<u64> {
        self.is_stopping.store(true, Ordering::SeqCst);
        let inline: Vec<_> = self.inline.lock().answers.iter().map(|(id, _)| *id).collect();
        self.open.lock().keys().copied().chain(inline).collect()
    }

    pub(super) fn has_open_calls(&self) -> bool {
        !self.open.lock().is_empty()
    }

    pub(super) fn is_cancelled(&self, call: u64) -> bool {
        let is_awaited = || match call {
            0 => true,
            FIRST_INLINE.. => self.inline.lock().answers.contains(&(call, None)),
            _ => self.open.lock().get(&call).is_some_and(|open| !open.is_cancelled),
        };
        self.is_stopping.load(Ordering::SeqCst) || !is_awaited()
    }

    /// A payload of `None` is a null pointer with a length. Returns false if the call has ended.
    pub(super) fn send(&self, call: u64, kind: u32, payload: Option<&[u8]>) -> bool {
        match kind {
            kind::LOG_ERROR..=kind::LOG_TRACE => {
                let line = payload.unwrap_or_default();
                self.sink.deliver(call, kind, line[..line.len().min(MAX_LOG)].into());
                true
            }
            kind::MANIFEST | kind::FAILED if call == 0 => self.greet(kind, payload),
            kind::EVENT | kind::LAST_EVENT => self.advance(call, kind, payload),
            _ if ANSWERS.contains(&kind) => self.advance(call, kind, payload),
            _ if call == 0 || self.is_cancelled(call) => false,
            kind::PROGRESS | kind::UPDATE => {
                if let Ok(payload) = screen(payload, self.max_message) {
                    self.sink.deliver(call, kind, payload.into());
                }
                true
            }
            _ => true,
        }
    }

    fn greet(&self, kind: u32, payload: Option<&[u8]>) -> bool {
        let mut greeting = self.greeting.lock();
        if !matches!(*greeting, Greeting::Awaited) {
            return false;
        }
        *greeting = Greeting::Sent(match (kind, payload.unwrap_or_default()) {
            (kind::FAILED, why) => {
                let why = String::from_utf8_lossy(&why[..why.len().min(MAX_LOG)]);
                Err(format!("failed to start: {why}"))
            }
            (_, manifest) if manifest.len() > MAX_MANIFEST => {
                Err("sent a manifest of more than 16 MiB; split the plugin".into())
            }
            (_, manifest) => Ok(manifest.to_vec()),
        });
        true
    }

    /// Takes an answer or an event, and moves its call on.
    fn advance(&self, call: u64, kind: u32, payload: Option<&[u8]>) -> bool {
        if call >= FIRST_INLINE {
            return self.answer_inline(call, kind, payload);
        }
        let mut calls = self.open.lock();
        let Some(open) = calls.get_mut(&call) else { return false };
        let is_subscribed = open.phase == Phase::Subscribed;
        let message = match kind {
            kind::TEXT | kind::OUTPUT if is_subscribed => return true,
            kind::EVENT if is_subscribed && open.is_cancelled => return false,
            kind::EVENT | kind::LAST_EVENT if !is_subscribed => Err(STRAY_EVENT.to_owned()),
            _ => screen(payload, self.max_message),
        };
        let stays_open = message.as_ref().is_ok_and(|payload| match (kind, open.phase) {
            (kind::EVENT, _) | (kind::TEXT, Phase::Subscribing) => true,
            (kind::OUTPUT, Phase::Subscribing) => is_success(payload),
            _ => false,
        });
        if stays_open {
            open.phase = Phase::Subscribed;
        } else {
            calls.remove(&call);
        }
        drop(calls);
        match &message {
            Ok(payload) => self.sink.deliver(call, kind, (*payload).into()),
            Err(fault) => self.sink.deliver(call, kind::FAILED, fault.as_bytes().into()),
        }
        message.is_ok()
    }

    fn answer_inline(&self, call: u64, kind: u32, payload: Option<&[u8]>) -> bool {
        let answers = &mut self.inline.lock().answers;
        let Some((_, answer @ None)) = answers.iter_mut().find(|(id, _)| *id == call) else {
            return false;
        };
        let is_answer = ANSWERS.contains(&kind);
        let message =
            if is_answer { screen(payload, self.max_message) } else { Err(STRAY_EVENT.into()) };
        let is_sound = message.is_ok();
        *answer = Some(
            message.map_or_else(|fault| (kind::FAILED, fault.into()), |sent| (kind, sent.into())),
        );
        is_sound
    }
}

fn screen(payload: Option<&[u8]>, most: usize) -> Result<&[u8], String> {
    let payload = payload.ok_or("the plugin sent a NULL pointer with a length")?;
    if payload.len() <= most {
        return Ok(payload);
    }
    let [size, most] = [payload.len(), most].map(|bytes| ByteSize::b(bytes as u64));
    Err(format!(
        "the plugin sent {size}, and the limit is {most}; ask for less, or raise `max_message`"
    ))
}

fn is_success(output: &[u8]) -> bool {
    #[derive(serde::Deserialize)]
    struct Verdict {
        is_error: Option<bool>,
    }
    serde_json::from_slice(output).is_ok_and(|verdict: Verdict| verdict.is_error != Some(true))
}
