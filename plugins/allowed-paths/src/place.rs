//! A path that has been allowed, and the walk through what lies below it.

use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io, iter};

use cap_std::fs::{Dir, FileType, Metadata};

/// An allowed path. Use it as `place.dir.open(&place.inside)`. It displays as the caller spelt it.
#[derive(Clone)]
pub struct Place {
    /// A folder that no path or link can lead out of.
    pub dir: Arc<Dir>,
    /// The path from `dir`.
    pub inside: PathBuf,
    /// The absolute path, when it was checked. What is opened by it is not confined.
    pub real: PathBuf,
    shown: PathBuf,
}

/// What a walk found.
pub struct Entry {
    /// Where it is.
    pub place: Place,
    /// Its path from where the walk began.
    pub below: PathBuf,
    /// What it is. A link is not followed.
    pub kind: FileType,
}

impl Place {
    pub(crate) fn new(dir: Dir, inside: &Path, real: &Path, shown: &Path) -> Self {
        let inside = Path::new(".").components().chain(inside.components()).collect();
        Self { dir: Arc::new(dir), inside, real: real.into(), shown: shown.into() }
    }

    /// The place at `below` from here.
    pub fn join(&self, below: &Path) -> Self {
        // Unlike `Path::join`, this adds no separator for an empty path.
        let join = |path: &Path| path.components().chain(below.components()).collect();
        let shown = join(self.shown.strip_prefix(".").unwrap_or(&self.shown));
        Self { dir: self.dir.clone(), inside: join(&self.inside), real: join(&self.real), shown }
    }

    /// What is here now. A link is not followed.
    pub fn metadata(&self) -> io::Result<Metadata> {
        self.dir.symlink_metadata(&self.inside)
    }

    /// All that lies below this folder, sorted by path, in the sub-folders that `enter` agrees to.
    /// A sub-folder that cannot be read is followed by its error.
    pub fn walk(
        &self,
        mut enter: impl FnMut(&Entry) -> bool,
    ) -> io::Result<impl Iterator<Item = io::Result<Entry>>> {
        let mut pending: Vec<_> = self.children(Path::new(""))?.map(Ok).collect();
        Ok(iter::from_fn(move || {
            let entry = match pending.pop()? {
                Ok((below, kind)) => Entry { place: self.join(&below), below, kind },
                Err(unreadable) => return Some(Err(unreadable)),
            };
            if entry.kind.is_dir() && enter(&entry) {
                match self.children(&entry.below) {
                    Ok(children) => pending.extend(children.map(Ok)),
                    Err(cause) => {
                        pending.push(Err(io::Error::other(format!("{}: {cause}", entry.place))));
                    }
                }
            }
            Some(Ok(entry))
        }))
    }

    /// Last first, as a stack wants them.
    fn children(&self, below: &Path) -> io::Result<impl Iterator<Item = (PathBuf, FileType)>> {
        let mut children = Vec::new();
        for child in self.dir.read_dir(self.inside.join(below))? {
            let child = child?;
            // Some file systems leave the kind out of a listing.
            let kind = match child.file_type() {
                Ok(kind) if kind != FileType::unknown() => Ok(kind),
                _ => child.metadata().map(|metadata| metadata.file_type()),
            };
            children.extend(kind.map(|kind| (below.join(child.file_name()), kind)));
        }
        children.sort_by_cached_key(|(path, kind)| {
            format!("{}{}", path.display(), if kind.is_dir() { MAIN_SEPARATOR_STR } else { "" })
        });
        Ok(children.into_iter().rev())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_here = self.shown.as_os_str().is_empty();
        if is_here { f.write_str(".") } else { self.shown.display().fmt(f) }
    }
}
