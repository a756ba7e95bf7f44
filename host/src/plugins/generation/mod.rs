//! One load of one plugin: fixed bytes, fixed settings.
//!
//! Invariant: a generation runs while a run, a call or the catalog holds it, and then stops.
//!
//! Its code runs in an `instance`. When that crashes or hangs, the next call starts another.

mod call;
mod calls;
mod handover;
mod instance;
mod launch;
mod log;
mod manifest;
mod proxy;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{RwLock, Semaphore, watch};
use toolbay_plugin_api::{ErrorKind, ToolError, ToolSpec};

pub(super) use self::handover::{Seat, take_over};
use self::instance::Instance;
pub(super) use self::launch::Launch;
pub(super) use self::log::LogQueue;
use self::manifest::Manifest;
pub(super) use self::proxy::Permit;
use super::GenerationStatus;

/// How many calls may wait or be subscribed, beyond those that run.
const QUEUE: usize = 1024;

pub(super) struct Generation {
    pub(super) launch: Arc<Launch>,
    manifest: Manifest,
    instance: Mutex<Option<Arc<Instance>>>,
    /// Held while an instance starts.
    restart: tokio::sync::Mutex<Option<Failure>>,
    room: Arc<Semaphore>,
    farewell: watch::Sender<Farewell>,
    /// Only for an exclusive plugin: each call reads this while it runs, and a handover writes it.
    heir: RwLock<Option<Arc<Seat>>>,
}

/// What ends the calls that would wait for ever.
#[derive(Default)]
struct Farewell {
    /// Why new runs no longer get this generation, as a predicate: "was replaced".
    left: Option<&'static str>,
    is_handing_over: bool,
    has_handed_over: bool,
}

/// A start that failed, and when to try again.
pub(super) struct Failure {
    pub(super) reason: String,
    pub(super) retry_at: Instant,
    pub(super) count: u32,
}

impl Failure {
    const FIRST_WAIT: Duration = Duration::from_secs(1);
    const LONGEST_WAIT: Duration = Duration::from_secs(5 * 60);

    pub(super) fn after(previous: Option<&Self>, reason: String, now: Instant) -> Self {
        let count = previous.map_or(1, |last| last.count.saturating_add(1));
        let wait = Self::FIRST_WAIT.saturating_mul(2u32.saturating_pow(count - 1));
        Self { reason, retry_at: now + wait.min(Self::LONGEST_WAIT), count }
    }
}

impl Generation {
    pub(super) async fn start(launch: Arc<Launch>) -> Result<Arc<Self>, String> {
        let (instance, manifest) = Instance::start(&launch).await?;
        launch.is_exclusive.store(manifest.exclusive, Ordering::Relaxed);
        Ok(Arc::new(Self {
            room: Arc::new(Semaphore::new(launch.settings.max_calls + QUEUE)),
            launch,
            manifest,
            instance: Mutex::new(Some(Arc::new(instance))),
            restart: Default::default(),
            farewell: Default::default(),
            heir: Default::default(),
        }))
    }

    pub(super) fn is_exclusive(&self) -> bool {
        self.manifest.exclusive
    }

    /// The tools of its manifest that could be read, and why each of the others could not.
    pub(super) fn declared(&self) -> (impl Iterator<Item = &ToolSpec>, &[String]) {
        (self.manifest.tools.iter().map(|tool| &tool.spec), &self.manifest.dropped)
    }

    /// Whether it is exclusive, and a later generation has taken its calls for good.
    pub(super) fn has_handed_over(&self) -> bool {
        self.farewell.borrow().has_handed_over
    }

    /// Ends its subscriptions, which would otherwise keep it running. `why` is a predicate.
    pub(super) fn leave_catalog(&self, why: &'static str) {
        self.farewell.send_modify(|farewell| farewell.left = Some(why));
    }

    pub(super) fn status(&self, current: bool) -> GenerationStatus {
        let launch = &self.launch;
        GenerationStatus {
            version: launch.copy.id.version.to_string(),
            current,
            isolation: launch.isolation(),
            sandbox: launch.settings.confinement.sandbox.clone(),
            pid: self.running_instance().and_then(|instance| instance.link.pid()),
            calls: launch.calls.load(Ordering::Relaxed),
            crashes: launch.crashes.load(Ordering::Relaxed),
            last_error: launch.last_error.lock().clone(),
        }
    }

    fn running_instance(&self) -> Option<Arc<Instance>> {
        self.instance.lock().clone().filter(|instance| instance.is_usable())
    }

    /// Starts a fresh instance, on a task of its own, so that a caller may give up meanwhile.
    pub(super) async fn revive(self: &Arc<Self>) -> Result<Arc<Instance>, ToolError> {
        let this = self.clone();
        let revived = self.launch.spawn(async move { this.restart().await }).await;
        revived.unwrap_or_else(|_| Err(ToolError::cancelled()))
    }

    async fn restart(&self) -> Result<Arc<Instance>, ToolError> {
        let mut failure = self.restart.lock().await;
        if self.has_handed_over() {
            // Whoever asked gave up, and a handover has come between.
            return Err(ToolError::cancelled());
        }
        if let Some(instance) = self.running_instance() {
            return Ok(instance);
        }
        self.launch.check_not_ended()?;
        if let Some(failure) = failure.as_ref().filter(|last| Instant::now() < last.retry_at) {
            return Err(ToolError::new(ErrorKind::Crashed, &failure.reason));
        }
        drop(self.instance.lock().take());
        if self.is_exclusive() {
            self.launch.instances.wait().await;
        }
        match Instance::start(&self.launch).await {
            Ok((instance, _)) => {
                *failure = None;
                Ok(self.instance.lock().insert(Arc::new(instance)).clone())
            }
            Err(reason) => {
                self.launch.check_not_ended()?;
                let reason = format!("{} could not be started afresh: it {reason}", self.launch);
                self.launch.report(&reason);
                let next = Failure::after(failure.as_ref(), reason, Instant::now());
                Err(ToolError::new(ErrorKind::Crashed, &failure.insert(next).reason))
            }
        }
    }

    /// Gives new calls a fresh instance. The hung one is killed when its other calls have ended.
    fn retire(&self, hung: &Arc<Instance>, tool: &str) {
        if hung.retire() {
            self.launch.crashes.fetch_add(1, Ordering::Relaxed);
            self.launch.report(&format!(
                "{tool} ignores its cancellation in {}; the next call starts it afresh",
                self.launch
            ));
        }
        self.instance.lock().take_if(|current| Arc::ptr_eq(current, hung));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_before_another_try_doubles_from_a_second_to_five_minutes() {
        let now = Instant::now();
        let fail = |last: Option<&Failure>| Some(Failure::after(last, String::new(), now));
        let failures = std::iter::successors(fail(None), |last| fail(Some(last)));

        let waits: Vec<_> = failures.take(100).map(|it| (it.retry_at - now).as_secs()).collect();

        assert_eq!(waits[..10], [1, 2, 4, 8, 16, 32, 64, 128, 256, 300]);
        assert_eq!(waits[99], 300);
    }
}
