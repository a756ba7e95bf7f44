//! What all the generations of one host share.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Dispatch;
use tracing::subscriber::NoSubscriber;

use super::folder::Cache;
use super::generation::LogQueue;

/// Keeps a thousand plugins from timing each other out by all starting at once.
const STARTS_AT_ONCE: usize = 16;

pub(super) struct Site {
    pub(super) runtime: Handle,
    pub(super) folders: Vec<PathBuf>,
    pub(super) settings_file: Option<PathBuf>,
    pub(super) cache: Arc<Cache>,
    pub(super) data_dir: PathBuf,
    pub(super) worker_program: Option<PathBuf>,
    pub(super) secret_variables: Mutex<Vec<String>>,
    pub(super) logs: LogQueue,
    pub(super) starts: Semaphore,
    /// Counts every running instance.
    pub(super) instances: TaskTracker,
    pub(super) closing: CancellationToken,
}

impl Site {
    pub(super) fn new(
        runtime: Handle,
        folders: Vec<PathBuf>,
        settings_file: Option<PathBuf>,
        cache: Cache,
        data_dir: PathBuf,
        worker_program: Option<PathBuf>,
    ) -> io::Result<Self> {
        Ok(Self {
            runtime,
            folders,
            settings_file,
            cache: Arc::new(cache),
            data_dir,
            worker_program,
            secret_variables: Mutex::default(),
            logs: LogQueue::start()?,
            starts: Semaphore::new(STARTS_AT_ONCE),
            instances: counter(),
            closing: CancellationToken::new(),
        })
    }

    /// Waits for what `closing` has set off.
    pub(super) async fn wind_up(&self) {
        self.instances.wait().await;
        self.logs.flush().await;
        self.cache.clear();
    }
}

/// A tracker whose `wait` returns whenever it is empty.
pub(super) fn counter() -> TaskTracker {
    let tracker = TaskTracker::new();
    tracker.close();
    tracker
}

/// Where the calling thread logs, for the threads and tasks that it starts. Without a subscriber
/// so far, they must stay free to follow a global one that is set later.
pub(super) fn own_subscriber() -> Option<Dispatch> {
    Some(tracing::dispatcher::get_default(Dispatch::clone)).filter(|own| !own.is::<NoSubscriber>())
}

pub(super) fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let subscriber = own_subscriber();
    let run = move || {
        let _logging = subscriber.as_ref().map(tracing::dispatcher::set_default);
        work();
    };
    // Room to compile the deepest schema that is allowed. Only what is used takes memory.
    thread::Builder::new().name(name.into()).stack_size(64 << 20).spawn(run).map(drop)
}
