//! Says what the slots add up to: the tools on offer, and what became of each file.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Weak};

use super::brief::Candidate;
use super::slot::{Serving, Slot};
use crate::plugins::folder::{Folders, Found, Place};
use crate::plugins::status::Row;
use crate::text::one_line;
use crate::{FileState, FileStatus, Offer};

/// The tools in order of precedence, with those that a collision will hide.
pub(super) fn offers(slots: &BTreeMap<String, Slot>) -> Vec<Offer> {
    let mut serving: Vec<_> =
        slots.values().filter_map(|slot| Some((slot, slot.serving.as_ref()?))).collect();
    // The sort is stable, and the slots are in order of name.
    serving
        .sort_by_key(|(slot, serving)| (serving.file.place.0, Reverse(slot.brief.access.priority)));
    serving.into_iter().flat_map(|(slot, serving)| permitted(slot, serving)).cloned().collect()
}

pub(super) fn rows(
    slots: &BTreeMap<String, Slot>,
    folders: &Folders,
    offers: &[Offer],
) -> Vec<Row> {
    let owners =
        offers.iter().rev().map(|offer| (offer.name(), offer.plugin().unwrap_or_default()));
    let owners: HashMap<_, _> = owners.collect();
    let mut claims = HashMap::<&Place, Vec<&Slot>>::new();
    for slot in slots.values() {
        let files = slot.brief.candidates.iter().chain(slot.serving.as_ref().map(|old| &old.file));
        for place in files.map(|file| &file.place).collect::<HashSet<_>>() {
            claims.entry(place).or_default().push(slot);
        }
    }

    let mut rows = Vec::new();
    for (place, found) in folders.files() {
        let (state, reason) = match found {
            Found::Unusable(reason) => (FileState::Rejected, reason.clone()),
            Found::Skipped(reason) => (FileState::Skipped, reason.clone()),
            Found::Plugin(copy) => {
                let why =
                    format!("is plugin {}, and the settings give that name a `from`", copy.id.name);
                (FileState::Disabled, why)
            }
        };
        let unclaimed = FileStatus::new(&folders.path(place), state, Some(reason));
        let mut claimants = claims.remove(place).unwrap_or_default();
        if let Found::Plugin(copy) = found {
            claimants.retain(|slot| slot.brief.library == copy.id.name);
        }
        claimants.sort_by_key(|slot| slot.name != slot.brief.library);
        if claimants.is_empty() {
            rows.push(Row::plain(unclaimed.clone()));
        }
        rows.extend(claimants.into_iter().map(|slot| row(slot, place, unclaimed.clone(), &owners)));
    }
    rows
}

/// Logs what is new in `rows`. Loads and collisions are logged where they happen.
pub(super) fn log_news(rows: &[Row], before: &[Row]) {
    let before: HashMap<_, _> =
        before.iter().map(|Row { status, .. }| ((&status.file, &status.plugin), status)).collect();
    for Row { status, .. } in rows {
        let last = before.get(&(&status.file, &status.plugin));
        let name = status.file.file_name().unwrap_or_default().to_string_lossy();
        let name = one_line(&name, 300);
        if let Some(reason) = &status.reason
            && last.is_none_or(|last| last.reason != status.reason)
        {
            let (state, reason) = (status.state, one_line(reason, 2048));
            match state {
                FileState::Rejected => tracing::warn!("{name} is rejected: {reason}"),
                FileState::Skipped => tracing::debug!("{name} is skipped: {reason}"),
                _ => tracing::info!("{name} is {state}: {reason}"),
            }
        }
        let is_new = |warning: &&String| last.is_none_or(|last| !last.warnings.contains(warning));
        for warning in
            status.warnings.iter().filter(is_new).filter(|text| !text.ends_with(KEEP_BOTH))
        {
            tracing::warn!("{name}: {}", one_line(warning, 2048));
        }
    }
}

const KEEP_BOTH: &str = "set a `prefix` to keep both";

fn permitted<'a>(slot: &'a Slot, serving: &'a Serving) -> impl Iterator<Item = &'a Offer> {
    let is_permitted = |(name, _): &&(String, Offer)| !slot.brief.access.deny.contains(name);
    serving.offers.iter().filter(is_permitted).map(|(_, offer)| offer)
}

fn row(slot: &Slot, place: &Place, mut status: FileStatus, owners: &HashMap<&str, &str>) -> Row {
    status.plugin = Some(slot.name.clone());
    if let Some(file) = slot.brief.candidates.iter().find(|file| file.place == *place) {
        status.version = Some(file.copy.id.version.to_string());
        (status.state, status.reason) = verdict(slot, file);
    }
    let Some(serving) = slot.serving.as_ref().filter(|serving| serving.file.place == *place) else {
        return Row::plain(status);
    };

    status.dropped.clone_from(&serving.dropped);
    status.warnings = [&serving.dropped[..], &serving.warnings].concat();
    for offer in permitted(slot, serving) {
        match owners.get(offer.name()).filter(|&&owner| owner != slot.name) {
            None => status.tools.push(offer.name().to_owned()),
            Some(owner) => (status.warnings).push(format!(
                "tool {} is hidden by that of plugin {owner}; {KEEP_BOTH}",
                offer.name()
            )),
        }
    }
    let is_unknown = |denied: &&String| !serving.offers.iter().any(|(name, _)| name == *denied);
    status.warnings.extend(slot.brief.access.deny.iter().filter(is_unknown).map(|denied| {
        format!("`deny` names {denied}, which is none of its tools; use a name without the prefix")
    }));
    if !matches!(status.state, FileState::Loaded | FileState::Starting) {
        status
            .warnings
            .push(format!("{} still serves, as it was loaded", serving.generation.launch));
    }
    let serving = Arc::downgrade(&serving.generation);
    let older = slot.history.iter().map(|(_, generation)| generation.clone());
    Row { status, older: older.filter(|old| !Weak::ptr_eq(old, &serving)).collect(), serving }
}

fn verdict(slot: &Slot, file: &Candidate) -> (FileState, Option<String>) {
    let brief = &slot.brief;
    if let Some(reason) = brief.exclusion(&file.copy.id.version) {
        return (FileState::Disabled, Some(reason));
    }
    if let Err(reason) = &brief.launch {
        return (FileState::Rejected, Some(format!("cannot start, because {reason}")));
    }
    if let Some(failure) = slot.failure(file) {
        let end = "; it is not tried again until its file or its settings change";
        let end = if slot.has_given_up(failure) { end } else { "" };
        return (FileState::Rejected, Some(format!("{}{end}", failure.reason)));
    }
    let serving = slot.serving.as_ref();
    if serving.is_some_and(|now| now.file == *file && brief.repeats(file, &now.generation.launch)) {
        return (FileState::Loaded, None);
    }
    match slot.next.as_ref().or(serving.map(|serving| &serving.file)) {
        Some(winner) if winner.place != file.place => {
            let (name, version) = (winner.place.1.to_string_lossy(), &winner.copy.id.version);
            let whence = if winner.place.0 < file.place.0 { " of an earlier folder" } else { "" };
            let reason =
                format!("gives way to {name}{whence}, which is {} {version}", brief.library);
            (FileState::Shadowed, Some(reason))
        }
        _ => (FileState::Starting, None),
    }
}
