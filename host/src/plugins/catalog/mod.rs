//! Decides which generations there should be, and publishes what they offer.
//!
//! Invariant: what is offered depends on the files and the settings, never on the order in which
//! they arrived or started.
//!
//! One thread owns all of this state, and sleeps until `inbox` has mail or something is due. For
//! each plugin, `brief` gathers the facts and a `slot` acts on them. `report` sums them up.

mod brief;
mod inbox;
mod report;
mod settings_file;
mod slot;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{oneshot, watch};

use self::brief::Brief;
pub(super) use self::inbox::Inbox;
use self::inbox::Mail;
pub(super) use self::settings_file::SettingsFile;
use self::slot::{Desk, Slot};
use super::folder::{Folders, Watcher};
use super::site::{Site, spawn_thread};
use super::status::Row;
use crate::{Offer, Settings, ToolSet};

/// How often the folders are read although no event has come.
const RESCAN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Snapshot {
    pub(super) tools: ToolSet,
    pub(super) rows: Arc<[Row]>,
    pub(super) settings: Arc<Settings>,
    pub(super) is_ready: bool,
}

struct Catalog {
    site: Arc<Site>,
    inbox: Arc<Inbox>,
    watcher: Watcher,
    folders: Folders,
    settings: Arc<Settings>,
    settings_file: Option<SettingsFile>,
    slots: BTreeMap<String, Slot>,
    /// The tables of the settings that name no plugin, and have been warned of.
    idle_tables: BTreeSet<String>,
    waiters: Vec<oneshot::Sender<()>>,
    next_scan: Instant,
    /// Dropped last, which tells a shutdown that the slots have let go.
    snapshot: watch::Sender<Snapshot>,
}

pub(super) fn spawn(
    site: Arc<Site>,
    settings: Settings,
    settings_file: Option<SettingsFile>,
) -> io::Result<(Arc<Inbox>, watch::Receiver<Snapshot>)> {
    let (inbox, settings) = (Arc::<Inbox>::default(), Arc::new(settings));
    let first = Snapshot { settings: settings.clone(), ..Snapshot::default() };
    let (snapshot, published) = watch::channel(first);
    let own = inbox.clone();
    spawn_thread("toolbay-catalog", move || {
        let hinted = own.clone();
        let hint = move |names| hinted.post(|mail| mail.add_hint(names));
        let watcher = Watcher::new(&site.folders, site.settings_file.as_deref(), hint);
        let folders = Folders::new(site.folders.clone(), site.cache.clone());
        let (slots, idle_tables, waiters) = Default::default();
        let (inbox, next_scan) = (own, Instant::now());
        let mut catalog = Catalog {
            site,
            inbox,
            watcher,
            folders,
            settings,
            settings_file,
            slots,
            idle_tables,
            waiters,
            next_scan,
            snapshot,
        };
        while let Some(mail) = catalog.inbox.take(catalog.due()) {
            catalog.step(mail);
        }
        catalog.close();
    })?;
    Ok((inbox, published))
}

impl Catalog {
    fn due(&self) -> Instant {
        let slots = self.slots.values().filter_map(|slot| slot.due);
        slots.chain(self.doubts()).fold(self.next_scan, Instant::min)
    }

    /// When each file that is in the middle of a change will be believed.
    fn doubts(&self) -> impl Iterator<Item = Instant> + use<> {
        self.folders.due().into_iter().chain(self.settings_due())
    }

    fn settings_due(&self) -> Option<Instant> {
        self.settings_file.as_ref()?.due()
    }

    fn step(&mut self, mut mail: Mail) {
        let now = Instant::now();
        // Secrets are fetched again at these times, and not for each event.
        let is_thorough = self.next_scan <= now || !mail.waiters.is_empty();
        let was_holding = self.settings_due().is_some();
        let was_vetoed = self.settings_file.as_ref().is_some_and(|file| file.veto().is_some());
        let mut have_files_changed = false;
        if is_thorough || mail.wants_scan || self.doubts().any(|due| due <= now) {
            self.watcher.refresh();
            have_files_changed = self.folders.scan(&mail.touched);
            // After the folders, so that settings which were saved before a plugin hold it back.
            let saved = self.settings_file.as_mut().and_then(|file| file.poll(&mail.touched, now));
            mail.settings = mail.settings.or(saved);
        }
        if is_thorough {
            self.next_scan = Instant::now() + RESCAN;
        }
        let settings = mail.settings.filter(|settings| *settings != *self.settings);
        let have_settings_changed = settings.is_some();
        if let Some(settings) = settings {
            *self.site.secret_variables.lock() = settings.secret_variables();
            self.settings = Arc::new(settings);
        }

        let mut stirred = BTreeSet::new();
        if is_thorough || have_files_changed || have_settings_changed {
            stirred = self.rebrief(is_thorough || have_settings_changed);
        }
        let (site, inbox, folders) = (&self.site, &self.inbox, &self.folders);
        let veto = self.settings_file.as_ref().and_then(SettingsFile::veto);
        if was_vetoed && veto.is_none() {
            self.slots.values_mut().for_each(Slot::forgive);
        }
        let desk =
            Desk { site, inbox, folders, veto, may_start: self.settings_due().is_none(), now };
        let is_for_all = have_files_changed || was_holding && desk.may_start;
        let mut has_changed = is_for_all || have_settings_changed;
        for (name, slot) in &mut self.slots {
            let is_stirred = stirred.contains(name) || slot.due.is_some_and(|due| due <= now);
            if is_stirred || is_for_all {
                slot.advance(&desk);
                has_changed = true;
            }
        }
        for (name, outcome) in mail.outcomes {
            let Some(slot) = self.slots.get_mut(&name) else { continue };
            slot.finish_start(outcome, now);
            slot.advance(&desk);
            has_changed = true;
        }

        let have_starts_ended = self.slots.values().all(Slot::is_settled);
        let was_ready = self.snapshot.borrow().is_ready;
        // Until the first starts have ended no run begins, so a report for each would be wasted.
        if if was_ready { has_changed } else { have_starts_ended || is_thorough } {
            self.publish(was_ready || have_starts_ended);
        }
        self.waiters.retain(|waiter| !waiter.is_closed());
        self.waiters.extend(mail.waiters);
        if have_starts_ended && self.doubts().next().is_none() {
            self.waiters.drain(..).for_each(|waiter| _ = waiter.send(()));
        }
    }

    /// Gives each slot the present facts, and returns the names of those for which they are new.
    fn rebrief(&mut self, is_thorough: bool) -> BTreeSet<String> {
        let libraries = brief::libraries(&self.folders);
        let instances: BTreeMap<_, _> =
            self.settings.tables().filter_map(|(name, from)| Some((name, from?))).collect();
        let known: Vec<_> = self.slots.keys().cloned().collect();
        let names = known
            .iter()
            .map(String::as_str)
            .chain(libraries.keys().chain(instances.keys()).copied());
        let mut stirred = BTreeSet::new();
        for name in names.collect::<BTreeSet<_>>() {
            let library = instances.get(name).unwrap_or(&name);
            let candidates = libraries.get(library).cloned().unwrap_or_default();
            let slot = self.slots.get_mut(name);
            let is_same = slot.as_ref().map_or(candidates.is_empty(), |slot| {
                !is_thorough && slot.brief.candidates == candidates
            });
            if is_same {
                continue;
            }
            let brief = Brief::new(name, library, candidates, &self.settings);
            match slot {
                Some(slot) if slot.brief == brief => continue,
                Some(slot) => slot.rebrief(brief),
                None => _ = self.slots.insert(name.to_owned(), Slot::new(name, brief)),
            }
            stirred.insert(name.to_owned());
        }
        self.slots.retain(|_, slot| !slot.is_vacant());
        self.warn_of_idle_tables();
        stirred
    }

    fn warn_of_idle_tables(&mut self) {
        let idle = self.settings.tables().filter(|(name, _)| !self.slots.contains_key(*name));
        let idle: BTreeMap<_, _> = idle.collect();
        for (table, from) in idle.iter().filter(|(table, _)| !self.idle_tables.contains(**table)) {
            let wanted = from.unwrap_or(table);
            let nearest =
                self.slots.keys().min_by_key(|name| strsim::damerau_levenshtein(name, wanted));
            // With no plugin at all, they are most likely still to come.
            let Some(nearest) = nearest else { return };
            tracing::warn!(
                "the settings have [plugin.{table}], but there is no plugin {wanted}; the nearest name is {nearest}"
            );
        }
        self.idle_tables = idle.into_keys().map(str::to_owned).collect();
    }

    fn publish(&self, is_ready: bool) {
        let offers = report::offers(&self.slots);
        let rows: Arc<[Row]> = report::rows(&self.slots, &self.folders, &offers).into();
        let last = self.snapshot.borrow();
        let are_tools_same =
            last.tools.iter().map(Offer::identity).eq(offers.iter().map(Offer::identity));
        let is_news = !are_tools_same
            || last.is_ready != is_ready
            || last.settings != self.settings
            || !last.rows.iter().map(|row| &row.status).eq(rows.iter().map(|row| &row.status));
        let tools = if are_tools_same { last.tools.clone() } else { offers.into_iter().collect() };
        let before = last.rows.clone();
        drop(last);
        report::log_news(&rows, &before);

        let mut snapshot = Snapshot { tools, rows, settings: self.settings.clone(), is_ready };
        // The old one is dropped outside the lock, which every run takes as it begins.
        self.snapshot.send_if_modified(|last| {
            std::mem::swap(last, &mut snapshot);
            is_news
        });
    }

    fn close(self) {
        for serving in self.slots.values().filter_map(|slot| slot.serving.as_ref()) {
            serving.generation.leave_catalog("is no longer watched");
        }
        self.snapshot.send_if_modified(|snapshot| {
            snapshot.tools = ToolSet::default();
            false
        });
    }
}
