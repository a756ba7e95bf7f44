//! Gathers the operating system's events into a bounded set of paths to look at.

use std::collections::BTreeSet;
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use toolbay_plugin_api::tokio::sync::Notify;

/// Beyond this, one look at everything is cheaper.
const MOST_HINTS: usize = 1000;

/// Where something may have changed, as paths from the watched one. The empty path is all of it.
#[derive(Default)]
pub struct Hints {
    paths: Mutex<BTreeSet<PathBuf>>,
    added: Notify,
}

impl Hints {
    /// Gathers hints about `top` for as long as the watcher lives.
    pub fn listen(
        self: &Arc<Self>,
        top: &Path,
        is_folder: bool,
    ) -> notify::Result<RecommendedWatcher> {
        let (hints, prefix) = (self.clone(), top.to_owned());
        let gather = move |event: notify::Result<Event>| match event {
            Ok(event) if !event.need_rescan() => {
                for path in &event.paths {
                    match path.strip_prefix(&prefix) {
                        Ok(below) => hints.add(below),
                        Err(_) if prefix.starts_with(path) => hints.add(Path::new("")),
                        Err(_) => {}
                    }
                }
            }
            _ => hints.add(Path::new("")),
        };
        let config =
            Config::default().with_follow_symlinks(false).with_event_kinds(EventKindMask::CORE);
        let mut watcher = RecommendedWatcher::new(gather, config)?;
        // A file is watched through its folder, because saving it often replaces it.
        match top.parent() {
            Some(parent) if !is_folder => watcher.watch(parent, RecursiveMode::NonRecursive)?,
            _ => watcher.watch(top, RecursiveMode::Recursive)?,
        }
        Ok(watcher)
    }

    pub async fn wait(&self) {
        self.added.notified().await;
    }

    pub fn take(&self) -> BTreeSet<PathBuf> {
        mem::take(&mut self.paths.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn add(&self, path: &Path) {
        let mut paths = self.paths.lock().unwrap_or_else(PoisonError::into_inner);
        let path = if paths.len() < MOST_HINTS { path } else { Path::new("") };
        paths.insert(path.to_owned());
        self.added.notify_one();
    }
}
