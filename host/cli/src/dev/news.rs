//! Tells the author what has changed in the host: tools added, changed or removed, and new workers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use toolbay_host::api::ToolSpec;
use toolbay_host::{FileState, FileStatus, Plugins, Toolbox};

use crate::{logging, status};

/// What was last told. It holds specs and not tools, which would keep old code loaded.
pub struct News {
    plugins: Plugins,
    toolbox: Toolbox,
    tools: BTreeMap<String, ToolSpec>,
    workers: BTreeSet<String>,
}

impl News {
    pub fn new(plugins: Plugins) -> Self {
        let toolbox = Toolbox::new().source(plugins.clone());
        Self { plugins, toolbox, tools: BTreeMap::new(), workers: BTreeSet::new() }
    }

    /// Tells what came of a build, even if that is nothing.
    pub async fn tell(&mut self, event: &str, rejections: &[String]) {
        let changes = self.tool_changes().await;
        self.tell_workers();
        logging::say(&match (changes.as_str(), rejections.join("\n")) {
            ("", refused) if refused.is_empty() => {
                format!("{event}: no tool added, changed or removed")
            }
            (changes, refused) if refused.is_empty() => format!("{event}: {changes}"),
            ("", refused) => format!("{event}, but {refused}"),
            (changes, refused) => format!("{event}: {changes}; but {refused}"),
        });
    }

    /// Tells what changed without a build, as by new settings or after a crash.
    pub async fn tell_if_any(&mut self) {
        let changes = self.tool_changes().await;
        self.tell_workers();
        if !changes.is_empty() {
            logging::say(&format!("tools: {changes}"));
        }
    }

    async fn tool_changes(&mut self) -> String {
        let run = self.toolbox.begin().await;
        let now = run.tools().map(|offer| (offer.name().to_owned(), offer.spec().clone()));
        let before = std::mem::replace(&mut self.tools, now.collect());
        let now = &self.tools;
        let added = now.keys().filter(|name| !before.contains_key(*name));
        let changed =
            now.keys().filter(|name| before.get(*name).is_some_and(|was| *was != now[*name]));
        let removed = before.keys().filter(|name| !now.contains_key(*name));
        let lists = [list("added", added), list("changed", changed), list("removed", removed)];
        lists.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }

    fn tell_workers(&mut self) {
        let now: BTreeSet<_> = self.plugins.status().iter().filter_map(worker).collect();
        now.difference(&self.workers).for_each(|line| logging::say(line));
        self.workers = now;
    }
}

/// Why what lies in `folder` is not served. A library that is no plugin counts only if none is.
pub fn rejections(plugins: &Plugins, folder: &Path) -> Vec<String> {
    let mut files = plugins.status();
    files.retain(|file| file.file.parent() == Some(folder));
    let has_plugin = files.iter().any(|file| file.state != FileState::Skipped);
    files.retain(|file| file.state == FileState::Rejected || !has_plugin);
    let sentence = |file: &FileStatus| {
        let (name, state) = (status::file_name(file), status::word(&file.state));
        format!("{name} is {state}: {}", file.reason.as_deref().unwrap_or("no reason is known"))
    };
    files.iter().map(sentence).collect()
}

fn worker(file: &FileStatus) -> Option<String> {
    let generation = file.generations.iter().find(|generation| generation.current)?;
    Some(format!(
        "{} {} runs as pid {}",
        file.plugin.as_ref()?,
        generation.version,
        generation.pid?
    ))
}

fn list<'a>(verb: &str, names: impl Iterator<Item = &'a String>) -> Option<String> {
    let names: Vec<_> = names.map(String::as_str).collect();
    (!names.is_empty()).then(|| format!("{verb} {}", names.join(", ")))
}
