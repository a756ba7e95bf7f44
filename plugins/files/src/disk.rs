//! Opens a file for reading, and replaces one in a single step.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use allowed_paths::Place;
use cap_std::fs::{File, Metadata, OpenOptions};
use toolbay_plugin_api::{Context, ToolError};

use crate::os;

/// Puts what was tried, and on what, before a cause.
pub fn cannot(verb: &str, path: &Path) -> impl Fn(io::Error) -> ToolError + Copy {
    move |cause| match path.as_os_str().is_empty() {
        true => ToolError::invalid_args("path is empty"),
        false => ToolError::failed(format_args!("cannot {verb} {}: {cause}", path.display())),
    }
}

/// An ordinary file, whose reads fail once the call is cancelled.
pub struct Reader<'a>(File, &'a Context);

impl<'a> Reader<'a> {
    pub fn open(place: &Place, context: &'a Context) -> io::Result<Self> {
        // Before, as opening a device can act on it; and after, as it may have been swapped.
        require_ordinary(&place.metadata()?)?;
        let mut options = OpenOptions::new();
        os::never_wait(options.read(true));
        let file = place.dir.open_with(&place.inside, &options)?;
        require_ordinary(&file.metadata()?)?;
        Ok(Self(file, context))
    }
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(file, context) = self;
        if context.is_cancelled() { Err(io::Error::other("cancelled")) } else { file.read(buffer) }
    }
}

/// All the bytes, unless there are more than `most_mib` MiB.
pub fn read_whole(reader: impl Read, most_mib: u64) -> io::Result<Vec<u8>> {
    let (most, mut bytes) = (most_mib << 20, Vec::new());
    if reader.take(most + 1).read_to_end(&mut bytes)? as u64 > most {
        return Err(io::Error::other(format!("it is larger than the limit of {most_mib} MiB")));
    }
    Ok(bytes)
}

/// A model's calls run in parallel. Without turns, one edit of a file could undo another.
pub fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes a draft beside the file, and renames it over the file.
pub fn replace(place: &Place, bytes: &[u8]) -> io::Result<()> {
    let old = replaceable(place)?;
    let (Some(parent), Some(name)) = (place.inside.parent(), place.inside.file_name()) else {
        return Err(io::ErrorKind::IsADirectory.into());
    };
    place.dir.create_dir_all(parent)?;
    let folder = place.dir.open_dir(parent)?;

    let draft = format!(".toolbay-{:016x}.tmp", RandomState::new().hash_one(name));
    let mut options = OpenOptions::new();
    options.write(true).create_new(true);
    if old.is_some() {
        os::keep_private(&mut options);
    }
    fill(folder.open_with(&draft, &options)?, bytes, old)
        .and_then(|()| folder.rename(&draft, &folder, name))
        .inspect_err(|_| _ = folder.remove_file(&draft))
}

/// The file that is there now, if any.
fn replaceable(place: &Place) -> io::Result<Option<Metadata>> {
    let old = match place.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        found => found?,
    };
    require_ordinary(&old)?;
    // A rename would go round this protection.
    if old.permissions().readonly() {
        return Err(io::Error::other("it is read-only; make it writable first"));
    }
    Ok(Some(old))
}

fn fill(mut draft: File, bytes: &[u8], old: Option<Metadata>) -> io::Result<()> {
    draft.write_all(bytes)?;
    if let Some(old) = old {
        os::keep_owner(&draft, &old);
        draft.set_permissions(old.permissions())?;
    }
    draft.sync_all()
}

fn require_ordinary(metadata: &Metadata) -> io::Result<()> {
    if metadata.is_file() {
        Ok(())
    } else if metadata.is_dir() {
        Err(io::Error::other("it is a folder; list_files shows what is in it"))
    } else {
        Err(io::Error::other("it is a FIFO, a socket or a device, not an ordinary file"))
    }
}
