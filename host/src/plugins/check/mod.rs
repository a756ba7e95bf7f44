//! Holds one file to the contract, with the loader and the workers that would serve it.
//!
//! Invariant: its code runs only in workers, under its own settings, and no tool is called but with
//! the manifest's own examples.

mod libraries;
mod report;
mod tools;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

pub use self::report::{Check, Report, Verdict};
use super::folder::{Found, PrivateCopy};
use super::generation::{Generation, Launch};
use super::site::Site;
use super::{PluginsBuilder, StartError, builder};
use crate::{Isolation, Settings, inspect};

/// How far a check goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Reads the file, and runs none of its code.
    File,
    /// As far as a host goes before it serves a plugin.
    Start,
    /// Every check.
    Whole,
}

/// Checks `file` under the settings of `host`. A check that cannot run after a failure is left out.
pub async fn check(host: PluginsBuilder, file: &Path, depth: Depth) -> Result<Report, StartError> {
    let file = builder::absolute(file)?;
    let (mut site, settings, _) = host.prepare()?;
    site.folders.insert(0, file.parent().unwrap_or(&file).to_owned());
    let (site, mut report) = (Arc::new(site), Report::default());
    if let Some(copy) = read(&file, &site, &mut report) {
        report.plugin = Some(copy.id.name.clone());
        report.version = Some(copy.id.version.to_string());
        let beside =
            |companion: &std::path::PathBuf| Some(file.with_file_name(companion.file_name()?));
        report.companions = copy.companions.iter().filter_map(beside).collect();
        if depth == Depth::Whole || depth == Depth::Start && settings.access(&copy.id.name).enabled
        {
            exercise(&site, &settings, &copy, depth, &mut report).await;
        }
        report.checks.push(libraries::check(&copy));
    }
    site.wind_up().await;
    Ok(report)
}

fn read(file: &Path, site: &Site, report: &mut Report) -> Option<Arc<PrivateCopy>> {
    const LARGEST_READ_AGAIN: u64 = 1 << 30;
    let format =
        || Check::passed("format", format!("a whole library for {}", std::env::consts::ARCH));
    let reason = match Found::at(file, &site.cache) {
        Some(Found::Plugin(copy)) => {
            let entry = format!("{} {}, on version 1 of the ABI", copy.id.name, copy.id.version);
            report.checks.extend([format(), Check::passed("entry", entry)]);
            return Some(copy);
        }
        Some(Found::Skipped(reason) | Found::Unusable(reason)) => format!("it {reason}"),
        None => "it does not exist; build it first".to_owned(),
    };
    let is_readable =
        file.metadata().is_ok_and(|stat| stat.is_file() && stat.len() <= LARGEST_READ_AGAIN);
    if is_readable && std::fs::read(file).is_ok_and(|bytes| inspect::is_library(&bytes)) {
        report.checks.extend([format(), Check::failed("entry", reason)]);
    } else {
        report.checks.push(Check::failed("format", reason));
    }
    None
}

async fn exercise(
    site: &Arc<Site>,
    settings: &Settings,
    copy: &Arc<PrivateCopy>,
    depth: Depth,
    report: &mut Report,
) {
    let name = &copy.id.name;
    let mut own = match settings.launch(name) {
        Ok(own) => own,
        Err(reason) => return report.checks.push(Check::failed("start", reason)),
    };
    own.isolation = Isolation::Process;
    let launch = || Arc::new(Launch::new(site, name, 0, copy.clone(), own.clone()));

    let first = launch();
    let generation = match start(&first).await {
        Ok(generation) => generation,
        Err(fault) if first.has_sent_manifest.load(Ordering::Relaxed) => {
            return report
                .checks
                .extend([Check::passed("start", "it started"), fault.named("manifest")]);
        }
        Err(fault) => return report.checks.push(fault.named("start")),
    };
    report.checks.push(Check::passed("start", "it started"));
    if depth == Depth::Start {
        return report.checks.push(tools::any_usable(&generation, settings.access(name)));
    }
    report.checks.push(tools::manifest(&generation));
    report.checks.extend(tools::check(&generation, settings.access(name)).await);

    let second = launch();
    let (stopped, started_again) = if generation.is_exclusive() {
        let stopped = stop(generation).await;
        (stopped, start(&second).await.map(|_| "it is exclusive, and started again after its stop"))
    } else {
        let started = start(&second).await.map(|_| "it started beside the first, as at a reload");
        let hint = "beside the first; if it holds a port or a lock, declare it `exclusive`";
        (stop(generation).await, started.map_err(|fault| fault.adding(format!("that was {hint}"))))
    };
    let started_again =
        started_again.map(|how| Check::passed("", how)).unwrap_or_else(|fault| fault);
    report.checks.extend([stopped, started_again.named("second-start")]);
}

/// The error is a check without a name.
async fn start(launch: &Arc<Launch>) -> Result<Arc<Generation>, Check> {
    let started = async {
        launch.vet()?;
        Generation::start(launch.clone()).await
    };
    started
        .await
        .map_err(|reason| Check::of("", fault_since(launch, 0), vec![format!("it {reason}")]))
}

async fn stop(generation: Arc<Generation>) -> Check {
    let launch = generation.launch.clone();
    if let Err(error) = generation.revive().await {
        return Check::failed("stop", error.to_string());
    }
    let crashes = launch.crashes.load(Ordering::Relaxed);
    drop((launch.last_error.lock().take(), launch.take_logged_error(), generation));
    launch.instances.wait().await;
    let fault = launch.last_error.lock().take();
    match (fault, launch.take_logged_error()) {
        (Some(fault), _) => Check::of("stop", fault_since(&launch, crashes), vec![fault]),
        (None, Some(line)) => {
            Check::of("stop", Verdict::Warning, vec![format!("it logged an error: {line}")])
        }
        (None, None) => Check::passed("stop", "it stopped cleanly"),
    }
}

fn fault_since(launch: &Launch, crashes: u64) -> Verdict {
    if launch.crashes.load(Ordering::Relaxed) > crashes {
        Verdict::Crashed
    } else {
        Verdict::Failed
    }
}
