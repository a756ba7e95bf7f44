//! Keeps a plugin inside the folders that its `allowed_paths` setting names.
//!
//! A path is resolved, and then compared with the roots. That check alone could be outrun by a
//! link made after it, so it yields a [`Place`]: a handle to the root, from which nothing above
//! can be opened.

mod place;
mod resolve;
#[cfg(all(test, unix))]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

use cap_primitives::fs::open_dir_nofollow;
use cap_std::ambient_authority;
use cap_std::fs::Dir;
use toolbay_plugin_api::{Setup, ToolError, data};

pub use place::{Entry, Place};
use resolve::resolve;

/// A misspelt key must not lift the limit, so it stops the plugin.
#[data]
#[serde(deny_unknown_fields)]
struct Settings {
    #[serde(default)]
    allowed_paths: Vec<PathBuf>,
}

/// The folders that a plugin may use. With none, there is no limit.
pub struct AllowedPaths {
    /// Sorted, so that a root comes before the roots inside it.
    roots: Vec<PathBuf>,
}

impl AllowedPaths {
    /// Reads the plugin's `config`.
    pub fn from_settings(setup: &Setup) -> Result<Self, ToolError> {
        Self::new(&setup.config::<Settings>()?.allowed_paths)
    }

    fn new(folders: &[PathBuf]) -> Result<Self, ToolError> {
        let root = |folder: &PathBuf| match resolve(folder) {
            Ok(root) if root.is_dir() => Ok(root),
            _ => Err(ToolError::failed(format_args!(
                "`allowed_paths` names {folder:?}, which is not a folder; make it, or take it out"
            ))),
        };
        let mut roots = folders.iter().map(root).collect::<Result<Vec<_>, _>>()?;
        roots.sort();
        Ok(Self { roots })
    }

    /// Finds where `path` leads, whether or not something is there yet.
    pub fn locate(&self, path: &Path) -> io::Result<Place> {
        let real = resolve(path)?;
        let base = if self.roots.is_empty() {
            real.ancestors().skip(1).find(|folder| folder.is_dir()).unwrap_or(&real)
        } else {
            self.roots.iter().find(|root| real.starts_with(root)).ok_or_else(refusal)?
        };
        let dir = if self.roots.is_empty() { open_folder(base)? } else { open_root(base)? };
        let inside = real.strip_prefix(base).map_err(|_| refusal())?;
        Ok(Place::new(dir, inside, &real, path))
    }
}

/// It names neither the roots nor where the path leads.
fn refusal() -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, "it is outside the allowed paths")
}

fn open_folder(folder: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(folder, ambient_authority())
}

/// A root is opened for each call, as it may have been made anew. It may not have become a link.
fn open_root(root: &Path) -> io::Result<Dir> {
    let (Some(parent), Some(name)) = (root.parent(), root.file_name()) else {
        return open_folder(root);
    };
    open_dir_nofollow(&open_folder(parent)?.into_std_file(), name.as_ref()).map(Dir::from_std_file)
}
