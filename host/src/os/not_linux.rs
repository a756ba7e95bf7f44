//! What stands in for `linux` elsewhere.

use std::fs::File;
use std::io;

pub(crate) fn widen(_: &File) {}

/// Does nothing, so a worker's idle threads take turns to wait in `read`.
pub(crate) struct Doorbell;

impl Doorbell {
    pub(crate) fn on(_: &File) -> io::Result<Self> {
        Ok(Self)
    }

    pub(crate) fn wait(&self) {}

    pub(crate) fn hand_on(&self, _: bool) {}

    pub(crate) fn await_rest(_: &File) {}
}
