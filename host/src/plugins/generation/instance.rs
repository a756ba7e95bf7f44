//! One running copy of a generation, from its start to its exit.
//!
//! Invariant: however it ends, each call that is open in it gets an error that says how.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use humantime::format_duration;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Launch;
use super::calls::{Calls, Closure};
use super::manifest::Manifest;
use crate::link::{Exit, Launched, Link};

const STOP_GRACE: Duration = Duration::from_secs(5);
/// For a generation that must end now.
const HURRIED_GRACE: Duration = Duration::from_secs(1);
/// A start that takes longer is waiting for something, and lets the next plugin begin.
const BUSY_START: Duration = Duration::from_millis(250);

/// Dropping it stops the plugin.
pub(in crate::plugins) struct Instance {
    pub(super) link: Arc<dyn Link>,
    pub(super) calls: Arc<Calls>,
    /// One for each call that the settings allow at once.
    pub(super) slots: Arc<Semaphore>,
    /// One for each call that the manifest allows at once, waits too.
    pub(super) own_slots: Option<Arc<Semaphore>>,
    is_hung: AtomicBool,
    _release: DropGuard,
}

impl Instance {
    /// An error reads after the plugin's file name.
    pub(super) async fn start(launch: &Arc<Launch>) -> Result<(Self, Manifest), String> {
        let turn = launch.site.starts.acquire().await;
        let (calls, mut greeting) = Calls::new(launch.log.clone());
        let released = CancellationToken::new();
        let (release, own, sink) = (released.clone().drop_guard(), launch.clone(), calls.clone());
        let counted = (launch.instances.token(), launch.site.instances.token());
        if launch.has_ended() {
            return Err("was stopped before it started".into());
        }
        let linked = tokio::task::spawn_blocking(move || own.link(sink)).await;
        let launched = linked.map_err(|error| format!("could not be started: {error}"))??;
        let link = launched.0.clone();
        let supervision = supervise(launch.clone(), launched, calls.clone(), released);
        launch.spawn(async move {
            supervision.await;
            drop(counted);
        });

        let limit = launch.settings.start_timeout;
        let greeted = timeout(limit, async {
            let early = timeout(BUSY_START, &mut greeting).await;
            drop(turn);
            if let Ok(greeting) = early { greeting } else { greeting.await }
        });
        let Ok(Ok(greeting)) = greeted.await else {
            calls.close(Closure::Stopped(launch.stopped()));
            link.kill();
            let limit = format_duration(limit);
            return Err(format!("did not start within {limit}; mend it, or raise `start_timeout`"));
        };
        let manifest = greeting.map_err(|reason| launch.name_needs(reason))?;
        launch.has_sent_manifest.store(true, Ordering::Relaxed);
        let manifest = Manifest::parse(&manifest, &launch.settings.prefix)?;
        link.configure(manifest.max_calls, manifest.can_unload);
        let slots = |calls: usize| Arc::new(Semaphore::new(calls));
        let instance = Self {
            link,
            calls,
            slots: slots(launch.settings.max_calls),
            own_slots: manifest.max_calls.map(slots),
            is_hung: AtomicBool::new(false),
            _release: release,
        };
        Ok((instance, manifest))
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.slots.is_closed() && self.calls.is_open()
    }

    /// Sends the calls that wait for a slot, and all later ones, to another instance.
    pub(super) fn turn_away(&self) {
        self.slots.close();
        self.own_slots.iter().for_each(|slots| slots.close());
    }

    /// Marks it to be killed, and ends the waits and subscriptions that would put that off for ever.
    /// Returns false if that was done before.
    pub(super) fn retire(&self) -> bool {
        self.turn_away();
        self.calls.end_waits("another call hung, and its plugin is started afresh");
        !self.is_hung.swap(true, Ordering::SeqCst)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if *self.is_hung.get_mut() {
            self.calls.close(Closure::Stopped(toolbay_plugin_api::ToolError::cancelled()));
            self.link.kill();
        }
    }
}

/// Drives an instance until it is gone: stops it when it is released, and reports a crash.
async fn supervise(
    launch: Arc<Launch>,
    (link, mut exit): Launched,
    calls: Arc<Calls>,
    released: CancellationToken,
) {
    let ended = tokio::select! {
        exit = &mut exit => Some(exit),
        () = released.cancelled() => None,
        () = launch.ending.cancelled() => None,
    };
    match ended {
        Some(exit) => mourn(&launch, &calls, exit),
        // A call found it dead, and let go of it before its exit was known.
        None if calls.is_lost() => {
            link.kill();
            mourn(&launch, &calls, exit.await);
        }
        None => stop(&launch, (link, exit), &calls).await,
    }
}

/// Accounts for an exit that nobody asked for.
fn mourn(launch: &Launch, calls: &Calls, exit: Exit) {
    let has_started = calls.has_started();
    if calls.is_open() && (has_started || !exit.is_clean) {
        launch.crashes.fetch_add(1, Ordering::Relaxed);
    }
    if calls.is_open() && has_started {
        launch.report(&format!("{launch} {}; the next call starts it afresh", exit.how));
    }
    calls.close(Closure::Crashed { plugin: launch.to_string(), exit });
}

async fn stop(launch: &Launch, (link, mut exit): Launched, calls: &Calls) {
    let was_serving = calls.has_started() && calls.is_open();
    calls.close(Closure::Stopped(launch.stopped()));
    link.stop();
    tokio::select! {
        exit = &mut exit => {
            if was_serving && !exit.is_clean {
                launch.crashes.fetch_add(1, Ordering::Relaxed);
                launch.report(&format!("{launch} {} while stopping", exit.how));
            }
            return;
        }
        () = sleep(STOP_GRACE) => {}
        () = async { launch.ending.cancelled().await; sleep(HURRIED_GRACE).await } => {}
    }
    let fate = if link.pid().is_some() { "is killed" } else { "stays loaded" };
    launch.report(&format!("{launch} did not stop in time, and {fate}"));
    link.kill();
    exit.await;
}
