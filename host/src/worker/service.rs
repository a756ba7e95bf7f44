//! The worker's end: confines itself, starts the plugin, and does what the host orders.
//!
//! Invariant: some thread is always reading, whatever the plugin does, so the worker hears a
//! cancel or the host's death. The thread that reads a call runs it, once another is there to read.

use std::borrow::Cow;
use std::convert::Infallible;
use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Once, OnceLock, mpsc};
use std::time::Duration;
use std::{sync, thread};

use parking_lot::Mutex;
use toolbay_abi::kind;

use super::orders::Orders;
use super::wire::{self, Header, Job};
use crate::library::{Plugin, Sink};
use crate::os;

/// How long `stop` may take once the host is gone.
const ORPHAN_GRACE: Duration = Duration::from_secs(1);
const MOST_SPARE_THREADS: usize = 64;
const LARGE_MESSAGE: usize = 256 << 10;
const STACK: usize = 8 << 20;
/// Stacks count against a memory limit.
const STACK_UNDER_LIMIT: usize = 2 << 20;

struct Service {
    process: os::WorkerProcess,
    input: Mutex<Orders>,
    doorbell: os::Doorbell,
    plugin: OnceLock<Plugin>,
    /// The threads that read, or wait to.
    spare: AtomicUsize,
    stack: usize,
    stop: mpsc::SyncSender<()>,
}

/// Returns only if no host is at the other end.
pub(super) fn serve(name: &str) -> io::Result<Infallible> {
    let process = os::WorkerProcess::begin(name)?;
    let (input, output) = os::claim_stdio()?;
    let (mut input, output) =
        (Orders::new(input), sync::Arc::new(Output(output.into(), Once::new())));
    output.deliver(0, wire::HELLO, wire::VERSION.as_bytes().into());
    let job: Job = match input.next() {
        Ok(Some((Header { kind: wire::START, .. }, job))) => serde_json::from_slice(&job)?,
        _ => process.exit(true),
    };

    let is_limited = job.sandbox.as_ref().is_some_and(|sandbox| sandbox.memory.is_some());
    let stack = if is_limited { STACK_UNDER_LIMIT } else { STACK };
    let (stop, stopped) = mpsc::sync_channel(1);
    let (plugin, spare) = Default::default();
    let doorbell = os::Doorbell::on(input.pipe())?;
    doorbell.hand_on(input.has_more());
    let service = Service { process, doorbell, input: input.into(), plugin, spare, stack, stop };
    let service: &Service = Box::leak(Box::new(service));

    let started = confine(&job)
        .and_then(|()| service.add_first_thread().map_err(|why| format!("got no thread: {why}")))
        .and_then(|()| Plugin::start(&job.file(), &job.start, output.clone()));
    drop(job);
    match started {
        Ok((plugin, manifest)) => {
            let plugin = service.plugin.get_or_init(|| plugin);
            output.deliver(0, kind::MANIFEST, manifest.into());
            let _ = stopped.recv();
            plugin.stop();
        }
        Err(why) => output.deliver(0, kind::FAILED, why.as_bytes().into()),
    }
    service.process.exit(true)
}

/// Must run while this is the only thread, so that every later one inherits the sandbox.
fn confine(job: &Job) -> Result<(), String> {
    let Some(sandbox) = &job.sandbox else { return Ok(()) };
    let file = job.file();
    let data_dir = job.data_dir.as_ref().map(Path::new);
    super::sandbox::confine(sandbox, file.parent().as_slice(), data_dir.as_slice())
        .map_err(|why| format!("cannot be confined: {why}"))
}

impl Service {
    fn add_thread(&'static self) -> io::Result<()> {
        self.spare.fetch_add(1, Ordering::SeqCst);
        let spawned = thread::Builder::new().stack_size(self.stack).spawn(|| self.take_orders());
        spawned.map(drop).inspect_err(|_| _ = self.spare.fetch_sub(1, Ordering::SeqCst))
    }

    /// Waits until it runs: on Windows no thread can begin while a plugin's constructor hangs.
    fn add_first_thread(&'static self) -> io::Result<()> {
        self.add_thread()?;
        while cfg!(windows) && !self.input.is_locked() {
            thread::yield_now();
        }
        Ok(())
    }

    fn take_orders(&'static self) {
        loop {
            self.doorbell.wait();
            let mut input = self.input.lock();
            let (Header { kind, call, .. }, payload) = match input.next() {
                Ok(Some(order)) => order,
                Ok(None) => continue,
                Err(_) => self.outlive_host(),
            };
            let has_more = input.has_more();
            let leave = |input| {
                drop(input);
                self.doorbell.hand_on(has_more);
            };
            let plugin = match (kind, self.plugin.get()) {
                (wire::CALL | wire::SUBSCRIBE | wire::CANCEL, Some(plugin)) => plugin,
                (wire::LIMIT, Some(plugin)) => {
                    plugin.limit(call as usize);
                    leave(input);
                    continue;
                }
                _ => {
                    let _ = self.stop.try_send(());
                    leave(input);
                    continue;
                }
            };
            if kind != wire::CANCEL {
                // Before the next order is read, which may be its cancel.
                plugin.open(call, kind == wire::SUBSCRIBE);
            }
            let is_last_reader = self.spare.fetch_sub(1, Ordering::SeqCst) == 1;
            let relief = if is_last_reader { self.add_thread() } else { Ok(()) };
            leave(input);

            match relief {
                _ if kind == wire::CANCEL => plugin.cancel(call),
                Ok(()) => plugin.call(call, &payload),
                Err(why) => plugin.fail(call, &format!("the call got no thread to run on: {why}")),
            }
            let rejoin = |spare| (spare < MOST_SPARE_THREADS).then_some(spare + 1);
            if self.spare.fetch_update(Ordering::SeqCst, Ordering::SeqCst, rejoin).is_err() {
                return;
            }
        }
    }

    fn outlive_host(&self) -> ! {
        let _ = self.stop.try_send(());
        thread::sleep(ORPHAN_GRACE);
        self.process.exit(false)
    }
}

struct Output(Mutex<File>, Once);

impl Sink for Output {
    fn deliver(&self, call: u64, kind: u32, payload: Cow<'_, [u8]>) {
        let header = Header::encode(call, kind, &payload);
        let mut parts = [IoSlice::new(&header), IoSlice::new(&payload)];
        let mut parts = &mut parts[..];
        let mut output = self.0.lock();
        if payload.len() >= LARGE_MESSAGE {
            self.1.call_once(|| os::widen(&output));
        }
        while !parts.is_empty() {
            match output.write_vectored(parts) {
                Ok(written) if written > 0 => IoSlice::advance_slices(&mut parts, written),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // The host is gone, which the reading thread deals with.
                _ => return,
            }
        }
    }
}
