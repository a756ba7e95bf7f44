//! Follows a path as the kernel does, and remembers the way.
//!
//! Whoever may write to a folder on the way decides where the path leads next time.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

/// As many links as the kernel follows.
const MAX_LINKS: usize = 40;

/// Where a path leads. Its end need not exist.
pub(super) struct Route {
    /// Absolute, and free of links and `..`.
    pub(super) end: PathBuf,
    /// Every entry that was looked up, each in a folder that is free of links.
    steps: Vec<PathBuf>,
    links: Vec<PathBuf>,
}

impl Route {
    pub(super) fn of(path: &Path) -> Result<Self, String> {
        let mut route = Self { end: PathBuf::new(), steps: Vec::new(), links: Vec::new() };
        let followed = std::path::absolute(path).and_then(|path| route.follow(&path));
        followed.map(|()| route).map_err(|error| {
            format!("the sandbox cannot follow the path {path:?}: {error}; correct the path")
        })
    }

    fn follow(&mut self, path: &Path) -> io::Result<()> {
        for part in path.components() {
            match part {
                Component::RootDir => self.end = PathBuf::from("/"),
                Component::ParentDir => drop(self.end.pop()),
                Component::CurDir | Component::Prefix(_) => {}
                Component::Normal(name) => self.enter(self.end.join(name))?,
            }
        }
        Ok(())
    }

    fn enter(&mut self, entry: PathBuf) -> io::Result<()> {
        self.steps.push(entry.clone());
        let Ok(target) = fs::read_link(&entry) else {
            self.end = entry;
            return Ok(());
        };
        self.links.push(entry);
        if self.links.len() > MAX_LINKS {
            return Err(io::Error::from_raw_os_error(libc::ELOOP));
        }
        self.follow(&target)
    }

    /// Whether this leads to `other`, or into it.
    pub(super) fn ends_in(&self, other: &Self) -> bool {
        lies_in(&self.end, &other.end)
    }

    /// Whether one who may write to `grant` can change what is found here, or at anything below.
    pub(super) fn is_open_to(&self, grant: &Self) -> bool {
        self.ends_in(grant)
            || grant.ends_in(self)
            || self.steps.iter().any(|step| is_entry_of(step, grant))
    }

    /// A link on the way that one who may write to `grant` could have made.
    pub(super) fn link_in(&self, grant: &Self) -> Option<&Path> {
        self.links.iter().map(PathBuf::as_path).find(|link| is_entry_of(link, grant))
    }
}

fn is_entry_of(entry: &Path, grant: &Route) -> bool {
    entry.parent().is_some_and(|folder| lies_in(folder, &grant.end))
}

/// Landlock knows a file by its inode, so a bind mount or a hard link is the same file.
fn lies_in(path: &Path, place: &Path) -> bool {
    let inode = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    path.starts_with(place)
        || inode(place).is_some_and(|place| path.ancestors().any(|p| inode(p) == Some(place)))
}
