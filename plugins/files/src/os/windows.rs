//! What opening and replacing a file takes on Windows: nothing more. A folder holds no FIFO there,
//! and a new file gets its rights from its folder.

use cap_std::fs::{File, Metadata, OpenOptions};

pub fn never_wait(_: &mut OpenOptions) {}

pub fn keep_private(_: &mut OpenOptions) {}

pub fn keep_owner(_: &File, _: &Metadata) {}
