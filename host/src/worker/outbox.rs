//! Writes orders to a worker without waiting for it.
//!
//! An order goes straight into the pipe, on the caller's thread. Only what does not fit is queued,
//! and the bound on a plugin's open calls bounds that queue.

use std::collections::VecDeque;
use std::io::{self, IoSlice};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::wire::Header;
use crate::os;

pub(super) struct Outbox {
    pipe: os::Sender,
    backlog: Mutex<VecDeque<u8>>,
    has_backlog: Notify,
}

impl Outbox {
    pub(super) fn new(pipe: os::Sender) -> Self {
        Self { pipe, backlog: Mutex::default(), has_backlog: Notify::new() }
    }

    /// Returns false if the worker is gone, and saw none of the order.
    pub(super) fn send(&self, call: u64, kind: u32, payload: &[u8]) -> bool {
        let header = Header::encode(call, kind, payload);
        let mut backlog = self.backlog.lock();
        let written = if backlog.is_empty() { self.write(&header, payload) } else { Some(0) };
        let Some(written) = written else { return false };
        if written < header.len() + payload.len() {
            backlog.extend(header.get(written..).unwrap_or_default());
            backlog.extend(&payload[written.saturating_sub(header.len())..]);
            self.has_backlog.notify_one();
        }
        true
    }

    /// Writes the backlog whenever there is one, until the worker is gone.
    pub(super) async fn flush(&self) -> Option<()> {
        loop {
            while self.backlog.lock().is_empty() {
                self.has_backlog.notified().await;
            }
            self.pipe.writable().await.ok()?;
            let mut backlog = self.backlog.lock();
            let (front, back) = backlog.as_slices();
            let written = self.write(front, back)?;
            backlog.drain(..written);
            if backlog.is_empty() {
                *backlog = VecDeque::new();
            }
        }
    }

    fn write(&self, first: &[u8], second: &[u8]) -> Option<usize> {
        match self.pipe.try_write_vectored(&[IoSlice::new(first), IoSlice::new(second)]) {
            Ok(written) => Some(written),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Some(0),
            Err(_) => None,
        }
    }
}
