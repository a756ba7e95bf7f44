//! Takes what plugins log and print to the host's log, with their secrets blanked.
//!
//! Invariant: writing never waits. A full queue drops lines, and the log says how many.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use toolbay_abi::kind;
use tracing::Level;
use tracing::level_filters::LevelFilter;

use crate::plugins::site::spawn_thread;
use crate::text::one_line;

const TARGET: &str = "toolbay::plugin";
const QUEUED_LINES: usize = 1024;
const LONGEST_LINE: usize = 4096;
/// How long a shutdown waits for a log that nobody reads.
const FLUSH_WAIT: Duration = Duration::from_millis(500);
/// A shorter line of a secret, such as a brace, is not told from ordinary text.
const SHORTEST_PART: usize = 8;

#[derive(Clone)]
pub(in crate::plugins) struct LogQueue {
    lines: SyncSender<Item>,
    dropped: Arc<AtomicU64>,
}

enum Item {
    Line(Level, Arc<str>, String),
    Flush(oneshot::Sender<()>),
}

#[derive(Clone)]
pub(super) struct PluginLog {
    plugin: Arc<str>,
    /// Each form in which a secret may be printed, longest first.
    secrets: Arc<[String]>,
    queue: LogQueue,
    last_error: Arc<Mutex<Option<String>>>,
}

impl LogQueue {
    pub(in crate::plugins) fn start() -> io::Result<Self> {
        let (lines, queued) = mpsc::sync_channel(QUEUED_LINES);
        let dropped = Arc::new(AtomicU64::new(0));
        let own = dropped.clone();
        spawn_thread("toolbay-log", move || drain(&queued, &own))?;
        Ok(Self { lines, dropped })
    }

    pub(in crate::plugins) async fn flush(&self) {
        let (done, is_done) = oneshot::channel();
        if self.lines.try_send(Item::Flush(done)).is_ok() {
            let _ = tokio::time::timeout(FLUSH_WAIT, is_done).await;
        }
    }
}

fn drain(queued: &Receiver<Item>, dropped: &AtomicU64) {
    for item in queued {
        match item {
            Item::Line(Level::ERROR, plugin, line) => {
                tracing::error!(target: TARGET, %plugin, "{line}")
            }
            Item::Line(Level::WARN, plugin, line) => {
                tracing::warn!(target: TARGET, %plugin, "{line}")
            }
            Item::Line(Level::INFO, plugin, line) => {
                tracing::info!(target: TARGET, %plugin, "{line}")
            }
            Item::Line(Level::DEBUG, plugin, line) => {
                tracing::debug!(target: TARGET, %plugin, "{line}")
            }
            Item::Line(_, plugin, line) => tracing::trace!(target: TARGET, %plugin, "{line}"),
            Item::Flush(done) => _ = done.send(()),
        }
        if let count @ 1.. = dropped.swap(0, Ordering::Relaxed) {
            tracing::warn!("{count} lines from plugins were dropped, as the log fell behind");
        }
    }
}

impl PluginLog {
    pub(super) fn new(plugin: &str, secrets: &[String], queue: LogQueue) -> Self {
        let mut forms = Vec::new();
        for secret in secrets {
            let quoted = [format!("{secret:?}"), serde_json::json!(secret).to_string()];
            forms.extend(quoted.map(|quoted| quoted[1..quoted.len() - 1].to_owned()));
            let parts = secret.lines().map(str::trim).filter(|part| part.len() >= SHORTEST_PART);
            forms.extend(parts.chain([secret.as_str()]).map(str::to_owned));
        }
        forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
        forms.dedup();
        Self { plugin: plugin.into(), secrets: forms.into(), queue, last_error: Arc::default() }
    }

    pub(super) fn take_last_error(&self) -> Option<String> {
        self.last_error.lock().take()
    }

    pub(super) fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.secrets.iter().fold(text.into(), |text: Cow<'a, str>, secret| {
            if text.contains(secret) { text.replace(secret, "[secret]").into() } else { text }
        })
    }

    pub(super) fn write(&self, kind: u32, line: &[u8]) {
        let level = match kind {
            kind::LOG_ERROR => Level::ERROR,
            kind::LOG_WARN => Level::WARN,
            kind::LOG_INFO => Level::INFO,
            kind::LOG_DEBUG => Level::DEBUG,
            _ => Level::TRACE,
        };
        if level > LevelFilter::current() && level != Level::ERROR {
            return;
        }
        let line = String::from_utf8_lossy(line);
        let line = one_line(self.redact(&line).trim_end(), LONGEST_LINE).into_owned();
        if level == Level::ERROR {
            *self.last_error.lock() = Some(line.clone());
        }
        if self.queue.lines.try_send(Item::Line(level, self.plugin.clone(), line)).is_err() {
            self.queue.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }
}
