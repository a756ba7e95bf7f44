//! What differs between operating systems. Each platform offers the same names.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "not_linux.rs")]
mod pipes;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::fs::File;
use std::io;

pub(crate) use pipes::{Doorbell, widen};
#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

/// Takes this process's standard input and output for a protocol, and returns them in that order.
///
/// Whatever else then reads standard input finds it empty, and whatever else prints goes to
/// standard error. A program that speaks a protocol on these streams calls this once, before any
/// in-process plugin loads.
pub fn claim_stdio() -> io::Result<(File, File)> {
    take_stdio()
}

/// Maps a private copy for reading.
#[allow(unsafe_code)]
pub(crate) fn map_private_copy(file: &File) -> io::Result<memmap2::Mmap> {
    // SAFETY: the copy lies in a folder that only this host writes, and is never changed.
    unsafe { memmap2::Mmap::map(file) }
}
