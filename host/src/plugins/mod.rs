//! A folder of plugins as a [`ToolSource`].
//!
//! `folder` turns files into private, inspected copies. `generation` runs one copy with fixed
//! settings. `catalog` decides which generations there should be, on a thread of its own, and
//! publishes a snapshot: beginning a run and making a call never wait for it.

mod builder;
mod catalog;
pub(crate) mod check;
mod folder;
mod generation;
mod site;
mod status;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{oneshot, watch};

pub use self::builder::{PluginsBuilder, StartError};
use self::catalog::{Inbox, Snapshot};
use self::site::Site;
pub use self::status::{FileState, FileStatus, GenerationStatus};
use crate::{Settings, ToolSet, ToolSource};

/// Watches folders of plugins, and offers their tools. Clones share the same plugins.
///
/// ```no_run
/// use toolbay_host::api::json;
/// use toolbay_host::{Call, Plugins, Toolbox};
///
/// # async fn example() -> Result<(), toolbay_host::StartError> {
/// let toolbox = Toolbox::new().source(Plugins::watch("plugins")?);
/// let run = toolbox.begin().await;
/// println!("{}", run.call(Call::new("greet", json!({ "name": "Ada" }))).await.text());
/// # Ok(())
/// # }
/// ```
///
/// When the last clone is dropped, the watching ends, and each plugin stops once no run holds it.
#[derive(Clone)]
pub struct Plugins(Arc<Shared>);

struct Shared {
    inbox: Arc<Inbox>,
    site: Arc<Site>,
    snapshot: watch::Receiver<Snapshot>,
}

impl Plugins {
    /// Watches one folder, with the `toolbay.toml` in it if there is one. It needs a tokio runtime.
    pub fn watch(folder: impl Into<PathBuf>) -> Result<Self, StartError> {
        Self::builder().folder(folder).start()
    }

    /// For several folders, other settings or another cache.
    pub fn builder() -> PluginsBuilder {
        PluginsBuilder::default()
    }

    /// `$TOOLBAY_PLUGINS`, else `toolbay/plugins` in the user's data folder.
    pub fn default_folder() -> Result<PathBuf, StartError> {
        builder::default_folder()
    }

    /// Waits until every plugin that was there at the start has started or failed.
    pub async fn ready(&self) {
        let _ = self.0.snapshot.clone().wait_for(|snapshot| snapshot.is_ready).await;
    }

    /// Whether [`ready`](Self::ready) would return at once.
    pub fn is_ready(&self) -> bool {
        self.0.snapshot.borrow().is_ready
    }

    /// Reads the folders and the settings file now, and waits until every start that follows from
    /// them has ended. Changes are noticed without it; it tells when they have taken effect.
    pub async fn rescan(&self) {
        let (done, is_done) = oneshot::channel();
        self.0.inbox.post(|mail| mail.add_waiter(done));
        let _ = is_done.await;
    }

    /// Every file that was found, what became of it, and why. A second instance of a plugin has
    /// an entry of its own.
    pub fn status(&self) -> Vec<FileStatus> {
        let rows = self.0.snapshot.borrow().rows.clone();
        rows.iter().map(status::Row::current).collect()
    }

    /// Hears of every change from now on.
    pub fn changes(&self) -> Changes {
        let mut snapshot = self.0.snapshot.clone();
        snapshot.mark_unchanged();
        Changes(snapshot)
    }

    /// The settings in force.
    pub fn settings(&self) -> Arc<Settings> {
        self.0.snapshot.borrow().settings.clone()
    }

    /// Replaces the settings, and restarts only the plugins to which that makes a difference.
    /// [`rescan`](Self::rescan) waits for it. A later change of the settings file replaces these.
    pub fn set_settings(&self, settings: Settings) {
        self.0.inbox.post(|mail| mail.settings = Some(settings));
    }

    /// Cancels every call, stops every plugin, even one that a run holds, and removes the copies.
    /// A plugin gets a second to stop.
    pub async fn shutdown(&self) {
        self.0.site.closing.cancel();
        self.0.inbox.close();
        let mut changes = self.changes();
        while changes.next().await {}
        self.0.site.wind_up().await;
    }
}

#[async_trait::async_trait]
impl ToolSource for Plugins {
    /// Waits for the first scan, and for nothing after it.
    async fn tools(&self) -> ToolSet {
        if !self.is_ready() {
            self.ready().await;
        }
        self.0.snapshot.borrow().tools.clone()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.inbox.close();
    }
}

impl fmt::Debug for Plugins {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plugins").field("folders", &self.0.site.folders).finish_non_exhaustive()
    }
}

/// The changes of some [`Plugins`], from [`Plugins::changes`].
pub struct Changes(watch::Receiver<Snapshot>);

impl Changes {
    /// Waits until the tools, the settings or the state of a file have changed; several changes
    /// may come as one. Returns false once the watching has ended. No change is lost if the future
    /// is dropped.
    pub async fn next(&mut self) -> bool {
        self.0.changed().await.is_ok()
    }
}

impl fmt::Debug for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Changes").finish_non_exhaustive()
    }
}
