//! `write_file`.

use std::path::{self, Path};

use allowed_paths::AllowedPaths;
use toolbay_plugin_api::{State, ToolError, tool};

use crate::disk::{self, cannot};

/// Creates a file, and its folders, or replaces all that it holds. To change a part, use edit_file.
#[tool(
    label = "Write a file",
    dangerous,
    requires_filesystem,
    category = "files",
    validate = refuse_folder,
    display = r#"`Write ${args.path}`"#,
)]
pub fn write_file(
    /// The file to write.
    path: &Path,
    /// All of its new text.
    content: &str,
    allowed: State<AllowedPaths>,
) -> Result<String, ToolError> {
    let failed = cannot("write", path);
    let _turn = disk::take_turn();
    let place = allowed.locate(path).map_err(failed)?;
    disk::replace(&place, content.as_bytes()).map_err(failed)?;
    let unit = if content.len() == 1 { "byte" } else { "bytes" };
    Ok(format!("Wrote {} {unit} to {place}", content.len()))
}

fn refuse_folder(path: &Path, _content: &str) -> Result<(), &'static str> {
    let is_folder = path.to_string_lossy().ends_with(path::is_separator);
    if is_folder { Err("path names a folder; add the file's name") } else { Ok(()) }
}
