//! Makes a private copy of a file, and of the libraries beside it that it needs.
//!
//! Invariant: it is the copy that is hashed and inspected, so what passed is what gets mapped.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Cache, Shelf};
use crate::inspect::{Inspection, PluginId, inspect};
use crate::os::{self, Stamp};

const LARGEST: u64 = 1 << 30;

/// What a file is. A reason reads after the file's name.
#[derive(Clone, PartialEq)]
pub(in crate::plugins) enum Found {
    Plugin(Arc<PrivateCopy>),
    Skipped(String),
    Unusable(String),
}

pub(in crate::plugins) struct PrivateCopy {
    pub(in crate::plugins) id: PluginId,
    pub(in crate::plugins) file: PathBuf,
    pub(in crate::plugins) companions: Vec<PathBuf>,
    /// The libraries that it and its companions expect the system to have.
    pub(in crate::plugins) elsewhere: BTreeSet<String>,
    /// The newest version of glibc that the plugin itself needs.
    pub(in crate::plugins) glibc: Option<String>,
    /// Why it cannot be unloaded, as a clause.
    pub(in crate::plugins) pinned: Option<&'static str>,
    hash: blake3::Hash,
    shelf: Shelf,
}

/// Copies are equal when their bytes are.
impl PartialEq for PrivateCopy {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

/// One look at a file, and every path on which the result depends.
pub(super) struct Reading {
    pub(super) found: Found,
    stamps: Vec<(PathBuf, Option<Stamp>)>,
    /// False if it failed for a reason that may pass while the file stays the same.
    is_final: bool,
}

impl Reading {
    /// Returns `None` if the file is gone. `known` is kept if the bytes are still its own.
    pub(super) fn of(path: &Path, cache: &Arc<Cache>, known: Option<&Found>) -> Option<Self> {
        let mut copier = Copier { cache, stamps: Vec::new(), is_final: true };
        let found = match copier.read(path) {
            Err(_) if fs::symlink_metadata(path).is_err_and(is_missing) => return None,
            Err(reason) => Found::Unusable(reason),
            Ok(Found::Plugin(new)) => match known {
                Some(Found::Plugin(old)) if *old == new => {
                    old.restore_from(&new);
                    Found::Plugin(old.clone())
                }
                _ => Found::Plugin(new),
            },
            Ok(other) => other,
        };
        Some(Self { found, stamps: copier.stamps, is_final: copier.is_final })
    }

    pub(super) fn still_holds(&self, touched: &HashSet<OsString>) -> bool {
        let is_same = |(path, stamp): &(PathBuf, Option<Stamp>)| {
            !path.file_name().is_some_and(|name| touched.contains(name))
                && fs::metadata(path).ok().as_ref().map(Stamp::of) == *stamp
        };
        let is_copy_lost = matches!(&self.found, Found::Plugin(copy) if !copy.file.exists());
        self.is_final && !is_copy_lost && self.stamps.iter().all(is_same)
    }
}

impl Found {
    /// Looks once at a file that no folder watches. Returns `None` if it is not there.
    pub(in crate::plugins) fn at(path: &Path, cache: &Arc<Cache>) -> Option<Self> {
        Some(Reading::of(path, cache, None)?.found)
    }
}

impl PrivateCopy {
    /// A cleaner of caches may have taken the copy, which the next worker will need.
    fn restore_from(&self, twin: &Self) {
        if !self.file.exists() {
            let _ = fs::remove_dir_all(self.shelf.path());
            let _ = fs::rename(twin.shelf.path(), self.shelf.path());
        }
    }
}

struct Copier<'a> {
    cache: &'a Arc<Cache>,
    stamps: Vec<(PathBuf, Option<Stamp>)>,
    is_final: bool,
}

impl Copier<'_> {
    fn read(&mut self, path: &Path) -> Result<Found, String> {
        let stat = self.stat(path).map_err(|error| unreachable_file(path, &error))?;
        if stat.is_dir() {
            // What happens inside it is of no interest.
            self.stamps.clear();
            self.is_final = false;
            return Ok(Found::Skipped("is a folder, and folders are not searched".into()));
        }
        let shelf = self.cache.shelf().map_err(|trouble| self.cannot_copy(&trouble))?;
        let mut hasher = blake3::Hasher::new();
        let (file, Inspection { id, mut needed, pinned, glibc }) =
            self.copy(path, &stat, &shelf, &mut hasher)?;
        let Some(id) = id else {
            return Ok(Found::Skipped("is a library that exports no toolbay_plugin_v1".into()));
        };

        let mut seen = BTreeSet::from_iter(path.file_name().map(OsString::from));
        let (mut companions, mut elsewhere) = (Vec::new(), BTreeSet::new());
        while let Some(name) = needed.pop() {
            let beside = path.with_file_name(&name);
            if !seen.insert(name.clone().into()) {
                continue;
            }
            let Ok(stat) = self.stat(&beside) else {
                elsewhere.insert(name);
                continue;
            };
            let (copy, inspection) = (self.copy(&beside, &stat, &shelf, &mut hasher))
                .map_err(|reason| format!("needs {name}, which {reason}"))?;
            companions.push(copy);
            needed.extend(inspection.needed);
        }
        let hash = hasher.finalize();
        Ok(Found::Plugin(Arc::new(PrivateCopy {
            id,
            file,
            companions,
            elsewhere,
            glibc,
            pinned,
            hash,
            shelf,
        })))
    }

    fn stat(&mut self, path: &Path) -> io::Result<Metadata> {
        let stat = fs::metadata(path);
        self.stamps.push((path.to_owned(), stat.as_ref().ok().map(Stamp::of)));
        stat
    }

    fn copy(
        &mut self,
        path: &Path,
        stat: &Metadata,
        shelf: &Shelf,
        hasher: &mut blake3::Hasher,
    ) -> Result<(PathBuf, Inspection), String> {
        check_kind(stat)?;
        let original = os::open_without_waiting(path).map_err(|error| {
            self.is_final = false;
            unreachable_file(path, &error)
        })?;
        let target = shelf.path().join(path.file_name().unwrap_or_default());
        let copied = File::create_new(&target).and_then(|mut copy| {
            io::copy(&mut (&original).take(stat.len()), &mut copy)?;
            os::map_private_copy(&File::open(&target)?)
        });
        let bytes = copied.map_err(|error| self.cannot_copy(&self.cache.trouble(&error)))?;
        if original.metadata().ok().as_ref().map(Stamp::of) != Some(Stamp::of(stat)) {
            return Err("is still being written; let the copy finish".into());
        }
        let inspection = inspect(&bytes)?;
        hasher.update(&bytes.len().to_le_bytes()).update(&bytes);
        Ok((target, inspection))
    }

    fn cannot_copy(&mut self, trouble: &str) -> String {
        self.is_final = false;
        format!("cannot be copied, because {trouble}")
    }
}

fn check_kind(stat: &Metadata) -> Result<(), String> {
    if !stat.is_file() {
        return Err("is a pipe, a socket or a device, not a regular file; remove it".into());
    }
    if stat.len() > LARGEST {
        return Err("is larger than 1 GiB, the limit for a library; strip it".into());
    }
    Ok(())
}

fn unreachable_file(path: &Path, error: &io::Error) -> String {
    match fs::read_link(path) {
        Ok(target) if error.kind() == ErrorKind::NotFound => {
            format!(
                "is a dangling link to {}; build that file, or remove the link",
                target.display()
            )
        }
        Ok(_) if error.kind() != ErrorKind::PermissionDenied => {
            format!("is a link that loops or leads nowhere: {error}; point it at a library")
        }
        _ => format!("cannot be read: {error}; check its permissions"),
    }
}

fn is_missing(error: io::Error) -> bool {
    error.kind() == ErrorKind::NotFound
}
