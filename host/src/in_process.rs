//! Runs a plugin inside the host, on threads of its own.
//!
//! Invariant: a library is unmapped only after every thread that ran its code has ended. One that
//! ran on a caller's thread stays mapped, because that thread may hold its thread-locals.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, JoinHandle};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;
use toolbay_abi::kind;
use toolbay_plugin_api::ToolSpec;

use crate::library::{LATE_INLINE, Plugin, Request, Sink, Start};
use crate::link::{Exit, Launched, Link};

const STACK: usize = 8 << 20;

/// Starts the library at `file`, which must never have been mapped. `keep` lives as long as it.
pub(crate) fn launch(
    file: PathBuf,
    keep: impl Send + 'static,
    start: Start,
    sink: Arc<dyn Sink>,
) -> Result<Launched, String> {
    let crew = Arc::new_cyclic(|this| Crew { this: this.clone(), ..Crew::default() });
    let (own, ended) = (crew.clone(), crew.ended.clone());
    let keeper = spawn(move || {
        let _ended = own.ended.clone().drop_guard();
        let _keep = keep;
        let stopped = thread::scope(|scope| {
            let owner = builder().spawn_scoped(scope, || own.run(&file, &start, sink));
            owner.ok()?.join().ok()?
        });
        if let Some(plugin) = stopped
            && own.can_unload.load(Ordering::SeqCst)
            && !own.ran_inline.load(Ordering::SeqCst)
        {
            plugin.unload();
        }
    });
    keeper.map_err(|error| format!("got no thread to run on: {error}"))?;
    let exit = async move {
        ended.cancelled().await;
        Exit { how: "got no thread to run on".into(), is_clean: true, ..Exit::default() }
    };
    Ok((crew, Box::pin(exit)))
}

#[derive(Default)]
struct Crew {
    this: Weak<Self>,
    plugin: OnceLock<Weak<Plugin>>,
    work: Mutex<Work>,
    has_job: Condvar,
    is_to_stop: Condvar,
    can_unload: AtomicBool,
    ran_inline: AtomicBool,
    ended: CancellationToken,
}

#[derive(Default)]
struct Work {
    jobs: VecDeque<Job>,
    threads: Vec<JoinHandle<()>>,
    idle: usize,
    is_stopping: bool,
}

enum Job {
    Call(u64, Vec<u8>),
    Cancel(u64),
}

impl Crew {
    /// The life of the plugin, on the one thread that runs both `start` and `stop`.
    fn run(&self, file: &std::path::Path, start: &Start, sink: Arc<dyn Sink>) -> Option<Plugin> {
        let started = Plugin::start(file, start, sink.clone());
        let refuse = |why: &String| sink.deliver(0, kind::FAILED, why.as_bytes().into());
        let (plugin, manifest) = started.inspect_err(refuse).ok()?;
        let plugin = Arc::new(plugin);
        self.plugin.get_or_init(|| Arc::downgrade(&plugin));
        sink.deliver(0, kind::MANIFEST, manifest.into());

        let mut work = self.work.lock();
        self.is_to_stop.wait_while(&mut work, |work| !work.is_stopping);
        let threads = std::mem::take(&mut work.threads);
        drop(work);
        plugin.stop();
        threads.into_iter().try_for_each(JoinHandle::join).ok()?;
        Arc::into_inner(plugin)
    }

    fn plugin(&self) -> Option<Arc<Plugin>> {
        self.plugin.get()?.upgrade()
    }

    /// Gives the job a thread at once, since any of the others may be blocked.
    fn assign(&self, job: Job, plugin: Arc<Plugin>) -> bool {
        let mut work = self.work.lock();
        let Some(this) = self.this.upgrade().filter(|_| !work.is_stopping) else { return false };
        if work.idle <= work.jobs.len() {
            let own = plugin.clone();
            match (spawn(move || this.serve(&own)), &job) {
                (Ok(thread), _) => work.threads.push(thread),
                (Err(error), Job::Call(id, _)) => {
                    plugin.fail(*id, &format!("the call got no thread to run on: {error}"));
                    return true;
                }
                (Err(_), Job::Cancel(_)) => {}
            }
        }
        work.jobs.push_back(job);
        self.has_job.notify_one();
        true
    }

    fn serve(&self, plugin: &Plugin) {
        let mut work = self.work.lock();
        loop {
            match work.jobs.pop_front() {
                Some(job) => MutexGuard::unlocked(&mut work, || match job {
                    Job::Call(id, request) => plugin.call(id, &request),
                    Job::Cancel(id) => plugin.cancel(id),
                }),
                None if work.is_stopping => return,
                None => {
                    work.idle += 1;
                    self.has_job.wait(&mut work);
                    work.idle -= 1;
                }
            }
        }
    }
}

impl Link for Crew {
    fn configure(&self, max_calls: Option<usize>, can_unload: bool) {
        self.can_unload.store(can_unload, Ordering::SeqCst);
        if let (Some(calls), Some(plugin)) = (max_calls, self.plugin()) {
            plugin.limit(calls);
        }
    }

    fn call(&self, id: u64, tool: &ToolSpec, request: &Request) -> bool {
        let Some(plugin) = self.plugin() else { return false };
        plugin.open(id, tool.subscription);
        if !tool.inline {
            return self.assign(Job::Call(id, request.bytes().to_vec()), plugin);
        }
        self.ran_inline.store(true, Ordering::Release);
        plugin.call(id, request.bytes());
        if !tool.subscription {
            // This is dropped if it has answered.
            plugin.fail(id, LATE_INLINE);
        }
        true
    }

    fn cancel(&self, id: u64) {
        if let Some(plugin) = self.plugin() {
            self.assign(Job::Cancel(id), plugin);
        }
    }

    fn borrow_plugin(&self) -> Option<Arc<Plugin>> {
        self.ran_inline.store(true, Ordering::Release);
        self.plugin()
    }

    fn stop(&self) {
        self.work.lock().is_stopping = true;
        self.has_job.notify_all();
        self.is_to_stop.notify_all();
    }

    fn kill(&self) {
        self.stop();
        self.ended.cancel();
    }

    fn pid(&self) -> Option<u32> {
        None
    }
}

fn builder() -> thread::Builder {
    thread::Builder::new().name("toolbay-plugin".into()).stack_size(STACK)
}

fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<JoinHandle<()>> {
    builder().spawn(work)
}
