//! `list_files`.

use std::io;
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};

use allowed_paths::{AllowedPaths, Entry};
use toolbay_plugin_api::{Context, State, ToolError, json, tool};

use crate::disk::cannot;
use crate::tree::{Filter, Findings, is_noise};

const DEFAULT_DEPTH: usize = 3;
const MOST_ENTRIES: usize = 200;

/// Lists up to 200 files and folders, sorted. It skips .git, target and node_modules.
#[tool(
    label = "List files",
    read_only,
    requires_filesystem,
    category = "files",
    display = r#"`List ${args.pattern ?? "files"} in ${args.path ?? "."}`"#,
    examples = [json!({ "pattern": "*.md", "max_depth": 1 })],
)]
pub fn list_files(
    /// The folder to list: the working folder by default.
    path: Option<PathBuf>,
    /// A glob that names must match, such as `*.rs`, or paths, such as `src/**/*.rs`.
    pattern: Option<String>,
    /// How many levels to show: 3 by default.
    #[schemars(range(min = 1))]
    max_depth: Option<usize>,
    allowed: State<AllowedPaths>,
    context: Context,
) -> Result<String, ToolError> {
    let path = path.as_deref().unwrap_or(Path::new("."));
    let (failed, filter) = (cannot("list", path), Filter::new(pattern.as_deref())?);
    let top = allowed.locate(path).map_err(failed)?;
    if !top.metadata().map_err(failed)?.is_dir() {
        return Err(failed(io::Error::other("it is not a folder")));
    }

    let max_depth = max_depth.unwrap_or(DEFAULT_DEPTH);
    let is_deepest = |entry: &Entry| entry.below.components().count() >= max_depth;
    let (mut findings, mut goes_deeper) = (Findings::new(MOST_ENTRIES), false);
    for entry in top.walk(|folder| !is_noise(folder) && !is_deepest(folder)).map_err(failed)? {
        if context.is_cancelled() {
            return Err(ToolError::cancelled());
        }
        match entry {
            Ok(entry) if is_noise(&entry) => {}
            Ok(entry) => {
                goes_deeper |= entry.kind.is_dir() && is_deepest(&entry);
                if filter.allows(&entry.below) {
                    let mark = if entry.kind.is_dir() { MAIN_SEPARATOR_STR } else { "" };
                    findings.add(format!("{}{mark}", entry.place));
                }
            }
            Err(unreadable) => findings.add_problem(unreadable),
        }
        if findings.is_cut() {
            break;
        }
    }
    if goes_deeper {
        findings.add_problem(format_args!("what lies deeper than max_depth {max_depth}"));
    }
    Ok(findings.tell("entries"))
}
