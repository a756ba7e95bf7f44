//! `toolbay dev`: builds plugin projects, serves them to their author, and reloads them on save.
//!
//! Invariant: a build that fails changes nothing, so the last good one serves.
//!
//! `workshop` keeps the builds current, `shell` reads calls from a prompt or a pipe, and `serve`
//! takes them from an agent instead.

mod complete;
mod editor;
mod hints;
mod news;
mod serve;
mod shell;
mod stage;
mod stamps;
mod usage;
mod workshop;

use std::path::PathBuf;
use std::process::ExitCode;

use toolbay_host::Plugins;

use self::stage::Stage;
use self::workshop::Workshop;
use crate::options::Options;
use crate::project::Project;
use crate::session::Session;

#[derive(clap::Args)]
pub struct Args {
    /// A Cargo package or workspace, a folder with a Makefile or .c files, a .c file, or a library
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// Speak MCP on stdio instead of prompting, with a tool that reports on the build
    #[arg(long)]
    serve: bool,

    /// With --serve, add the tools that search and call, for clients that keep their first list
    #[arg(long, requires = "serve")]
    meta_tools: bool,

    /// Run tools that require confirmation without asking
    #[arg(short, long, conflicts_with = "serve")]
    yes: bool,
}

pub async fn run(args: Args, session: Session) -> anyhow::Result<ExitCode> {
    let projects = args.paths.iter().map(|path| Project::find(path));
    let projects = projects.collect::<anyhow::Result<Vec<_>>>()?;
    let stage = Stage::new(projects.len())?;
    let plugins = start(&session.options, &projects, &stage)?;
    let (workshop, task) = Workshop::open(projects, &stage, plugins.clone());

    let result = if args.serve {
        serve::run(session, &plugins, workshop, args.meta_tools).await
    } else {
        shell::run(session, &plugins, workshop, args.yes).await
    };
    // Awaited, so that the compiler is stopped before its folder goes.
    task.abort();
    let _ = task.await;
    plugins.shutdown().await;
    result
}

/// The builds come before any folder that was named, and the default folder is left out.
fn start(options: &Options, projects: &[Project], stage: &Stage) -> anyhow::Result<Plugins> {
    let home = options.plugins.first().map_or(projects[0].folder(), PathBuf::as_path);
    let usual_settings = Some(home.join("toolbay.toml")).filter(|file| file.exists());
    let staged = stage.shelves().map(|shelf| shelf.folder);
    let options = Options {
        plugins: staged.chain(options.plugins.iter().cloned()).collect(),
        config: options.config.clone().or(usual_settings),
        ..options.clone()
    };
    options.load()
}
