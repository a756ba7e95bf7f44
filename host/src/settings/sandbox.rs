//! What a sandbox grants. `worker::sandbox` enforces it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// What a confined plugin may do. What it does not grant is denied.
///
/// The system's programs and libraries, the plugin's own copy and its data folder are always
/// granted. Only Linux can enforce a sandbox: elsewhere, and in-process, a plugin that has one is
/// rejected and never runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sandbox {
    pub(crate) read: Vec<PathBuf>,
    pub(crate) write: Vec<PathBuf>,
    pub(crate) network: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) memory: Option<u64>,
}

impl Sandbox {
    /// A sandbox that grants nothing more.
    pub fn new() -> Self {
        Self::default()
    }

    /// Grants reading and running the file `path`, or all that lies in the folder `path`.
    #[must_use]
    pub fn read(mut self, path: impl Into<PathBuf>) -> Self {
        self.read.push(path.into());
        self
    }

    /// Grants what [`read`](Self::read) does, and changing, creating and removing files there.
    #[must_use]
    pub fn write(mut self, path: impl Into<PathBuf>) -> Self {
        self.write.push(path.into());
        self
    }

    /// Grants the network: any address, loopback included.
    #[must_use]
    pub fn network(mut self, granted: bool) -> Self {
        self.network = granted;
        self
    }

    /// Bounds the private memory of the worker, and of each process that it starts: 16 MiB or more.
    #[must_use]
    pub fn memory(mut self, bytes: u64) -> Self {
        self.memory = Some(bytes);
        self
    }
}
