//! The systems that cannot enforce a sandbox, and so refuse every one.

use std::path::{Path, PathBuf};

use crate::Sandbox;

pub(crate) fn vet(
    _sandbox: &Sandbox,
    _cache: &Path,
    _settings_file: Option<&Path>,
    _plugin_folders: &[PathBuf],
) -> Result<Vec<String>, String> {
    Err(refusal())
}

pub(crate) fn confine(_: &Sandbox, _read: &[&Path], _write: &[&Path]) -> Result<(), String> {
    Err(refusal())
}

fn refusal() -> String {
    format!(
        "the sandbox cannot be enforced on {}; \
         run toolbay on Linux, or remove `sandbox` if you trust the plugin",
        std::env::consts::OS
    )
}
