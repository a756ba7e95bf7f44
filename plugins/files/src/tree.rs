//! What `list_files` and `search` share: which files count, and how findings are told.

use std::fmt::Display;
use std::path::Path;

use allowed_paths::Entry;
use globset::{GlobBuilder, GlobMatcher};
use toolbay_plugin_api::ToolError;

const NOISE: [&str; 3] = [".git", "target", "node_modules"];
const MOST_PROBLEMS: usize = 5;

/// Whether it is a folder that tools fill, and people do not read.
pub fn is_noise(entry: &Entry) -> bool {
    entry.kind.is_dir() && NOISE.iter().any(|name| entry.below.ends_with(name))
}

/// An optional glob. Without a `/`, it matches a name at any depth.
pub struct Filter(Option<GlobMatcher>);

impl Filter {
    pub fn new(glob: Option<&str>) -> Result<Self, ToolError> {
        let Some(glob) = glob.filter(|glob| !glob.is_empty()) else { return Ok(Self(None)) };
        let anywhere = if glob.contains('/') { "" } else { "**/" };
        let whole = format!("{anywhere}{}", glob.trim_start_matches("./"));
        let refuse = |why: &dyn Display| {
            ToolError::invalid_args(format_args!("{glob:?} is not a glob: {why}"))
        };
        // Compiling a huge one panics.
        if glob.len() > 200 {
            return Err(refuse(&"it is over 200 bytes long"));
        }
        match GlobBuilder::new(&whole).literal_separator(true).build() {
            Ok(glob) => Ok(Self(Some(glob.compile_matcher()))),
            Err(error) => Err(refuse(error.kind())),
        }
    }

    pub fn allows(&self, path: &Path) -> bool {
        self.0.as_ref().is_none_or(|glob| glob.is_match(path))
    }
}

/// Lines up to a limit, and what could not be looked at.
pub struct Findings {
    most: usize,
    lines: Vec<String>,
    problems: Vec<String>,
    problem_count: usize,
}

impl Findings {
    pub fn new(most: usize) -> Self {
        Self { most, lines: Vec::new(), problems: Vec::new(), problem_count: 0 }
    }

    pub fn add(&mut self, line: String) {
        self.lines.push(line);
    }

    pub fn add_problem(&mut self, problem: impl Display) {
        self.problem_count += 1;
        if self.problems.len() < MOST_PROBLEMS {
            self.problems.push(format!("[skipped {problem}]"));
        }
    }

    /// Whether there is more than can be told, so that looking on is pointless.
    pub fn is_cut(&self) -> bool {
        self.lines.len() > self.most
    }

    /// Tells them, with `noun` as the plural of what they are.
    pub fn tell(mut self, noun: &str) -> String {
        if self.is_cut() {
            self.lines.truncate(self.most);
            self.add(format!("[cut at {} {noun}: narrow the path or the pattern]", self.most));
        } else if self.lines.is_empty() {
            self.add(format!("[no {noun}]"));
        }
        if let more @ 1.. = self.problem_count - self.problems.len() {
            self.problems.push(format!("[skipped {more} more]"));
        }
        [self.lines, self.problems].concat().join("\n")
    }
}
