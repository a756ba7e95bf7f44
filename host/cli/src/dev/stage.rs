//! The private plugins folders that hold each project's last good build.
//!
//! Invariant: a library appears whole, and a stage that a killed `dev` left is swept by the next.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use tempfile::TempDir;

const LOCK: &str = "lock";

pub struct Stage {
    /// Held for as long as the stage is in use. First, as Windows removes no open file.
    _lock: File,
    root: TempDir,
    projects: usize,
}

/// One project's part of the stage.
pub struct Shelf {
    /// The folder that the host watches.
    pub folder: PathBuf,
    /// For the project's build.
    pub scratch: PathBuf,
}

/// Where `dev` keeps its stages and its history.
pub fn home() -> anyhow::Result<PathBuf> {
    let named = std::env::var_os("TOOLBAY_CACHE").filter(|folder| !folder.is_empty());
    let cache = named.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("toolbay")));
    let cache = cache.context("there is no cache folder; set TOOLBAY_CACHE")?;
    Ok(std::path::absolute(cache)?.join("dev"))
}

impl Stage {
    pub fn new(projects: usize) -> anyhow::Result<Self> {
        let home = home()?;
        Self::create(&home, projects).map_err(|cause| {
            let home = home.display();
            crate::exit::usage(format!(
                "cannot write to {home}: {cause}; set TOOLBAY_CACHE to a folder of your own"
            ))
        })
    }

    pub fn shelves(&self) -> impl Iterator<Item = Shelf> {
        (1..=self.projects).map(|number| Shelf {
            folder: self.root.path().join(format!("plugins-{number}")),
            scratch: self.root.path().join(format!("build-{number}")),
        })
    }

    fn create(home: &Path, projects: usize) -> io::Result<Self> {
        crate::os::create_private_folder(home)?;
        // So that no other `dev` sweeps between the making of a stage and its locking.
        let _turn = lock(home)?;
        sweep(home);
        let root = tempfile::Builder::new().prefix("stage-").tempdir_in(home)?;
        let stage = Self { _lock: lock(root.path())?, root, projects };
        for Shelf { folder, scratch } in stage.shelves() {
            fs::create_dir(folder)?;
            fs::create_dir(scratch)?;
        }
        Ok(stage)
    }
}

impl Shelf {
    /// Makes the folder hold these libraries and no others. `may_link` says that a later build will
    /// not write into these files, and so into what serves.
    pub fn stock(&self, libraries: &[PathBuf], may_link: bool) -> io::Result<()> {
        let names: Vec<&OsStr> = libraries.iter().filter_map(|file| file.file_name()).collect();
        let arriving = self.scratch.join("arriving");
        for (library, name) in libraries.iter().zip(&names) {
            // A rename onto another link to the same file leaves both.
            let _ = fs::remove_file(&arriving);
            // A link saves copying a debug build, which is large.
            if !may_link || fs::hard_link(library.canonicalize()?, &arriving).is_err() {
                fs::copy(library, &arriving)?;
            }
            fs::rename(&arriving, self.folder.join(name))?;
        }
        for entry in self.folder.read_dir()?.flatten() {
            if !names.contains(&&*entry.file_name()) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}

fn lock(folder: &Path) -> io::Result<File> {
    let file = File::create(folder.join(LOCK))?;
    // Where files cannot be locked, nothing is swept either.
    let _ = file.lock();
    Ok(file)
}

fn sweep(home: &Path) {
    for entry in home.read_dir().into_iter().flatten().flatten() {
        let is_stage = entry.file_name().as_encoded_bytes().starts_with(b"stage-");
        let is_free = |lock: File| lock.try_lock().is_ok();
        if is_stage && File::create(entry.path().join(LOCK)).is_ok_and(is_free) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
