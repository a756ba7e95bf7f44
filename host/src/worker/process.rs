//! The host's end: spawns a worker, passes on what it says, and sees it out.

use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{FusedFuture, join};
use tokio::io::BufReader;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use toolbay_abi::kind;
use toolbay_plugin_api::ToolSpec;

use super::outbox::Outbox;
use super::prints::Prints;
use super::program;
use super::wire::{self, Job};
use crate::library::{MAX_MANIFEST, Request, Sink};
use crate::link::{Exit, Launched, Link};
use crate::os;

/// How long a worker's exit and the end of its pipes may lie apart.
const LINGER: Duration = Duration::from_secs(1);
/// Room for a log line or an error, however small `max_message` is.
const SMALLEST_LIMIT: usize = 64 << 10;

/// All that it takes to start a worker.
pub(crate) struct Order {
    pub(crate) name: String,
    pub(crate) program: Option<PathBuf>,
    /// The only variables to inherit.
    pub(crate) env: Option<Vec<String>>,
    /// Variables never to inherit.
    pub(crate) hidden: Vec<String>,
    /// An empty folder, and the libraries that the plugin must find there.
    pub(crate) companions: Option<(os::SearchPath, Vec<PathBuf>)>,
    pub(crate) job: Job,
}

struct Worker {
    pid: u32,
    outbox: Outbox,
    is_stopping: AtomicBool,
    kill: CancellationToken,
}

/// Spawns a worker. It blocks, and needs a runtime. `keep` lives as long as the worker.
pub(crate) fn launch(
    order: Order,
    keep: impl Send + 'static,
    sink: Arc<dyn Sink>,
) -> Result<Launched, String> {
    let spawned = program::command(&order).and_then(os::Child::spawn);
    let (child, input, output, errors) =
        spawned.map_err(|error| program::explain(&order, &error))?;
    let (is_stopping, kill) = Default::default();
    let worker = Worker { pid: child.pid(), outbox: Outbox::new(input), is_stopping, kill };
    let worker = Arc::new(worker);
    let own = worker.clone();
    let exit = async move {
        let _keep = keep;
        own.attend(order, child, output, errors, sink).await
    };
    Ok((worker, Box::pin(exit)))
}

impl Worker {
    async fn attend(
        self: Arc<Self>,
        order: Order,
        mut child: os::Child,
        output: os::Receiver,
        errors: os::Receiver,
        sink: Arc<dyn Sink>,
    ) -> Exit {
        let is_confined = order.job.sandbox.is_some();
        let prints = Prints::default();
        let mut printing = pin!(prints.relay(errors, &*sink).fuse());
        let mut flushing = pin!(self.outbox.flush().fuse());
        let mut killed = pin!(self.kill.cancelled().fuse());
        // A task of its own, so that an answer wakes nothing but its reader.
        let mut listening = tokio::spawn(self.clone().listen(order, output, sink.clone())).fuse();
        let mut lingered = pin!(futures_util::future::Fuse::terminated());

        let mut fault = None;
        let status = loop {
            tokio::select! {
                status = child.wait() => break status,
                () = &mut printing => {}
                _ = &mut flushing => {}
                () = &mut killed => child.kill(),
                heard = &mut listening => match heard.ok().and_then(Result::err) {
                    Some(why) => {
                        fault = Some(why);
                        child.kill();
                    }
                    None => lingered.set(sleep(LINGER).fuse()),
                },
                () = &mut lingered => {
                    fault = Some("closed its line to the host".to_owned());
                    child.kill();
                }
            }
        };

        // A worker that stops in good order has done this itself, unless its sandbox hid some.
        let is_clean = status.as_ref().is_ok_and(|status| status.success());
        if is_confined || !is_clean || !self.is_stopping.load(Ordering::Relaxed) {
            child.kill_descendants().await;
        }
        let _ = timeout(LINGER, join(finish(listening), finish(printing))).await;
        let how = fault.unwrap_or_else(|| status.map_or("ended".to_owned(), os::describe_exit));
        Exit { how, is_clean, last_words: prints.last_words() }
    }

    /// Relays frames until the pipe ends. An error says, as a predicate, what the worker did wrong.
    async fn listen(
        self: Arc<Self>,
        order: Order,
        output: os::Receiver,
        sink: Arc<dyn Sink>,
    ) -> Result<(), String> {
        let mut output = BufReader::new(output);
        let max_message = order.job.start.max_message.max(SMALLEST_LIMIT);
        if let Err(why) = self.greet(order, &mut output).await {
            sink.deliver(0, kind::FAILED, why.as_bytes().into());
            return Err(why);
        }
        let most = |kind| if kind == kind::MANIFEST { MAX_MANIFEST } else { max_message };
        loop {
            let frame = wire::read_frame(&mut output, most, |header, payload| {
                sink.deliver(header.call, header.kind, payload);
            });
            match frame.await {
                Ok(()) => {}
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    return Err("wrote nonsense to its line to the host".to_owned());
                }
                Err(_) => return Ok(()),
            }
        }
    }

    /// Compares versions, then sends the job, which holds secrets.
    async fn greet(
        &self,
        order: Order,
        output: &mut BufReader<os::Receiver>,
    ) -> Result<(), String> {
        let most = |kind| if kind == wire::HELLO { 64 } else { 0 };
        let hello = wire::read_frame(output, most, |_, version| version.into_owned()).await;
        match hello.as_deref().map(String::from_utf8_lossy) {
            Ok(version) if version == wire::VERSION => {}
            Ok(version) if !version.is_empty() => {
                return Err(format!(
                    "has no worker: the worker program is toolbay {version}, and this host is {}; \
                     install the same version, or call `enable_workers()` first in `main`",
                    wire::VERSION
                ));
            }
            // It died young, and its exit will say how.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            _ => {
                return Err("has no worker: the worker program does not speak as one; it must \
                            call `enable_workers()` before it prints anything"
                    .to_owned());
            }
        }
        if let Some((search_path, libraries)) = &order.companions {
            let filled = search_path.fill(libraries);
            filled.map_err(|error| format!("cannot reach the libraries beside it: {error}"))?;
        }
        let job = serde_json::to_vec(&order.job).map_err(|error| error.to_string())?;
        self.outbox.send(0, wire::START, &job);
        Ok(())
    }
}

async fn finish(work: impl FusedFuture) {
    if !work.is_terminated() {
        work.await;
    }
}

impl Link for Worker {
    fn configure(&self, max_calls: Option<usize>, _: bool) {
        if let Some(calls) = max_calls {
            self.outbox.send(calls as u64, wire::LIMIT, &[]);
        }
    }

    fn call(&self, id: u64, tool: &ToolSpec, request: &Request) -> bool {
        let kind = if tool.subscription { wire::SUBSCRIBE } else { wire::CALL };
        self.outbox.send(id, kind, request.bytes())
    }

    fn cancel(&self, id: u64) {
        self.outbox.send(id, wire::CANCEL, &[]);
    }

    fn stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        self.outbox.send(0, wire::STOP, &[]);
    }

    fn kill(&self) {
        self.kill.cancel();
    }

    fn pid(&self) -> Option<u32> {
        Some(self.pid)
    }
}
