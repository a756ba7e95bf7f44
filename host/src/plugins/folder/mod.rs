//! Reads the plugin folders into a list of files, each with a private copy or a reason.
//!
//! Invariant: the folder decides. Events only say when to look, and which files to read again
//! although their stat data are the same.
//!
//! Invariant: a file that is gone or unusable for less than [`GRACE`] has not changed.

mod cache;
mod copy;
mod watcher;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) use self::cache::{Cache, Shelf};
use self::copy::Reading;
pub(super) use self::copy::{Found, PrivateCopy};
pub(super) use self::watcher::Watcher;
use crate::text::one_line;

/// Long enough for a build or an editor to put a file back.
const GRACE: Duration = Duration::from_millis(250);

/// The index of a file's folder, and its name. It sorts in order of precedence.
pub(super) type Place = (usize, OsString);

pub(super) struct Folders {
    paths: Vec<PathBuf>,
    cache: Arc<Cache>,
    files: BTreeMap<Place, File>,
    troubles: Vec<Option<ErrorKind>>,
    has_scanned: bool,
}

#[derive(Default)]
struct File {
    /// What the file is taken to be. `None` while a new one is in doubt.
    believed: Option<Found>,
    /// What it was at the last look, which may be a passing state.
    reading: Option<Reading>,
    doubted_since: Option<Instant>,
}

impl Folders {
    pub(super) fn new(paths: Vec<PathBuf>, cache: Arc<Cache>) -> Self {
        let troubles = vec![None; paths.len()];
        Self { paths, cache, files: BTreeMap::new(), troubles, has_scanned: false }
    }

    pub(super) fn files(&self) -> impl Iterator<Item = (&Place, &Found)> {
        self.files.iter().filter_map(|(place, file)| Some((place, file.believed.as_ref()?)))
    }

    pub(super) fn get(&self, place: &Place) -> Option<&Found> {
        self.files.get(place)?.believed.as_ref()
    }

    pub(super) fn path(&self, (folder, name): &Place) -> PathBuf {
        self.paths[*folder].join(name)
    }

    /// When the next doubt is settled, if there is one.
    pub(super) fn due(&self) -> Option<Instant> {
        self.files.values().filter_map(|file| file.doubted_since).min().map(|since| since + GRACE)
    }

    /// Returns whether any file is now taken to be something else.
    pub(super) fn scan(&mut self, touched: &HashSet<OsString>) -> bool {
        let now = Instant::now();
        let present = self.list();
        for place in &present {
            if !self.files.contains_key(place) {
                self.files.insert(place.clone(), File::default());
            }
        }
        let is_patient = std::mem::replace(&mut self.has_scanned, true);
        let mut has_changed = false;
        self.files.retain(|place, file| {
            if self.troubles[place.0].is_some_and(|trouble| trouble != ErrorKind::NotFound) {
                file.doubted_since = None;
                return true;
            }
            let path = self.paths[place.0].join(&place.1);
            let last = file.reading.take().filter(|reading| reading.still_holds(touched));
            if present.contains(place) {
                let read = || Reading::of(&path, &self.cache, file.believed.as_ref());
                file.reading = last.or_else(read);
            }
            has_changed |= file.judge(now, is_patient);
            file.believed.is_some() || file.reading.is_some()
        });
        has_changed
    }

    /// The files that count. An unreadable folder is noted, and gives none.
    fn list(&mut self) -> BTreeSet<Place> {
        let mut present = BTreeSet::new();
        for (index, folder) in self.paths.iter().enumerate() {
            let listed = list_folder(folder);
            let trouble = listed.as_ref().err().map(io::Error::kind);
            let is_news = std::mem::replace(&mut self.troubles[index], trouble) != trouble;
            let folder = folder.to_string_lossy();
            let folder = one_line(&folder, 4096);
            match listed {
                Ok(names) => present.extend(names.into_iter().map(|name| (index, name))),
                Err(_) if !is_news => {}
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    tracing::info!("the plugins folder {folder} is not there; waiting for it");
                }
                Err(error) => tracing::warn!(
                    "the plugins folder {folder} cannot be read: {error}; what is loaded stays"
                ),
            }
        }
        present
    }
}

impl File {
    /// Believes a plugin at once, and anything else once it has lasted.
    fn judge(&mut self, now: Instant, is_patient: bool) -> bool {
        let seen = self.reading.as_ref().map(|reading| &reading.found);
        let is_same = seen == self.believed.as_ref();
        let may_pass = is_patient && !matches!(seen, Some(Found::Plugin(_) | Found::Skipped(_)));
        if !is_same && may_pass && now < *self.doubted_since.get_or_insert(now) + GRACE {
            return false;
        }
        self.doubted_since = None;
        if !is_same {
            self.believed = seen.cloned();
        }
        !is_same
    }
}

fn list_folder(folder: &Path) -> io::Result<Vec<OsString>> {
    let mut names = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let (entry, is_folder) = entry.map(|entry| {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            (entry.file_name(), is_folder)
        })?;
        if !entry.as_encoded_bytes().starts_with(b".") && (is_folder || is_library_name(&entry)) {
            names.push(entry);
        }
    }
    Ok(names)
}

/// Those of other systems too, so that `status` can say what is wrong with them.
fn is_library_name(name: &OsStr) -> bool {
    let extension = Path::new(name).extension().unwrap_or_default();
    ["so", "dll", "dylib"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}
