//! `toolbay add`: puts a library, or a project's release build, into the plugins folder.
//!
//! Invariant: a plugin that is refused changes nothing, and one that is added appears whole.

use std::collections::HashMap;
use std::env::consts::DLL_EXTENSION;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use anyhow::{Context, anyhow, bail};
use toolbay_host::__private::{Depth, Report, Verdict, check};
use toolbay_host::{FileState, FileStatus, Toolbox};

use crate::options::Options;
use crate::project::{Profile, Project};
use crate::results::Results;
use crate::session::Session;
use crate::specs::Specs;
use crate::{logging, status, text};

#[derive(clap::Args)]
pub struct Args {
    /// A library, a Cargo package or workspace, a folder with a Makefile or .c files, or a .c file
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// Start nothing: for a plugin that cannot start here, as when a running server holds its port or its secrets
    #[arg(long)]
    force: bool,
}

pub async fn run(args: Args, session: Session) -> anyhow::Result<ExitCode> {
    let Session { options, stdout, mut signals, .. } = session;
    let told = tokio::select! {
        told = add(&args, &options) => told?,
        signal = signals.next() => return Ok(signal.exit_code()),
    };
    Results::new(stdout).print(told).await?;
    Ok(ExitCode::SUCCESS)
}

async fn add(args: &Args, options: &Options) -> anyhow::Result<String> {
    let projects = args.paths.iter().map(|path| Project::find(path));
    let (mut plugins, mut companions, mut scratches) = (Vec::new(), Vec::new(), Vec::new());
    for mut project in projects.collect::<anyhow::Result<Vec<_>>>()? {
        let scratch =
            scratches.push_mut(tempfile::tempdir().context("cannot make a folder for the build")?);
        let built = project.build(Profile::Release, scratch.path(), logging::say_in_passing).await;
        let built =
            built.map_err(|errors| anyhow!("{} does not build:\n{errors}", project.name()))?;
        let (own, needed) = vet(&built.libraries, options, args.force).await?;
        plugins.extend(own);
        companions.extend(needed);
    }

    refuse_namesakes(companions.iter().chain(&plugins))?;

    let folder = std::path::absolute(options.folders()?.remove(0))?;
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let before = if args.force { None } else { Some(survey(options).await?.0) };
    // Companions first, so that a running host never meets a plugin without them.
    let files: Vec<_> = companions.iter().chain(&plugins).collect();
    place(&files, &folder).with_context(|| format!("cannot write to {}", folder.display()))?;

    let names: Vec<_> = files.iter().map(|file| name(file)).collect();
    let mut told = format!("Put {} into {}\n", names.join(", "), folder.display());
    let Some(before) = before else { return Ok(told) };
    let (after, statuses) = survey(options).await?;
    let added: Vec<_> =
        plugins.iter().filter_map(|file| Some(folder.join(file.file_name()?))).collect();
    for file in statuses.iter().filter(|status| added.contains(&status.file)) {
        if file.state != FileState::Loaded || !file.warnings.is_empty() {
            told.push_str(&status::describe(file, false));
        }
    }
    let changes = after.changes_since(&before);
    Ok(told
        + "Tools: "
        + if changes.is_empty() { "none added, changed or removed" } else { &changes })
}

/// The plugins among `libraries`, and the libraries beside them that they need.
async fn vet(
    libraries: &[PathBuf],
    options: &Options,
    force: bool,
) -> anyhow::Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let (mut plugins, mut companions, mut strangers) = (Vec::new(), Vec::new(), Vec::new());
    for library in libraries {
        let report =
            check(options.builder()?, library, if force { Depth::File } else { Depth::Start })
                .await?;
        let refusal =
            |why: String| anyhow!("{} is refused, and nothing was added: {why}", name(library));
        match (fault(&report), &report.plugin) {
            (Some(why), None) => strangers.push((library, refusal(why))),
            (Some(why), Some(_)) => {
                return Err(refusal(format!("{why}. To add it anyway, pass --force")));
            }
            _ if !library.extension().is_some_and(|it| it.eq_ignore_ascii_case(DLL_EXTENSION)) => {
                return Err(refusal(format!(
                    "a host looks only at names that end in .{DLL_EXTENSION}; rename it"
                )));
            }
            _ if name(library).starts_with('.') => {
                return Err(refusal("a host ignores hidden files; rename it".into()));
            }
            _ => {
                plugins.push(library.clone());
                companions.extend(report.companions);
            }
        }
    }
    if plugins.is_empty() {
        bail!(strangers.pop().map_or(anyhow!("the build made no library"), |(_, refusal)| refusal));
    }
    for (library, _) in strangers.iter().filter(|(library, _)| !companions.contains(library)) {
        logging::say(&format!("{} is left out, as it is no plugin", name(library)));
    }
    Ok((plugins, companions))
}

fn fault(report: &Report) -> Option<String> {
    Some(report.checks.iter().find(|check| check.verdict >= Verdict::Failed)?.notes.join("; "))
}

fn refuse_namesakes<'a>(files: impl Iterator<Item = &'a PathBuf>) -> anyhow::Result<()> {
    let mut by_name = HashMap::new();
    for file in files {
        if let Some(other) = by_name.insert(file.file_name(), file)
            && fs::read(other)? != fs::read(file)?
        {
            bail!(
                "two different files are called {}, and nothing was added; rename one",
                name(file)
            );
        }
    }
    Ok(())
}

/// What a host that started now would make of the folders.
async fn survey(options: &Options) -> anyhow::Result<(Specs, Vec<FileStatus>)> {
    let host = options.watch()?;
    let found = (Specs::of(&Toolbox::new().source(host.clone()).begin().await), host.status());
    host.shutdown().await;
    Ok(found)
}

/// Copies all the files under hidden names, and only then renames each.
fn place(files: &[&PathBuf], folder: &Path) -> io::Result<()> {
    let mut copies = Vec::new();
    for file in files {
        let hidden =
            tempfile::Builder::new().prefix(".adding-").tempfile_in(folder)?.into_temp_path();
        fs::copy(file, &hidden)?;
        copies.push((hidden, folder.join(file.file_name().unwrap_or_default())));
    }
    copies.into_iter().try_for_each(|(hidden, target)| Ok(hidden.persist(target)?))
}

fn name(file: &Path) -> String {
    text::one_line(&file.file_name().unwrap_or_default().to_string_lossy()).into()
}
