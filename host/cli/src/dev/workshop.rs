//! Builds each project whenever its sources have changed, and hands the result to the host.
//!
//! Invariant: [`Workshop::settle`] answers only once every save before it has been built and loaded.

use std::time::{Instant, SystemTime};

use serde::Serialize;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use toolbay_host::Plugins;

use super::hints::Hints;
use super::news::{self, News};
use super::stage::{Shelf, Stage};
use super::stamps::{Change, Stamps};
use crate::logging;
use crate::project::{BuildError, Profile, Project};

/// A line to the task that builds. Clones share it.
#[derive(Clone)]
pub struct Workshop(mpsc::Sender<Request>);

/// How a project's latest build went.
#[derive(Clone, Default, Serialize)]
pub struct Verdict {
    pub project: String,
    /// The compiler's errors, if the build failed.
    pub errors: Option<String>,
    pub warnings: String,
    /// Why the host does not serve what was built.
    pub rejections: Vec<String>,
}

struct Request {
    rebuild: bool,
    reply: oneshot::Sender<Vec<Verdict>>,
}

/// A project, and what is known of its builds.
struct Bench {
    project: Project,
    shelf: Shelf,
    stamps: Stamps,
    /// The change that has not been built yet.
    owed: Change,
    has_been_good: bool,
    verdict: Verdict,
}

impl Workshop {
    pub fn open(projects: Vec<Project>, stage: &Stage, plugins: Plugins) -> (Self, JoinHandle<()>) {
        let benches = projects.into_iter().zip(stage.shelves()).map(Bench::new).collect();
        let (requests, queue) = mpsc::channel(64);
        (Self(requests), tokio::spawn(work(benches, plugins, queue)))
    }

    /// Waits until nothing is left to build.
    pub async fn settle(&self) -> Vec<Verdict> {
        self.ask(false).await
    }

    /// Builds every project although no source has changed, and waits for that.
    pub async fn rebuild(&self) -> Vec<Verdict> {
        self.ask(true).await
    }

    async fn ask(&self, rebuild: bool) -> Vec<Verdict> {
        let (reply, verdicts) = oneshot::channel();
        let _ = self.0.send(Request { rebuild, reply }).await;
        verdicts.await.unwrap_or_default()
    }
}

impl Verdict {
    pub fn is_good(&self) -> bool {
        self.errors.is_none() && self.rejections.is_empty()
    }
}

async fn work(mut benches: Vec<Bench>, plugins: Plugins, mut queue: mpsc::Receiver<Request>) {
    let (mut hints, mut news) = (Hints::new(), News::new(plugins.clone()));
    let mut changes = plugins.changes();
    let mut request: Option<Request> = None;
    loop {
        for bench in &mut benches {
            bench.owed = bench.owed.max(bench.stamps.look());
            while bench.owed != Change::None {
                bench.build(&plugins, &mut news).await;
            }
        }
        if let Some(request) = request.take() {
            news.tell_if_any().await;
            let _ =
                request.reply.send(benches.iter().map(|bench| bench.verdict(&plugins)).collect());
        }
        hints.watch(benches.iter().flat_map(|bench| &bench.stamps.folders));
        tokio::select! {
            () = hints.next() => {}
            true = changes.next() => news.tell_if_any().await,
            Some(next) = queue.recv() => {
                if next.rebuild {
                    benches.iter_mut().for_each(Bench::start_over);
                }
                request = Some(next);
            }
        }
    }
}

impl Bench {
    fn new((project, shelf): (Project, Shelf)) -> Self {
        let stamps = Stamps::new(project.sources());
        let verdict = Verdict { project: project.name().into(), ..Verdict::default() };
        Self { project, shelf, stamps, owed: Change::Edited, has_been_good: false, verdict }
    }

    fn start_over(&mut self) {
        self.project.doubt_last_build();
        self.owed = Change::Edited;
    }

    /// With the rejections of this moment, which new settings may have changed since the build.
    fn verdict(&self, plugins: &Plugins) -> Verdict {
        Verdict {
            rejections: news::rejections(plugins, &self.shelf.folder),
            ..self.verdict.clone()
        }
    }

    async fn build(&mut self, plugins: &Plugins, news: &mut News) {
        let name = self.project.name().to_owned();
        let (began, clock) = (SystemTime::now(), Instant::now());
        logging::say(&format!("building {name}"));
        let building =
            self.project.build(Profile::Debug, &self.shelf.scratch, logging::say_in_passing);
        let built = building.await.and_then(|built| {
            match self.shelf.stock(&built.libraries, self.project.is_cargo()) {
                Ok(()) => Ok(built),
                Err(cause) => Err(BuildError(format!(
                    "cannot put the build into {}: {cause}; see that TOOLBAY_CACHE has room",
                    self.shelf.folder.display()
                ))),
            }
        });
        if built.is_ok() {
            plugins.rescan().await;
        }
        let seconds = clock.elapsed().as_secs_f32();
        self.note_saves_since(began);

        match built {
            Ok(built) => {
                (self.verdict.errors, self.verdict.warnings) = (None, built.warnings);
                if !self.verdict.warnings.trim().is_empty() {
                    logging::say(&self.verdict.warnings);
                }
                let rejections = news::rejections(plugins, &self.shelf.folder);
                self.has_been_good |= rejections.is_empty();
                news.tell(&format!("built {name} in {seconds:.1} s"), &rejections).await;
            }
            // It may have met half a save, and the next build will tell.
            Err(_) if self.owed == Change::Edited => {}
            Err(errors) => {
                let serving = if self.has_been_good {
                    "the last good build serves"
                } else {
                    "save to try again"
                };
                logging::say(&format!("{errors}\n{name} does not build; {serving}"));
                (self.verdict.errors, self.verdict.warnings) =
                    (Some(errors.to_string()), String::new());
            }
        }
    }

    fn note_saves_since(&mut self, began: SystemTime) {
        self.stamps.follow(self.project.sources(), began);
        self.owed = match (self.owed, self.stamps.look()) {
            // A build that rewrites one of its own sources would otherwise never rest.
            (Change::Touched, Change::Touched) => Change::None,
            (_, change) => change,
        };
        if self.owed != Change::None {
            self.project.doubt_last_build();
        }
    }
}
