//! Builds a project by its Makefile's default target, and finds the libraries that it leaves.

use std::collections::BTreeMap;
use std::env::consts::DLL_SUFFIX;
use std::path::{Path, PathBuf};

use tokio::process::Command;
use walkdir::WalkDir;

use super::{BuildError, Built, Profile, Sources, c, command, is_clutter, is_library};

pub const NAMES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

const SOURCE_ENDINGS: &[&str] = &[
    "akefile", ".mk", ".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".inc", ".m", ".s", ".S",
    ".go", "go.mod", ".zig", ".rs",
];

#[derive(Default)]
pub struct Makefile {
    /// The profile of what lies in the folder, if that is known to be sound. Make goes by times
    /// alone, and would keep what other flags or older sources made.
    made_with: Option<Profile>,
}

impl Makefile {
    pub fn doubt(&mut self) {
        self.made_with = None;
    }

    pub async fn build(&mut self, folder: &Path, profile: Profile) -> Result<Built, BuildError> {
        let (name, other) = match profile {
            Profile::Debug => ("debug", "release"),
            Profile::Release => ("release", "debug"),
        };
        let mut make = Command::new("make");
        make.current_dir(folder).arg("-s").env("PROFILE", name);
        if std::env::var_os("CFLAGS").is_none() {
            make.env("CFLAGS", c::flags(profile));
        }
        if self.made_with != Some(profile) {
            make.arg("-B");
        }
        let warnings = command::compile(&mut make, "install make").await?;
        self.made_with = Some(profile);

        let libraries = libraries_in(folder, other);
        if libraries.is_empty() {
            return Err(BuildError(format!(
                "make left no {DLL_SUFFIX} file in {} or two levels below; let the Makefile's first target build the plugin",
                folder.display()
            )));
        }
        Ok(Built { libraries, warnings })
    }
}

pub fn sources(folder: &Path) -> Sources {
    let folders = [folder.to_owned()].into();
    Sources { folders, depth: usize::MAX, endings: SOURCE_ENDINGS, ..Sources::default() }
}

/// The newest library of each name that is for this platform, and not in a folder called `skipped`.
fn libraries_in(folder: &Path, skipped: &str) -> Vec<PathBuf> {
    let walk = WalkDir::new(folder).max_depth(3).into_iter();
    let entries = walk.filter_entry(|entry| {
        !is_clutter(entry) && (entry.depth() == 0 || entry.file_name() != skipped)
    });
    let mut found: Vec<_> = entries
        .flatten()
        .filter(|entry| entry.file_name().to_string_lossy().to_lowercase().contains(DLL_SUFFIX))
        .map(walkdir::DirEntry::into_path)
        .filter(|path| is_library(path) && path.is_file())
        .collect();
    found.sort_by_cached_key(|path| path.metadata().and_then(|data| data.modified()).ok());
    let by_name = found.into_iter().map(|path| (path.file_name().map(ToOwned::to_owned), path));
    by_name.collect::<BTreeMap<_, _>>().into_values().collect()
}
