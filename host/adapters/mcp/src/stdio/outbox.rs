//! The messages that wait to be written. Those that are ready together share one write.

use std::io;
use std::task::{Context, Poll, ready};

use serde::Serialize;

use super::Writer;

const KEPT_CAPACITY: usize = 256 << 10;

pub(super) struct Outbox {
    writer: Writer,
    buffer: Vec<u8>,
    written: usize,
}

impl Outbox {
    pub(super) fn new(writer: Writer) -> Self {
        Self { writer, buffer: Vec::new(), written: 0 }
    }

    pub(super) fn push(&mut self, message: &impl Serialize) -> io::Result<()> {
        // Moves less than was written, so a slow reader costs no more than one copy.
        if self.written > self.backlog() {
            self.buffer.drain(..std::mem::take(&mut self.written));
        }
        serde_json::to_writer(&mut self.buffer, message)?;
        self.buffer.push(b'\n');
        Ok(())
    }

    /// The bytes that are still to be written.
    pub(super) fn backlog(&self) -> usize {
        self.buffer.len() - self.written
    }

    pub(super) fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.backlog() > 0 {
            match ready!(self.writer.as_mut().poll_write(cx, &self.buffer[self.written..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                length => self.written += length,
            }
        }
        // Large results tend to come in a row, so their room is given back after a small one.
        if (1..KEPT_CAPACITY).contains(&self.written) {
            self.buffer.shrink_to(KEPT_CAPACITY);
        }
        self.buffer.clear();
        self.written = 0;
        self.writer.as_mut().poll_flush(cx)
    }
}
