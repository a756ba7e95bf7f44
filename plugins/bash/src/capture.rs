//! Reads one of a command's streams in bounded memory, and shows it as it comes.

use std::collections::VecDeque;

use tokio::io::{self, AsyncRead, AsyncReadExt};
use toolbay_plugin_api::{Context, Output, json};

/// Half is kept from the start, and half from the end, where a build says why it failed.
const MOST_BYTES: usize = 256 * 1024;
const HALF: usize = MOST_BYTES / 2;

pub struct Capture<R> {
    name: &'static str,
    pipe: R,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
    /// The start of a character whose end has not come yet.
    unshown: Vec<u8>,
}

impl<R: AsyncRead + Unpin + Send + 'static> Capture<R> {
    pub fn new(name: &'static str, pipe: R) -> Self {
        Self { name, pipe, head: Vec::new(), tail: VecDeque::new(), total: 0, unshown: Vec::new() }
    }

    /// Reads until the stream closes.
    pub async fn read(&mut self, context: &Context) {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(count @ 1..) = self.pipe.read(&mut buffer).await {
            if context.wants_updates() && self.total < MOST_BYTES as u64 {
                self.show(&buffer[..count], context);
            }
            self.keep(&buffer[..count]);
        }
    }

    /// What was read, under the stream's name.
    pub fn finish(self) -> String {
        let Self { name, mut pipe, head: mut kept, tail, total, .. } = self;
        // A background job would die of writing to a closed pipe.
        tokio::spawn(async move { io::copy(&mut pipe, &mut io::sink()).await });

        if let cut @ 1.. = total.saturating_sub(MOST_BYTES as u64) {
            kept.extend(format!("\n[{cut} bytes cut here]\n").bytes());
        }
        kept.extend(tail);
        let text = String::from_utf8_lossy(&kept);
        let text = text.strip_suffix('\n').unwrap_or(&text);
        if total == 0 { String::new() } else { format!("\n{name}:\n{text}") }
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (first, rest) = bytes.split_at(bytes.len().min(HALF - self.head.len()));
        self.head.extend(first);
        self.tail.extend(rest);
        self.tail.drain(..self.tail.len().saturating_sub(HALF));
    }

    fn show(&mut self, bytes: &[u8], context: &Context) {
        self.unshown.extend(bytes);
        let whole = match str::from_utf8(&self.unshown) {
            Err(error) if error.error_len().is_none() => error.valid_up_to(),
            _ => self.unshown.len(),
        };
        if whole > 0 {
            let text = Output::text(String::from_utf8_lossy(&self.unshown[..whole]));
            context.update(text.with_details(json!({ "stream": self.name })));
            self.unshown.drain(..whole);
        }
    }
}
