//! What the catalog's thread has yet to hear.
//!
//! Invariant: posting never waits for the catalog, and a burst of file events becomes one scan.

use std::collections::HashSet;
use std::ffi::OsString;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use crate::Settings;
use crate::plugins::generation::Generation;

/// Beyond this many, a file's stat data alone tell whether it has changed.
const MOST_TOUCHED: usize = 4096;

#[derive(Default)]
pub(in crate::plugins) struct Inbox {
    state: Mutex<State>,
    has_mail: Condvar,
}

#[derive(Default)]
struct State {
    mail: Option<Mail>,
    is_closed: bool,
}

#[derive(Default)]
pub(in crate::plugins) struct Mail {
    pub(in crate::plugins) settings: Option<Settings>,
    pub(super) wants_scan: bool,
    pub(super) touched: HashSet<OsString>,
    pub(super) waiters: Vec<oneshot::Sender<()>>,
    /// The starts that have ended, each with the name of its plugin.
    pub(super) outcomes: Vec<(String, Result<Arc<Generation>, String>)>,
}

impl Inbox {
    pub(in crate::plugins) fn post(&self, write: impl FnOnce(&mut Mail)) {
        let mut state = self.state.lock();
        if !state.is_closed {
            write(state.mail.get_or_insert_default());
            self.has_mail.notify_one();
        }
    }

    pub(in crate::plugins) fn close(&self) {
        let unread =
            std::mem::replace(&mut *self.state.lock(), State { mail: None, is_closed: true });
        self.has_mail.notify_one();
        drop(unread);
    }

    /// Waits for mail, which is empty if `due` comes first. Returns `None` once it is closed.
    pub(super) fn take(&self, due: Instant) -> Option<Mail> {
        let mut state = self.state.lock();
        let is_quiet = |state: &mut State| state.mail.is_none() && !state.is_closed;
        self.has_mail.wait_while_until(&mut state, is_quiet, due);
        (!state.is_closed).then(|| state.mail.take().unwrap_or_default())
    }
}

impl Mail {
    /// Asks for a scan, and to be told when all that follows from it has happened.
    pub(in crate::plugins) fn add_waiter(&mut self, waiter: oneshot::Sender<()>) {
        self.wants_scan = true;
        self.waiters.retain(|waiter| !waiter.is_closed());
        self.waiters.push(waiter);
    }

    pub(super) fn add_hint(&mut self, names: Vec<OsString>) {
        self.wants_scan = true;
        let room = MOST_TOUCHED.saturating_sub(self.touched.len());
        self.touched.extend(names.into_iter().take(room));
    }
}
