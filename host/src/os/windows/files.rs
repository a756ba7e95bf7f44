//! Files, folders and the system's loader.

use std::fs::{File, Metadata};
use std::io;
use std::os::windows::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use libloading::os::windows::{LOAD_WITH_ALTERED_SEARCH_PATH, Library};
use notify::EventKindMask;

pub(crate) const WATCHED_EVENTS: EventKindMask = EventKindMask::CORE;

/// Tells a file or folder from another that has taken its name, by the time of its making.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileId(u64);

impl FileId {
    pub(crate) fn of(file: &Metadata) -> Self {
        Self(file.creation_time())
    }
}

/// The stat data that changes when a file does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp(FileId, u64, u64);

impl Stamp {
    pub(crate) fn of(file: &Metadata) -> Self {
        Self(FileId::of(file), file.len(), file.last_write_time())
    }
}

/// Opens for reading. Others may still write, rename and delete the file.
pub(crate) fn open_without_waiting(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// Makes a folder and its missing parents. It inherits the rights of the user's own folders.
pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    std::fs::create_dir_all(path)
}

/// Windows has no `noexec`.
pub(crate) fn forbids_programs(_: &Path) -> bool {
    false
}

/// Looks for the libraries that it needs beside it first.
///
/// # Safety
/// It runs the library's constructors.
#[allow(unsafe_code)]
pub(crate) unsafe fn open_library(file: &Path) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: the caller accepts the constructors.
    unsafe { Library::load_with_flags(file, LOAD_WITH_ALTERED_SEARCH_PATH) }.map(Into::into)
}

/// Does nothing, as [`open_library`] finds the libraries beside a plugin by itself.
pub(crate) struct SearchPath(#[expect(dead_code)] pub(crate) PathBuf);

impl SearchPath {
    pub(crate) fn announce(&self, _: &mut Command, _: impl Fn(&str) -> bool) {}

    pub(crate) fn fill(&self, _: &[PathBuf]) -> io::Result<()> {
        Ok(())
    }
}
