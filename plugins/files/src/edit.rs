//! `edit_file`: replaces one piece of a file's text, and leaves every other byte as it was.

use std::io;
use std::path::Path;

use allowed_paths::AllowedPaths;
use toolbay_plugin_api::{Context, State, ToolError, tool};

use crate::disk::{self, Reader, cannot};

const MOST_MIB: u64 = 16;
const BOM: char = '\u{feff}';

/// Replaces one piece of a text file. The piece must occur exactly once.
#[tool(
    label = "Edit a file",
    dangerous,
    requires_filesystem,
    category = "files",
    display = r#"`Edit ${args.path}`"#
)]
pub fn edit_file(
    /// The file to change.
    path: &Path,
    /// The text to replace, with its exact spaces and without line numbers.
    #[schemars(length(min = 1))]
    old_text: &str,
    /// The text to put there.
    new_text: &str,
    allowed: State<AllowedPaths>,
    context: Context,
) -> Result<String, ToolError> {
    let edit = || {
        let _turn = disk::take_turn();
        let place = allowed.locate(path)?;
        let bytes = disk::read_whole(Reader::open(&place, &context)?, MOST_MIB)?;
        let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
        let text =
            text.ok_or_else(|| io::Error::other("it is binary, or its text is not UTF-8"))?;
        let (edited, line) = replace_once(text, old_text, new_text).map_err(io::Error::other)?;
        disk::replace(&place, edited.as_bytes())?;
        Ok(format!("Edited {place} at line {line}"))
    };
    edit().map_err(cannot("edit", path))
}

/// The new text, and the line of the change. A model sees neither a byte order mark nor a
/// carriage return, so the match ignores both.
fn replace_once(text: &str, old: &str, new: &str) -> Result<(String, usize), String> {
    let plain = text.replace("\r\n", "\n");
    let old = old.trim_start_matches(BOM).replace("\r\n", "\n");
    let at = find_once(&plain, &old)?;
    let (start, end) = (with_returns(text, at), with_returns(text, at + old.len()));

    let mut new = new.replace("\r\n", "\n");
    let line_end = text[start..].find('\n').map(|ahead| start + ahead).or(text.rfind('\n'));
    if line_end.is_some_and(|line_end| text[..line_end].ends_with('\r')) {
        new = new.replace('\n', "\r\n");
    }
    let new = if text[..start].ends_with(BOM) { new.trim_start_matches(BOM) } else { &new };
    Ok(([&text[..start], new, &text[end..]].concat(), line_of(&plain, at)))
}

fn find_once(text: &str, old: &str) -> Result<usize, String> {
    if old.is_empty() {
        return Err("old_text is empty; write_file replaces a whole file".into());
    }
    match (text.find(old), text.rfind(old)) {
        (Some(first), Some(last)) if first == last => Ok(first),
        (Some(first), Some(last)) => Err(format!(
            "old_text occurs {} times, first at line {} and last at line {}; add the lines around the one you mean",
            // Matches that overlap are counted as one.
            text.matches(old).count().max(2),
            line_of(text, first),
            line_of(text, last),
        )),
        _ => Err(match nearest(text, old) {
            Some(lines) => format!("old_text is not in it; the nearest text is:\n{lines}"),
            None => "old_text is not in it, nor anything like it; read the file again".into(),
        }),
    }
}

/// Where an offset into the text without carriage returns lies in `text`.
fn with_returns(text: &str, offset: usize) -> usize {
    let returns = text.match_indices("\r\n").enumerate();
    offset + returns.take_while(|(earlier, (at, _))| at - earlier < offset).count()
}

fn line_of(text: &str, offset: usize) -> usize {
    text[..offset].matches('\n').count() + 1
}

/// The numbered lines that are most like `old`, if any are. The bounds keep it quick.
fn nearest(text: &str, old: &str) -> Option<String> {
    const LEAST_LIKENESS: f64 = 0.5;
    const COMPARED_LINES: usize = 4;
    fn lines(text: &str, most: usize) -> Vec<&str> {
        text.lines().take(most).map(|line| &line[..line.floor_char_boundary(200)]).collect()
    }
    let (lines, wanted) = (lines(text, 50_000), lines(old.trim(), 40));
    let compared = &wanted[..wanted.len().min(COMPARED_LINES)];
    let likeness = |start: usize| {
        let pairs = lines[start..].iter().zip(compared);
        let sum: f64 = pairs.map(|(line, wanted)| strsim::sorensen_dice(line, wanted)).sum();
        sum / compared.len() as f64
    };
    let scores = (0..lines.len()).rev().map(|start| (start, likeness(start)));
    let (start, _) = scores
        .filter(|(_, likeness)| *likeness >= LEAST_LIKENESS)
        .max_by(|(_, one), (_, other)| one.total_cmp(other))?;
    let found = lines.iter().enumerate().skip(start).take(wanted.len());
    Some(found.map(|(index, line)| format!("{:>6}\t{line}\n", index + 1)).collect())
}
