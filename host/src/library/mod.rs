//! Maps a plugin and calls it through `toolbay.h`, in a worker and in-process alike.
//!
//! Invariant: code is unmapped only by [`Plugin::unload`], and never while any of it runs.
//!
//! `ffi` holds the unsafe part, `switchboard` what the plugin sends, and `gate` who is inside it.

mod ffi;
mod gate;
mod request;
mod switchboard;

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

pub(crate) use request::Request;
pub(crate) use switchboard::{LATE_INLINE, MAX_MANIFEST};

use self::gate::Gate;
use self::switchboard::Switchboard;

/// Takes what a plugin sends: messages of open calls, in a legal order, and logs.
pub(crate) trait Sink: Send + Sync {
    /// Must not wait for whoever reads the call.
    fn deliver(&self, call: u64, kind: u32, payload: Cow<'_, [u8]>);
}

/// What a plugin is started with.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Start {
    pub(crate) config: String,
    pub(crate) context: String,
    pub(crate) max_message: usize,
}

/// A started plugin.
pub(crate) struct Plugin {
    code: ffi::Started,
    switchboard: &'static Switchboard,
    gate: Gate,
}

impl Plugin {
    /// Maps `file` and starts it. Returns its manifest too, or the reason for rejecting it.
    pub(crate) fn start(
        file: &Path,
        start: &Start,
        sink: Arc<dyn Sink>,
    ) -> Result<(Self, Vec<u8>), String> {
        let mapped = ffi::Mapped::open(file)?;
        let (code, switchboard) = mapped.start(Switchboard::new(sink, start.max_message), start);
        let manifest = switchboard.take_greeting()?;
        Ok((Self { code, switchboard, gate: Gate::default() }, manifest))
    }

    /// Keeps more than `calls` threads from being inside `call` at once. Counting answers is not
    /// enough, because a plugin answers before it returns.
    pub(crate) fn limit(&self, calls: usize) {
        self.gate.limit(calls);
    }

    /// Opens a call, so that it can be cancelled before [`call`](Self::call) runs it.
    pub(crate) fn open(&self, id: u64, is_subscription: bool) {
        self.switchboard.open(id, is_subscription);
    }

    /// Runs an open call from the bytes of its [`Request`]. It may block.
    pub(crate) fn call(&self, id: u64, request: &[u8]) {
        match (request::split(request), self.gate.enter_call()) {
            (Some(parts), Some(_inside)) => self.code.call(id, parts),
            _ => self.fail(id, "the plugin is stopping"),
        }
    }

    /// Runs a call that must answer before it returns, and gives that answer's kind and payload
    /// to the caller, past the sink. Returns `None` if the plugin is stopping.
    pub(crate) fn call_inline(&self, request: &Request) -> Option<switchboard::Message> {
        let _inside = self.gate.enter_call()?;
        let id = self.switchboard.open_inline();
        self.code.call(id, request::split(request.bytes())?);
        Some(self.switchboard.take_inline(id))
    }

    /// Ends an open call that cannot be run.
    pub(crate) fn fail(&self, id: u64, why: &str) {
        self.switchboard.send(id, toolbay_abi::kind::FAILED, Some(why.as_bytes()));
    }

    /// Tells the plugin that nobody waits for a call.
    pub(crate) fn cancel(&self, id: u64) {
        if self.switchboard.cancel(id)
            && let Some(_inside) = self.gate.enter()
        {
            self.code.cancel(id);
        }
    }

    /// Cancels every call, waits until no thread is inside, and runs `stop`. Call it once, on the
    /// thread that started the plugin.
    pub(crate) fn stop(&self) {
        for id in self.switchboard.begin_stopping() {
            self.cancel(id);
        }
        self.gate.close();
        self.code.stop();
    }

    /// Unmaps a stopped plugin, unless a call never ended. Every thread that ran its code
    /// must have been joined, so that its thread-locals are gone.
    pub(crate) fn unload(self) {
        if self.gate.is_closed() && !self.switchboard.has_open_calls() {
            self.code.unmap();
        }
    }
}
