//! `toolbay new`: a plugin project that builds at once.
//!
//! Invariant: it overwrites nothing, and a failure leaves no half of a project.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use anyhow::Context;
use clap::ValueEnum;

use crate::{exit, logging};

/// The SDK's files, each with its text. There are none if the SDK is to come from a registry.
const SDK: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));
const WORKFLOW: &str = ".github/workflows/build.yml";

#[derive(clap::Args)]
pub struct Args {
    /// The folder to make. Its last part is the plugin's name: letters, digits, `_` and `-`
    name: PathBuf,

    /// The language
    #[arg(long, default_value = "rust")]
    lang: Language,
}

#[derive(ValueEnum, Clone, Copy)]
enum Language {
    Rust,
    C,
}

pub fn run(Args { name: folder, lang }: Args) -> anyhow::Result<ExitCode> {
    let name = plugin_name(&folder)?;
    let shown = folder.display().to_string();
    let existed = folder.symlink_metadata().is_ok();
    if existed && !folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(exit::usage(format!(
            "{shown} exists and is not an empty folder; choose another name"
        )));
    }
    let files = files(&name, lang);
    write(&folder, &files)
        .inspect_err(|_| undo(&folder, existed))
        .with_context(|| format!("cannot write the project {shown}"))?;

    let (source, test) = match lang {
        Language::Rust => ("src/lib.rs", "cargo test"),
        Language::C => ("plugin.c", "make test"),
    };
    let quoted = shlex::try_quote(&shown).unwrap_or_default();
    logging::say(&format!(
        "Made {shown}. Its tool is in {source}, and `{test}` tests it. Next:\n\n  \
         toolbay dev {quoted}    # call it at a prompt, and reload it on save\n  \
         toolbay add {quoted}    # put it into the plugins folder"
    ));
    Ok(ExitCode::SUCCESS)
}

fn plugin_name(folder: &Path) -> anyhow::Result<String> {
    let path = std::path::absolute(folder).unwrap_or_default();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_valid = name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
    if !is_valid {
        return Err(exit::usage(format!(
            "{name:?} cannot be a plugin's name; use up to 64 ASCII letters, digits, `_` and `-`, and begin with a letter"
        )));
    }
    if matches!(
        &*name.replace('_', "-"),
        "toolbay-abi" | "toolbay-plugin-api" | "toolbay-plugin-macros"
    ) {
        return Err(exit::usage(format!(
            "{name} is the name of a part of the SDK; choose another"
        )));
    }
    Ok(name.into())
}

fn files(name: &str, language: Language) -> Vec<(String, String)> {
    let (templates, sdk): (&[_], _) = match language {
        Language::Rust => (
            &[
                ("Cargo.toml", include_str!("templates/cargo.toml.in")),
                ("src/lib.rs", include_str!("templates/lib.rs.in")),
                (WORKFLOW, include_str!("templates/rust.yml.in")),
                (".gitignore", "/target/\n"),
            ],
            SDK,
        ),
        Language::C => (
            &[
                ("Makefile", include_str!("templates/makefile.in")),
                ("plugin.c", include_str!("templates/plugin.c.in")),
                ("test.c", include_str!("templates/test.c.in")),
                ("toolbay.h", toolbay_abi::HEADER),
                (WORKFLOW, include_str!("templates/c.yml.in")),
                (".gitignore", "/build/\n"),
            ],
            &[][..],
        ),
    };
    let dependency = match SDK {
        [] => concat!('"', env!("CARGO_PKG_VERSION"), '"'),
        _ => r#"{ path = "toolbay-sdk" } # A copy, so the project needs no checkout of toolbay."#,
    };
    let fill = |text: &str| text.replace("{{name}}", name).replace("{{sdk}}", dependency);
    let own = templates.iter().map(|(path, text)| ((*path).into(), fill(text)));
    own.chain(sdk.iter().map(|(path, text)| (format!("toolbay-sdk/{path}"), (*text).into())))
        .collect()
}

fn write(folder: &Path, files: &[(String, String)]) -> io::Result<()> {
    files.iter().try_for_each(|(path, text)| {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, text)
    })
}

/// The folder was empty or absent, so all that it holds is ours.
fn undo(folder: &Path, existed: bool) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let _ = fs::remove_dir_all(entry.path()).or_else(|_| fs::remove_file(entry.path()));
    }
    if !existed {
        let _ = fs::remove_dir(folder);
    }
}
