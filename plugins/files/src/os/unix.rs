//! What opening and replacing a file takes on Unix.

use std::os::unix::fs::fchown;

use cap_std::fs::{File, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};

/// Opening a FIFO would wait for a writer, for ever.
pub fn never_wait(options: &mut OpenOptions) {
    options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
}

/// The draft of a private file must never be open to others.
pub fn keep_private(options: &mut OpenOptions) {
    options.mode(0o600);
}

/// As far as this user may: only root gives a file away.
pub fn keep_owner(draft: &File, old: &Metadata) {
    _ = fchown(draft, None, Some(old.gid()));
    _ = fchown(draft, Some(old.uid()), None);
}
