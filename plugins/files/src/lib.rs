//! File tools for a coding agent: plain functions that share the plugin's settings.
//!
//! Invariants: every path goes through [`AllowedPaths`], no file's size decides how much memory is
//! used, and a file is replaced whole or not at all.

mod disk;
mod edit;
mod list;
#[cfg_attr(unix, path = "os/unix.rs")]
#[cfg_attr(windows, path = "os/windows.rs")]
mod os;
mod read;
mod search;
#[cfg(test)]
mod tests;
mod tree;
mod write;

use allowed_paths::AllowedPaths;
use toolbay_plugin_api::{Plugin, Setup, State, ToolError, export, tools};

fn start(setup: &Setup) -> Result<Plugin, ToolError> {
    let allowed = State::new(AllowedPaths::from_settings(setup)?);
    let tools = tools![
        allowed => read::read_file, write::write_file, edit::edit_file, list::list_files, search::search
    ];
    Ok(Plugin::new(tools).description("Reads, writes, edits, lists and searches files."))
}

export!(start = start);
