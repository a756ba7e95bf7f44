//! What every instance of one generation is started from, and what they have been through.

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde_json::json;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolbay_plugin_api::{ErrorKind, ToolError};
use tracing::instrument::WithSubscriber;
use tracing::level_filters::LevelFilter;

use super::log::PluginLog;
use crate::library::{Sink, Start};
use crate::link::Launched;
use crate::plugins::folder::PrivateCopy;
use crate::plugins::site::{self, Site};
use crate::settings::LaunchSettings;
use crate::text::one_line;
use crate::worker::{self, Job, Order};
use crate::{Isolation, in_process, os};

/// Each load leaks a little, such as keys for thread-locals, of which a process has about 1,000.
const MOST_LOADS_IN_PROCESS: usize = 200;

pub(in crate::plugins) struct Launch {
    pub(in crate::plugins) name: String,
    pub(in crate::plugins) copy: Arc<PrivateCopy>,
    pub(in crate::plugins) settings: LaunchSettings,
    /// The index of the folder in which its file lies.
    pub(in crate::plugins) folder: usize,
    /// Counts its running instances.
    pub(in crate::plugins) instances: TaskTracker,
    pub(super) site: Arc<Site>,
    pub(super) log: PluginLog,
    /// Known once it has started, and kept for as long as an instance is stopping.
    pub(super) is_exclusive: AtomicBool,
    pub(in crate::plugins) has_sent_manifest: AtomicBool,
    pub(super) calls: AtomicU64,
    pub(in crate::plugins) crashes: AtomicU64,
    pub(in crate::plugins) last_error: Mutex<Option<String>>,
    /// Stops every instance, whoever holds it.
    pub(super) ending: CancellationToken,
    why_ended: OnceLock<&'static str>,
    why_in_worker: OnceLock<&'static str>,
}

impl Launch {
    pub(in crate::plugins) fn new(
        site: &Arc<Site>,
        name: &str,
        folder: usize,
        copy: Arc<PrivateCopy>,
        settings: LaunchSettings,
    ) -> Self {
        Self {
            name: name.to_owned(),
            log: PluginLog::new(name, &settings.secret_values, site.logs.clone()),
            copy,
            settings,
            folder,
            instances: site::counter(),
            site: site.clone(),
            is_exclusive: AtomicBool::new(false),
            has_sent_manifest: AtomicBool::new(false),
            calls: AtomicU64::new(0),
            crashes: AtomicU64::new(0),
            last_error: Mutex::new(None),
            ending: site.closing.child_token(),
            why_ended: OnceLock::new(),
            why_in_worker: OnceLock::new(),
        }
    }

    /// The warnings about its sandbox, or the reason why it must not start in it.
    pub(in crate::plugins) fn vet(&self) -> Result<Vec<String>, String> {
        let Some(sandbox) = &self.settings.confinement.sandbox else { return Ok(Vec::new()) };
        let Site { cache, settings_file, folders, .. } = &*self.site;
        worker::sandbox::vet(sandbox, cache.root(), settings_file.as_deref(), folders)
            .map_err(|why| format!("cannot be confined: {why}"))
    }

    /// Stops it now and for good, even for the runs that hold it. `why` is a clause.
    pub(in crate::plugins) fn end(&self, why: &'static str) {
        self.why_ended.get_or_init(|| why);
        self.ending.cancel();
    }

    pub(in crate::plugins) fn has_ended(&self) -> bool {
        self.ending.is_cancelled()
    }

    pub(in crate::plugins) fn is_exclusive(&self) -> bool {
        self.is_exclusive.load(Ordering::Relaxed)
    }

    /// The latest error that it has logged, since this was last asked.
    pub(in crate::plugins) fn take_logged_error(&self) -> Option<String> {
        self.log.take_last_error()
    }

    /// Says so if it runs in a worker against its settings.
    pub(in crate::plugins) fn fallback_warning(&self) -> Option<String> {
        let why = self.why_in_worker.get()?;
        Some(format!("it runs in a worker, as it could not be reloaded in-process: {why}"))
    }

    pub(in crate::plugins) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        match site::own_subscriber() {
            Some(subscriber) => self.site.runtime.spawn(work.with_subscriber(subscriber)),
            None => self.site.runtime.spawn(work),
        }
    }

    pub(super) fn isolation(&self) -> Isolation {
        if self.why_in_worker.get().is_some() {
            Isolation::Process
        } else {
            self.settings.isolation
        }
    }

    pub(super) fn check_not_ended(&self) -> Result<(), ToolError> {
        if self.has_ended() { Err(self.stopped()) } else { Ok(()) }
    }

    /// The error of a call that its plugin's stop has cut short.
    pub(super) fn stopped(&self) -> ToolError {
        let why = self.why_ended.get().unwrap_or(&"the host is shutting down");
        ToolError::new(ErrorKind::Cancelled, format_args!("{self} was stopped because {why}"))
    }

    /// Adds the candidates to a reason from Windows, which does not say which library is missing.
    pub(super) fn name_needs(&self, reason: String) -> String {
        if !cfg!(windows) || !reason.contains("os error 126") {
            return reason;
        }
        let needs: Vec<_> = self.copy.elsewhere.iter().map(String::as_str).collect();
        format!("{reason}: {}", needs.join(", "))
    }

    /// Logs a fault, and keeps it for `status`.
    pub(super) fn report(&self, fault: &str) {
        tracing::warn!("{}", one_line(fault, 2048));
        *self.last_error.lock() = Some(fault.to_owned());
    }

    /// Sets one more instance going. It blocks, and needs a runtime.
    pub(super) fn link(&self, sink: Arc<dyn Sink>) -> Result<Launched, String> {
        if let Err(error) = self.copy.file.metadata() {
            return Err(format!("has lost its copy, as {}", self.site.cache.trouble(&error)));
        }
        let data_dir = self.site.data_dir.join(&self.name);
        let has_data_dir = os::create_private_dir(&data_dir).inspect_err(|error| {
            let folder = data_dir.display();
            tracing::warn!("{self} has no data folder {folder}: {error}; set TOOLBAY_DATA");
        });
        let context = json!({
            "plugin_dir": self.site.folders[self.folder].to_string_lossy(),
            "data_dir": data_dir.to_string_lossy(),
            "log_level": LevelFilter::current().to_string().to_lowercase(),
        });
        let LaunchSettings { config, max_message, .. } = &self.settings;
        let start = Start {
            config: config.clone(),
            context: context.to_string(),
            max_message: *max_message,
        };
        if self.isolation() == Isolation::InProcess {
            match self.obstacle_in_process() {
                None => return self.link_in_process(start, sink),
                Some(why) => _ = self.why_in_worker.set(why),
            }
        }
        self.link_worker(start, has_data_dir.ok().map(|()| data_dir), sink)
    }

    fn obstacle_in_process(&self) -> Option<&'static str> {
        static LOADS: AtomicUsize = AtomicUsize::new(0);
        let has_companions = !self.copy.companions.is_empty();
        let is_spent = || LOADS.fetch_add(1, Ordering::Relaxed) >= MOST_LOADS_IN_PROCESS;
        (self.copy.pinned.or(has_companions.then_some("it needs libraries that lie beside it")))
            .or_else(|| is_spent().then_some("this process has loaded 200 libraries already"))
    }

    fn link_in_process(&self, start: Start, sink: Arc<dyn Sink>) -> Result<Launched, String> {
        // The system's loader would answer a file that it has seen with the old code and state.
        let cannot_copy = |trouble| format!("cannot be copied, because {trouble}");
        let shelf = self.site.cache.shelf().map_err(cannot_copy)?;
        let file = shelf.path().join(self.copy.file.file_name().unwrap_or_default());
        let copied = std::fs::copy(&self.copy.file, &file);
        copied.map_err(|error| cannot_copy(self.site.cache.trouble(&error)))?;
        in_process::launch(file, shelf, start, sink)
    }

    fn link_worker(
        &self,
        start: Start,
        data_dir: Option<PathBuf>,
        sink: Arc<dyn Sink>,
    ) -> Result<Launched, String> {
        let PrivateCopy { file, companions, .. } = &*self.copy;
        let confinement = self.settings.confinement.clone();
        let shelf = (!companions.is_empty()).then(|| self.site.cache.shelf()).transpose();
        let shelf = shelf.map_err(|trouble| format!("cannot start, because {trouble}"))?;
        let search_path = shelf.as_ref().map(|shelf| os::SearchPath(shelf.path().to_owned()));
        let order = Order {
            name: self.name.clone(),
            program: self.site.worker_program.clone(),
            env: confinement.env,
            hidden: self.site.secret_variables.lock().clone(),
            companions: search_path.map(|path| (path, companions.clone())),
            job: Job {
                file: file.into(),
                data_dir: data_dir.map(Into::into),
                sandbox: confinement.sandbox,
                start,
            },
        };
        worker::launch(order, shelf, sink)
    }
}

/// "plugin files 1.2.0".
impl fmt::Display for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "plugin {} {}", self.name, self.copy.id.version)
    }
}
