//! The folder of private copies.
//!
//! Each host has a folder in it, and holds a lock there while it lives. A folder whose lock is
//! free was left by a host that was killed, and is swept.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::os;

const LOCK: &str = "toolbay.lock";
const HOST_PREFIX: &str = "host-";

pub(in crate::plugins) struct Cache {
    root: PathBuf,
    own: PathBuf,
    lock: Mutex<Option<File>>,
    shelves: AtomicU64,
}

/// A folder in the cache, which is removed when this is dropped.
pub(in crate::plugins) struct Shelf {
    path: PathBuf,
    _cache: Arc<Cache>,
}

impl Cache {
    pub(in crate::plugins) fn open(root: PathBuf) -> Result<Self, String> {
        let nanos = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let own = root.join(format!("{HOST_PREFIX}{}-{nanos:x}", std::process::id()));
        let lock = claim(&root, &own).map_err(|error| trouble(&root, &error))?;
        let cache = Self { root, own, lock: Mutex::new(Some(lock)), shelves: AtomicU64::new(1) };
        if os::forbids_programs(&cache.own) {
            return Err(cache.trouble(&io::Error::other("it is mounted noexec")));
        }
        Ok(cache)
    }

    pub(in crate::plugins) fn root(&self) -> &Path {
        &self.root
    }

    pub(in crate::plugins) fn shelf(self: &Arc<Self>) -> Result<Shelf, String> {
        let path = self.own.join(self.shelves.fetch_add(1, Ordering::Relaxed).to_string());
        self.mend()
            .and_then(|()| os::create_private_dir(&path))
            .map_err(|error| self.trouble(&error))?;
        Ok(Shelf { path, _cache: self.clone() })
    }

    pub(in crate::plugins) fn trouble(&self, error: &io::Error) -> String {
        trouble(&self.root, error)
    }

    /// A cleaner may have taken this host's folder, and one without a lock would never be swept.
    fn mend(&self) -> io::Result<()> {
        match &mut *self.lock.lock() {
            Some(lock) if !self.own.join(LOCK).exists() => *lock = claim(&self.root, &self.own)?,
            Some(_) => {}
            None => return Err(io::Error::other("the host has shut down")),
        }
        Ok(())
    }

    pub(in crate::plugins) fn clear(&self) {
        drop(self.lock.lock().take());
        remove_host(&self.own);
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        self.clear();
    }
}

impl Shelf {
    pub(in crate::plugins) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Shelf {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

fn trouble(root: &Path, error: &io::Error) -> String {
    let root = root.display();
    format!("the cache folder {root} cannot be used: {error}; set TOOLBAY_CACHE to another folder")
}

/// Sweeps, then makes and locks this host's folder.
fn claim(root: &Path, own: &Path) -> io::Result<File> {
    os::create_private_dir(root)?;
    // One host at a time, so that none sweeps a folder between its making and its locking.
    let turn = File::options().create(true).append(true).read(true).open(root.join(LOCK))?;
    turn.lock()?;
    for entry in fs::read_dir(root)?.flatten() {
        let is_hosts = entry.file_name().to_string_lossy().starts_with(HOST_PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_dir());
        let is_free = |lock: File| lock.try_lock().is_ok();
        if is_hosts && File::options().write(true).open(entry.path().join(LOCK)).is_ok_and(is_free)
        {
            remove_host(&entry.path());
        }
    }
    os::create_private_dir(own)?;
    let lock = File::create_new(own.join(LOCK))?;
    lock.lock()?;
    // A process that forks at this moment would otherwise keep the turn.
    let _ = turn.unlock();
    Ok(lock)
}

/// The lock goes last, so that what cannot be removed yet, such as a mapped DLL, is swept later.
fn remove_host(folder: &Path) {
    let shelves = fs::read_dir(folder).into_iter().flatten().flatten();
    let shelves = shelves.filter(|entry| entry.file_name() != LOCK);
    if shelves.filter(|shelf| fs::remove_dir_all(shelf.path()).is_err()).count() == 0 {
        let _ = fs::remove_dir_all(folder);
    }
}
