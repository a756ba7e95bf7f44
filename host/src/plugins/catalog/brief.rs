//! Gathers, for each plugin's name, the files that could serve it and the settings that apply.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use semver::Version;

use crate::Settings;
use crate::plugins::folder::{Folders, Found, Place, PrivateCopy};
use crate::plugins::generation::Launch;
use crate::settings::{Access, Confinement, LaunchSettings};

/// All that decides what one plugin's slot should do.
#[derive(PartialEq)]
pub(super) struct Brief {
    /// Best first.
    pub(super) candidates: Vec<Candidate>,
    pub(super) access: Access,
    pub(super) confinement: Confinement,
    /// An error is the reason for rejecting every candidate.
    pub(super) launch: Result<LaunchSettings, String>,
    /// The name of the library's own plugin, which differs for a second instance.
    pub(super) library: String,
}

/// A file that could serve a plugin.
#[derive(Clone, PartialEq)]
pub(super) struct Candidate {
    pub(super) place: Place,
    pub(super) copy: Arc<PrivateCopy>,
}

impl Candidate {
    /// Of two files of one plugin, the lesser wins.
    pub(super) fn rank(&self) -> (usize, Reverse<&Version>, &OsString) {
        (self.place.0, Reverse(&self.copy.id.version), &self.place.1)
    }
}

impl Brief {
    pub(super) fn new(
        name: &str,
        library: &str,
        candidates: Vec<Candidate>,
        settings: &Settings,
    ) -> Self {
        Self {
            candidates,
            access: settings.access(name),
            confinement: settings.confinement(name),
            launch: settings.launch(name),
            library: library.to_owned(),
        }
    }

    /// Why the settings keep this version from running, if they do.
    pub(super) fn exclusion(&self, version: &Version) -> Option<String> {
        if !self.access.enabled {
            return Some("has `enabled = false` in the settings".into());
        }
        let unmet = self.access.version.as_ref().filter(|wanted| !wanted.matches(version))?;
        Some(format!("is version {version}, and the settings ask for \"{unmet}\""))
    }

    /// Whether starting `candidate` now would repeat `launch`.
    pub(super) fn repeats(&self, candidate: &Candidate, launch: &Launch) -> bool {
        launch.folder == candidate.place.0
            && launch.copy == candidate.copy
            && self.launch.as_ref() == Ok(&launch.settings)
    }
}

/// The files of each library's plugin, best first.
pub(super) fn libraries(folders: &Folders) -> BTreeMap<&str, Vec<Candidate>> {
    let mut libraries = BTreeMap::<_, Vec<_>>::new();
    for (place, found) in folders.files() {
        if let Found::Plugin(copy) = found {
            let candidate = Candidate { place: place.clone(), copy: copy.clone() };
            libraries.entry(copy.id.name.as_str()).or_default().push(candidate);
        }
    }
    for candidates in libraries.values_mut() {
        candidates.sort_by(|left, right| left.rank().cmp(&right.rank()));
    }
    libraries
}
