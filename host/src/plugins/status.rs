//! What became of each file, and why.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Weak;

use serde::{Serialize, Serializer};

use super::generation::Generation;
use crate::{Isolation, Sandbox};

/// One file of a plugins folder. It serializes as an entry of `toolbay status --json`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FileStatus {
    /// Where it lies.
    #[serde(serialize_with = "lossy")]
    pub file: PathBuf,
    /// What became of it.
    pub state: FileState,
    /// The name of its plugin, or of the second instance that runs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
    /// The version that the file declares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Why it is not loaded, and what to do. It reads after the file's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What is amiss but does not keep it from loading, such as a tool that was dropped.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Those of the warnings that say why one of its tools was dropped.
    #[serde(skip)]
    pub dropped: Vec<String>,
    /// The tools that it offers. A rejected update has those of the generation that serves on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<String>,
    /// The generation that serves, and older ones that runs still hold, newest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub generations: Vec<GenerationStatus>,
}

/// What became of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FileState {
    /// Its tools are offered.
    Loaded,
    /// Another file of the same plugin wins. It takes over when that one goes.
    Shadowed,
    /// It is no usable plugin, or it failed to start.
    Rejected,
    /// The settings keep it from running.
    Disabled,
    /// It is a folder, or a library that is no plugin.
    Skipped,
    /// It is about to start, or starting. After [`rescan`](super::Plugins::rescan), no file is.
    Starting,
}

/// One load of one plugin: fixed bytes, fixed settings.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct GenerationStatus {
    /// The version of its plugin.
    pub version: String,
    /// Whether new runs get it.
    pub current: bool,
    /// Where it really runs.
    pub isolation: Isolation,
    /// The sandbox in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Sandbox>,
    /// Its worker. There is none in-process, nor between a crash and the next call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// How many calls have reached it.
    pub calls: u64,
    /// How many of its workers have died or hung.
    pub crashes: u64,
    /// Its latest crash, timeout or failed restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_error: Option<String>,
}

impl FileStatus {
    pub(super) fn new(file: &Path, state: FileState, reason: Option<String>) -> Self {
        let (plugin, version, warnings, dropped, tools, generations) = Default::default();
        Self {
            file: file.to_owned(),
            state,
            plugin,
            version,
            reason,
            warnings,
            dropped,
            tools,
            generations,
        }
    }
}

impl fmt::Display for FileState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A file's status, with the generations whose figures are read when someone asks.
pub(super) struct Row {
    pub(super) status: FileStatus,
    pub(super) serving: Weak<Generation>,
    pub(super) older: Vec<Weak<Generation>>,
}

impl Row {
    pub(super) fn plain(status: FileStatus) -> Self {
        Self { status, serving: Weak::new(), older: Vec::new() }
    }

    pub(super) fn current(&self) -> FileStatus {
        let serving = self.serving.upgrade().map(|generation| generation.status(true));
        let older = self.older.iter().rev().filter_map(|old| Some(old.upgrade()?.status(false)));
        FileStatus {
            generations: serving.into_iter().chain(older).collect(),
            ..self.status.clone()
        }
    }
}

fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
