//! Keeps the right generation of one plugin running.
//!
//! Invariant: of a plugin's files, the best one that starts serves. A replacement that has not
//! started, or has failed to, changes nothing.
//!
//! Invariant: one start is in flight at a time, so a burst of replacements does not pile up.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::RwLock;

use super::Inbox;
use super::brief::{Brief, Candidate};
use crate::Offer;
use crate::plugins::folder::{Folders, Found};
use crate::plugins::generation::{Failure, Generation, Launch, Permit, Seat, take_over};
use crate::plugins::site::Site;
use crate::text::one_line;
use crate::worker::sandbox;

/// A start that is overtaken by a newer file may run this long, so that under a steady stream of
/// replacements some of them get to serve.
const OVERTAKEN_START: Duration = Duration::from_secs(1);

/// Each try interrupts an exclusive plugin that serves.
const MOST_HANDOVERS: u32 = 4;

pub(super) struct Slot {
    pub(super) name: String,
    pub(super) brief: Brief,
    pub(super) serving: Option<Serving>,
    /// The file that has not been tried yet, and should be.
    pub(super) next: Option<Candidate>,
    /// When it must be advanced, even if nothing changes.
    pub(super) due: Option<Instant>,
    starting: Option<Starting>,
    failures: Vec<(Arc<Launch>, Failure)>,
    /// Every launch that may still be running, oldest first.
    pub(super) history: Vec<(Weak<Launch>, Weak<Generation>)>,
    permit: Arc<Permit>,
    seat: Weak<Seat>,
}

pub(super) struct Serving {
    pub(super) file: Candidate,
    pub(super) generation: Arc<Generation>,
    /// Each with the name that the plugin knows it by.
    pub(super) offers: Vec<(String, Offer)>,
    pub(super) dropped: Vec<String>,
    pub(super) warnings: Vec<String>,
}

struct Starting {
    file: Candidate,
    launch: Arc<Launch>,
    warnings: Vec<String>,
    since: Instant,
    is_retry: bool,
}

/// What the catalog lends a slot to work with.
pub(super) struct Desk<'a> {
    pub(super) site: &'a Arc<Site>,
    pub(super) inbox: &'a Arc<Inbox>,
    pub(super) folders: &'a Folders,
    /// False while the settings file is changing: it may be about to forbid what would start.
    pub(super) may_start: bool,
    /// Why nothing may start, while the settings file has never been good.
    pub(super) veto: Option<&'a str>,
    pub(super) now: Instant,
}

#[derive(Default)]
struct Plan {
    untried: Option<Candidate>,
    /// The best file that has failed and is due another try.
    retry: Option<Candidate>,
    next_retry: Option<Instant>,
    /// The file in whose name the serving generation stays.
    keeper: Option<Candidate>,
}

impl Slot {
    pub(super) fn new(name: &str, brief: Brief) -> Self {
        let permit = Arc::new(Permit(RwLock::new(brief.access.clone())));
        let (serving, next, due, starting, failures, history, seat) = Default::default();
        let name = name.to_owned();
        Self { name, brief, serving, next, due, starting, failures, history, permit, seat }
    }

    /// Takes away at once whatever the new brief no longer permits.
    pub(super) fn rebrief(&mut self, brief: Brief) {
        *self.permit.0.write() = brief.access.clone();
        for launch in self.history.iter().filter_map(|(launch, _)| launch.upgrade()) {
            if launch.settings.confinement != brief.confinement {
                launch.end("its `sandbox` or `env` has changed");
            } else if !brief.access.enabled {
                launch.end("the settings have disabled it");
            }
        }
        if let Some(starting) = &self.starting
            && brief.exclusion(&starting.file.copy.id.version).is_some()
        {
            starting.launch.end("the settings ask for another version");
        }
        let is_current =
            |launch: &Launch| brief.candidates.iter().any(|file| brief.repeats(file, launch));
        self.failures.retain(|(launch, _)| is_current(launch));
        self.brief = brief;
    }

    /// Starts or unloads what the brief calls for.
    pub(super) fn advance(&mut self, desk: &Desk<'_>) {
        self.history.retain(|(launch, _)| launch.strong_count() > 0);
        if let Some(Serving { generation, .. }) = &self.serving {
            if !self.brief.access.enabled {
                self.unload("was disabled");
            } else if generation.launch.has_ended() || generation.has_handed_over() {
                self.unload("was stopped");
            }
        }
        let Plan { untried, retry, next_retry, keeper } = self.plan(desk);
        match (&mut self.serving, keeper) {
            (Some(serving), Some(keeper)) => serving.file = keeper,
            (Some(old), None) if untried.is_none() => {
                let is_ruled_out = self.brief.exclusion(&old.file.copy.id.version).is_some();
                self.unload(if is_ruled_out { "was disabled" } else { "was removed" });
            }
            _ => {}
        }
        let wanted = untried.clone().or(retry);
        self.next = untried;
        self.due = None;
        match (&self.starting, wanted) {
            (Some(starting), Some(file)) if self.brief.repeats(&file, &starting.launch) => {}
            (Some(starting), _) => {
                let patience = starting.since + OVERTAKEN_START;
                if starting.is_retry || patience <= desk.now {
                    starting.launch.end("another file has taken its place");
                } else {
                    self.due = Some(patience);
                }
            }
            (None, Some(file)) if desk.may_start => self.start(file, desk),
            (None, Some(_)) => {}
            (None, None) => self.due = next_retry,
        }
    }

    /// Takes the outcome of the start in flight. Advance the slot afterwards.
    pub(super) fn finish_start(&mut self, outcome: Result<Arc<Generation>, String>, now: Instant) {
        let Some(Starting { file, launch, mut warnings, is_retry, .. }) = self.starting.take()
        else {
            return;
        };
        let generation = match outcome {
            _ if launch.has_ended() => return,
            Ok(generation) => generation,
            Err(reason) => return self.fail(launch, reason, now),
        };
        self.failures.retain(|(failed, _)| !self.brief.repeats(&file, failed));
        self.history.retain(|(known, _)| !std::ptr::eq(known.as_ptr(), &*launch));
        self.history.push((Arc::downgrade(&launch), Arc::downgrade(&generation)));
        let is_needless = self.next.is_none() && !is_retry;
        if is_needless && !self.serving.as_ref().is_some_and(|old| old.generation.has_handed_over())
        {
            return;
        }

        let (offers, dropped) = generation.offers(&self.permit);
        let confined = launch.settings.confinement.sandbox.as_ref();
        let unmet = offers.iter().filter_map(|(_, offer)| sandbox::unmet(confined?, offer.spec()));
        warnings.extend(unmet.chain(launch.fallback_warning()));
        let old = self.serving.take().inspect(|old| old.generation.leave_catalog("was replaced"));
        let verb = if old.is_some() { "reloaded" } else { "loaded" };
        let tools = offers.iter().map(|(_, offer)| offer.name()).collect::<Vec<_>>().join(", ");
        let from = file.place.1.to_string_lossy();
        tracing::info!("{verb} {launch} from {}: {}", one_line(&from, 300), one_line(&tools, 300));
        self.serving = Some(Serving { file, generation, offers, dropped, warnings });
    }

    /// `why` is a predicate. Runs that hold the generation keep it.
    pub(super) fn unload(&mut self, why: &'static str) {
        if let Some(Serving { generation, .. }) = self.serving.take() {
            generation.leave_catalog(why);
            tracing::info!("unloaded {}, which {why}", generation.launch);
        }
    }

    /// Gives each file that has failed another try.
    pub(super) fn forgive(&mut self) {
        self.failures.clear();
    }

    pub(super) fn failure(&self, file: &Candidate) -> Option<&Failure> {
        let failed = self.failures.iter().find(|(launch, _)| self.brief.repeats(file, launch));
        failed.map(|(_, failure)| failure)
    }

    pub(super) fn has_given_up(&self, failure: &Failure) -> bool {
        let is_exclusive = self.serving.as_ref().is_some_and(|old| old.generation.is_exclusive());
        is_exclusive && failure.count >= MOST_HANDOVERS
    }

    /// Whether every file that should be tried has been. Trying again does not count.
    pub(super) fn is_settled(&self) -> bool {
        self.next.is_none() && self.starting.as_ref().is_none_or(|starting| starting.is_retry)
    }

    /// Whether it has no file, and no generation that a change of the settings should reach.
    pub(super) fn is_vacant(&self) -> bool {
        self.brief.candidates.is_empty()
            && self.starting.is_none()
            && self.history.iter().all(|(launch, _)| launch.strong_count() == 0)
    }

    fn plan(&self, desk: &Desk<'_>) -> Plan {
        let mut plan = Plan::default();
        let is_allowed = |file: &&Candidate| self.brief.exclusion(&file.copy.id.version).is_none();
        let serving = self.serving.as_ref().filter(|serving| is_allowed(&&serving.file));
        let allowed = || self.brief.candidates.iter().filter(is_allowed);
        // A file that has turned into something unusable keeps its rank, and its old code.
        let spoiled = serving.map(|serving| &serving.file).filter(|old| {
            let is_still_ours = |found: &Found| match found {
                Found::Plugin(copy) => copy.id.name == self.brief.library,
                _ => true,
            };
            desk.folders.get(&old.place).is_some_and(is_still_ours)
                && !allowed().any(|file| file.place == old.place)
        });
        for file in allowed().take_while(|file| spoiled.is_none_or(|old| file.rank() < old.rank()))
        {
            if serving.is_some_and(|old| self.brief.repeats(file, &old.generation.launch)) {
                return Plan { keeper: Some(file.clone()), ..plan };
            }
            match self.failure(file) {
                None if self.brief.launch.is_ok() => {
                    return Plan { untried: Some(file.clone()), ..plan };
                }
                Some(failure) if self.has_given_up(failure) => {}
                Some(failure) if failure.retry_at <= desk.now => {
                    _ = plan.retry.get_or_insert(file.clone())
                }
                Some(failure) => {
                    plan.next_retry = plan.next_retry.into_iter().chain([failure.retry_at]).min()
                }
                None => {}
            }
            if let Some(old) = serving.filter(|old| old.file.place == file.place) {
                return Plan { keeper: Some(old.file.clone()), ..plan };
            }
        }
        Plan { keeper: spoiled.cloned(), ..plan }
    }

    fn start(&mut self, file: Candidate, desk: &Desk<'_>) {
        let Ok(settings) = self.brief.launch.clone() else { return };
        let site = desk.site;
        let launch =
            Arc::new(Launch::new(site, &self.name, file.place.0, file.copy.clone(), settings));
        let warnings = match desk.veto.map_or_else(|| launch.vet(), |veto| Err(veto.into())) {
            Ok(warnings) => warnings,
            Err(reason) => {
                self.fail(launch, reason, desk.now);
                return self.advance(desk);
            }
        };

        let earlier = self.history.iter().filter_map(|(launch, _)| launch.upgrade());
        let running = earlier.filter(|old| old.is_exclusive()).map(|old| old.instances.clone());
        let held = self.history.iter().filter_map(|(_, generation)| generation.upgrade());
        let rivals = held.filter(|old| old.is_exclusive() && !old.has_handed_over()).collect();
        let seat = self.seat.upgrade().unwrap_or_default();
        self.seat = Arc::downgrade(&seat);
        let started = take_over(launch.clone(), rivals, running.collect(), seat);
        let (inbox, name) = (desk.inbox.clone(), self.name.clone());
        launch.spawn(async move {
            let outcome = started.await;
            inbox.post(|mail| mail.outcomes.push((name, outcome)));
        });
        self.history.push((Arc::downgrade(&launch), Weak::new()));
        let is_retry = self.next.is_none();
        self.starting = Some(Starting { file, launch, warnings, since: desk.now, is_retry });
    }

    fn fail(&mut self, launch: Arc<Launch>, reason: String, now: Instant) {
        let Some(file) =
            self.brief.candidates.iter().find(|file| self.brief.repeats(file, &launch))
        else {
            return;
        };
        let failure = Failure::after(self.failure(file), reason, now);
        self.failures.retain(|(failed, _)| !self.brief.repeats(file, failed));
        self.failures.push((launch, failure));
    }
}
