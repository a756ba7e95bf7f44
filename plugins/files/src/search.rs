//! `search`: a regular expression over files, with ripgrep's libraries.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use allowed_paths::{AllowedPaths, Place};
use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkMatch};
use toolbay_plugin_api::{Context, State, ToolError, json, tool};

use crate::disk::{Reader, cannot};
use crate::tree::{Filter, Findings, is_noise};

const MOST_MATCHES: usize = 50;
/// A line is searched whole, so this bounds the memory.
const MOST_LINE_MIB: usize = 16;
const EXCERPT_BYTES: usize = 300;

/// Finds up to 50 lines that match a regular expression, as `path:line:text`.
///
/// It skips binary files, links, .git, target and node_modules.
#[tool(
    label = "Search files",
    read_only,
    requires_filesystem,
    category = "files",
    display = r#"`Search ${args.path ?? "."} for ${args.pattern}`"#,
    examples = [json!({ "pattern": "TODO|FIXME", "include": "*.md" })],
)]
pub fn search(
    /// A regular expression, matched within one line. It has no look-around or backreferences.
    pattern: &str,
    /// The folder or file to search: the working folder by default.
    path: Option<PathBuf>,
    /// A glob that names must match, such as `*.rs`, or paths, such as `src/**/*.rs`.
    include: Option<String>,
    /// Whether upper and lower case differ: false by default.
    case_sensitive: Option<bool>,
    allowed: State<AllowedPaths>,
    context: Context,
) -> Result<String, ToolError> {
    let path = path.as_deref().unwrap_or(Path::new("."));
    let (failed, filter) = (cannot("search", path), Filter::new(include.as_deref())?);
    let mut search = Search::new(pattern, case_sensitive.unwrap_or(false), &context)?;
    let top = allowed.locate(path).map_err(failed)?;

    if top.metadata().map_err(failed)?.is_dir() {
        search.folder(&top, &filter).map_err(failed)?;
    } else if search.file(&top).map_err(failed)? == Kind::Binary {
        return Err(failed(io::Error::other("it is a binary file")));
    }
    Ok(search.findings.tell("matches"))
}

struct Search<'a> {
    regex: RegexMatcher,
    searcher: Searcher,
    findings: Findings,
    context: &'a Context,
}

#[derive(PartialEq)]
enum Kind {
    Text,
    Binary,
}

impl<'a> Search<'a> {
    fn new(pattern: &str, case_sensitive: bool, context: &'a Context) -> Result<Self, ToolError> {
        let unusable = |why: &dyn Display| {
            ToolError::invalid_args(format_args!("pattern is not usable: {why}"))
        };
        // The matcher would quote the pattern inside brackets of its own.
        regex_syntax::ast::parse::Parser::new().parse(pattern).map_err(|why| unusable(&why))?;
        let regex = RegexMatcherBuilder::new()
            .case_insensitive(!case_sensitive)
            .multi_line(true)
            .crlf(true)
            .size_limit(10 << 20)
            .dfa_size_limit(10 << 20)
            .build(pattern)
            .map_err(|why| unusable(&why))?;
        let searcher = SearcherBuilder::new()
            .line_terminator(LineTerminator::crlf())
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MOST_LINE_MIB << 20))
            .build();
        Ok(Self { regex, searcher, findings: Findings::new(MOST_MATCHES), context })
    }

    fn folder(&mut self, top: &Place, filter: &Filter) -> io::Result<()> {
        for entry in top.walk(|folder| !is_noise(folder))? {
            match entry {
                _ if self.context.is_cancelled() => return Err(io::Error::other("cancelled")),
                _ if self.findings.is_cut() => break,
                Ok(entry) if entry.kind.is_file() && filter.allows(&entry.below) => {
                    if let Err(cause) = self.file(&entry.place) {
                        self.findings.add_problem(format_args!("{}: {cause}", entry.place));
                    }
                }
                Ok(_) => {}
                Err(unreadable) => self.findings.add_problem(unreadable),
            }
        }
        Ok(())
    }

    fn file(&mut self, place: &Place) -> io::Result<Kind> {
        let Self { regex, searcher, findings, context } = self;
        let mut sink = Matches { place, regex, findings, kind: Kind::Text };
        match searcher.search_reader(&*regex, Reader::open(place, context)?, &mut sink) {
            // The searcher tells of its heap limit in these words alone.
            Err(error) if error.to_string().contains("allocation limit") => {
                Err(io::Error::other(format!("it has a line of over {MOST_LINE_MIB} MiB")))
            }
            searched => searched.map(|()| sink.kind),
        }
    }
}

/// Receives one file's matches.
struct Matches<'a> {
    place: &'a Place,
    regex: &'a RegexMatcher,
    findings: &'a mut Findings,
    kind: Kind,
}

impl Sink for Matches<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        let (line, number) = (found.bytes(), found.line_number().unwrap_or_default());
        let at = self.regex.find(line).ok().flatten().map_or(0, |span| span.start());
        self.findings.add(format!("{}:{number}:{}", self.place, excerpt(line, at)));
        Ok(!self.findings.is_cut())
    }

    fn binary_data(&mut self, _: &Searcher, _offset: u64) -> io::Result<bool> {
        self.kind = Kind::Binary;
        Ok(false)
    }
}

/// The part of a line around the match at `at`, with `…` where it is cut.
fn excerpt(line: &[u8], at: usize) -> String {
    let line = String::from_utf8_lossy(line.trim_ascii_end());
    let start = at.saturating_sub(EXCERPT_BYTES / 3).min(line.len().saturating_sub(EXCERPT_BYTES));
    let (start, end) =
        (line.floor_char_boundary(start), line.floor_char_boundary(start + EXCERPT_BYTES));
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", mark(start > 0), &line[start..end], mark(end < line.len()))
}
