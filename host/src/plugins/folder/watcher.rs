//! Hears from the system that a folder may have changed. Without it, changes just take longer.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use notify::{Config, Event, RecommendedWatcher, RecursiveMode, Watcher as _};

use crate::os::{self, FileId};

pub(in crate::plugins) struct Watcher {
    system: Option<RecommendedWatcher>,
    /// Each folder, and which one stood under its name when the watch was set.
    folders: Vec<(PathBuf, Option<FileId>)>,
    /// A folder that is made again often gets its old id back, so only an event tells.
    has_lost_folder: Arc<AtomicBool>,
    has_warned: bool,
}

impl Watcher {
    /// `hint` gets the names of the files that were touched, which may be none.
    pub(in crate::plugins) fn new(
        plugin_folders: &[PathBuf],
        settings_file: Option<&Path>,
        hint: impl Fn(Vec<OsString>) + Send + 'static,
    ) -> Self {
        let elsewhere =
            settings_file.filter(|file| !plugin_folders.iter().any(|f| lies_in(file, f)));
        let aside = elsewhere.and_then(|file| Some((file.parent()?.to_owned(), file.to_owned())));
        let mut folders = plugin_folders.to_vec();
        folders.extend(aside.iter().map(|(folder, _)| folder.clone()));

        let has_lost_folder = Arc::new(AtomicBool::new(false));
        let (lost, watched) = (has_lost_folder.clone(), folders.clone());
        let hear = move |event: notify::Result<Event>| {
            let paths = event.map(|event| event.paths).unwrap_or_default();
            let is_lost = paths.iter().any(|path| watched.contains(path));
            lost.fetch_or(is_lost, Ordering::SeqCst);
            // The settings may lie in a busy folder, such as the user's home.
            let is_noise = |path: &PathBuf| {
                aside.as_ref().is_some_and(|(folder, file)| lies_in(path, folder) && path != file)
            };
            if is_lost || paths.is_empty() || !paths.iter().all(is_noise) {
                hint(paths.iter().filter_map(|path| path.file_name()).map(Into::into).collect());
            }
        };
        let config = Config::default().with_event_kinds(os::WATCHED_EVENTS);
        let folders = folders.into_iter().map(|folder| (folder, None)).collect();
        let system = RecommendedWatcher::new(hear, config).inspect_err(warn).ok();
        Self { has_warned: system.is_none(), system, folders, has_lost_folder }
    }

    /// Watches each folder that has appeared or been replaced. Call it before a scan.
    pub(in crate::plugins) fn refresh(&mut self) {
        let Some(system) = &mut self.system else { return };
        let is_stale = self.has_lost_folder.swap(false, Ordering::SeqCst);
        for (folder, watched) in &mut self.folders {
            let present = std::fs::metadata(&*folder).ok().as_ref().map(FileId::of);
            if present == *watched && !is_stale {
                continue;
            }
            if std::mem::replace(watched, present).is_some() {
                let _ = system.unwatch(folder);
            }
            if present.is_some()
                && let Err(error) = system.watch(folder, RecursiveMode::NonRecursive)
                && folder.exists()
                && !std::mem::replace(&mut self.has_warned, true)
            {
                warn(&error);
            }
        }
    }
}

fn lies_in(file: &Path, folder: &Path) -> bool {
    file.parent() == Some(folder)
}

fn warn(error: &notify::Error) {
    tracing::warn!("file events are not available: {error}; changes are found within 2 s");
}
