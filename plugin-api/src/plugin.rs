//! What a plugin is given when it starts, and what it gives back.

use std::num::NonZeroUsize;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::{Tool, ToolError};

/// A started plugin: its tools and its promises. A `start` function returns it.
///
/// ```standalone_crate
/// use std::sync::atomic::{AtomicU64, Ordering};
/// use toolbay_plugin_api::{Plugin, Setup, State, ToolError, data, export, tool, tools};
///
/// #[data]
/// struct Settings {
///     first: u64,
/// }
///
/// /// Hands out the next ticket number.
/// #[tool]
/// fn ticket(next: State<AtomicU64>) -> u64 {
///     next.fetch_add(1, Ordering::Relaxed)
/// }
///
/// fn start(setup: &Setup) -> Result<Plugin, ToolError> {
///     let settings: Settings = setup.config()?;
///     let next = State::new(AtomicU64::new(settings.first));
///     Ok(Plugin::new(tools![next => ticket]).on_stop(|| eprintln!("closing the counter")))
/// }
///
/// export!(start = start);
/// # fn main() {}
/// ```
pub struct Plugin {
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    /// The lock only makes the plugin `Sync`.
    on_stop: Option<Mutex<Box<dyn FnOnce() + Send>>>,
    manifest: Value,
}

impl Plugin {
    /// A plugin with these tools, usually from [`tools!`](crate::tools).
    pub fn new(tools: impl IntoIterator<Item = Arc<dyn Tool>>) -> Self {
        Self { tools: tools.into_iter().collect(), on_stop: None, manifest: json!({}) }
    }

    /// Says what the plugin is for.
    pub fn description(self, text: impl Into<String>) -> Self {
        self.declare("description", text.into())
    }

    /// Limits the calls that run at once, whatever the settings allow.
    pub fn max_calls(self, calls: usize) -> Self {
        self.declare("max_calls", calls)
    }

    /// Says that the plugin holds a port or a lock, so that the host stops the old version before
    /// it starts a new one.
    pub fn exclusive(self) -> Self {
        self.declare("exclusive", true)
    }

    /// Promises that the plugin leaves no thread or signal handler behind when it stops, so that
    /// an in-process host may unmap it. The async runtime is stopped for you.
    pub fn can_unload(self) -> Self {
        self.declare("can_unload", true)
    }

    /// Runs `clean_up` when the plugin stops, once its calls have been cancelled. The tools and
    /// their [`State`] are dropped after it.
    pub fn on_stop(self, clean_up: impl FnOnce() + Send + 'static) -> Self {
        Self { on_stop: Some(Mutex::new(Box::new(clean_up))), ..self }
    }

    fn declare(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.manifest[key] = value.into();
        self
    }

    pub(crate) fn manifest(&self) -> String {
        let mut manifest = self.manifest.clone();
        manifest["tools"] = self.tools.iter().map(|tool| json!(tool.spec())).collect();
        manifest.to_string()
    }

    /// Cleans up and drops the tools, both inside the runtime if there is one.
    pub(crate) fn stop(self, setup: &Setup) {
        let _entered = setup.started_runtime().map(Runtime::enter);
        if let Some(clean_up) = self.on_stop {
            clean_up.into_inner().unwrap_or_else(PoisonError::into_inner)();
        }
        drop(self.tools);
    }
}

/// What a plugin starts with.
#[derive(Debug)]
pub struct Setup {
    config: Value,
    plugin_dir: PathBuf,
    data_dir: PathBuf,
    runtime: OnceLock<Result<Runtime, ToolError>>,
}

impl Setup {
    pub(crate) fn new(config: Value, plugin_dir: PathBuf, data_dir: PathBuf) -> Self {
        Self { config, plugin_dir, data_dir, runtime: OnceLock::new() }
    }

    /// The plugin's `config` from `toolbay.toml`, with its secrets, as a type. An error names the
    /// key, and leaves out a text of the wrong type, which may be a secret.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T, ToolError> {
        serde_path_to_error::deserialize(&self.config).map_err(|cause| {
            let cause = without_texts(cause.to_string(), &self.config);
            ToolError::failed(format_args!("its `config` in the settings is wrong: {cause}"))
        })
    }

    /// The folder in which the plugin's file lies.
    pub fn plugin_dir(&self) -> &Path {
        &self.plugin_dir
    }

    /// A folder of the plugin's own, which outlives reloads.
    pub fn data_dir(&self) -> &Path {
        &self.data_dir
    }

    /// The runtime of the plugin's async tools, for async work in `start`. It starts on first use.
    pub fn runtime(&self) -> Result<&Runtime, ToolError> {
        const MOST_THREADS: usize = 4;
        let start = || {
            let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
            let mut builder = Builder::new_multi_thread();
            Ok(builder.worker_threads(cores.min(MOST_THREADS)).enable_all().build()?)
        };
        self.runtime.get_or_init(start).as_ref().map_err(Clone::clone)
    }

    fn started_runtime(&self) -> Option<&Runtime> {
        self.runtime.get()?.as_ref().ok()
    }
}

/// Takes the texts of `config` out of serde's `message`.
fn without_texts(message: String, config: &Value) -> String {
    match config {
        Value::String(text) => message.replace(&format!("string {text:?}"), "string"),
        Value::Array(items) => items.iter().fold(message, without_texts),
        Value::Object(fields) => fields.values().fold(message, without_texts),
        _ => message,
    }
}

/// A value that a plugin's tools share. A `#[tool]` function takes it as a parameter.
#[derive(Debug, Default)]
pub struct State<T>(Arc<T>);

impl<T> State<T> {
    /// Shares `value`.
    pub fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Clone for State<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
