//! Random changes to files and settings, with runs held across them, against a simple model.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use proptest::prelude::*;
use toolbay_host::{PluginSettings, Run, Settings};
use toolbay_tests::{Bay, Fixture};

use crate::{ask, block_on, seeded};

const PLUGINS: [&str; 2] = ["p", "q"];

#[derive(Clone, Debug)]
enum Step {
    Write { file: usize, plugin: usize, minor: u8, starts: bool },
    Spoil { file: usize },
    Remove { file: usize },
    Set { plugin: usize, table: Table },
    HoldRun,
    DropRun,
}

#[derive(Clone, Copy, Debug, Default)]
struct Table {
    is_disabled: bool,
    denies: bool,
    priority: i64,
}

#[derive(Clone, Debug, PartialEq)]
struct Build {
    file: usize,
    plugin: usize,
    minor: u8,
    starts: bool,
    /// What its tools answer. No two builds share it.
    tag: String,
}

#[derive(Default)]
struct Model {
    /// `None` for a file that is no library.
    files: BTreeMap<usize, Option<Build>>,
    tables: [Table; 2],
    serving: [Option<Build>; 2],
}

impl Model {
    /// The best file that starts serves, and a file that went bad stands for what it held.
    fn choose(&mut self) {
        for (plugin, serving) in self.serving.iter_mut().enumerate() {
            let old = serving.take();
            let is_old = |build: &Build| old.as_ref().is_some_and(|old| old.file == build.file);
            let own = self.files.values().flatten().filter(|build| build.plugin == plugin);
            let spoiled = old.iter().filter(|old| self.files.get(&old.file) == Some(&None));
            let best = own.filter(|build| build.starts || is_old(build)).chain(spoiled);
            let best = best.min_by_key(|build| (Reverse(build.minor), build.file));
            let best = best.and_then(|build| if build.starts { Some(build) } else { old.as_ref() });
            *serving = best.filter(|_| !self.tables[plugin].is_disabled).cloned();
        }
    }

    /// Each plugin has a tool of its own name, and both have `shared`.
    fn offers(&self) -> BTreeMap<&'static str, Build> {
        let mut serving: Vec<_> = self.serving.iter().flatten().collect();
        serving.sort_by_key(|build| (self.tables[build.plugin].priority, Reverse(build.plugin)));
        let mut offers = BTreeMap::new();
        for build in serving {
            offers.insert(PLUGINS[build.plugin], build.clone());
            offers.extend((!self.tables[build.plugin].denies).then(|| ("shared", build.clone())));
        }
        offers
    }

    fn settings(&self) -> Settings {
        PLUGINS.iter().zip(self.tables).fold(Settings::new(), |all, (name, table)| {
            let own = PluginSettings::new().enabled(!table.is_disabled).priority(table.priority);
            all.plugin(*name, own.deny(table.denies.then_some("shared")))
        })
    }
}

fn step() -> impl Strategy<Value = Step> {
    let table = (prop::bool::weighted(0.25), prop::bool::weighted(0.3), 0..2i64)
        .prop_map(|(is_disabled, denies, priority)| Table { is_disabled, denies, priority });
    prop_oneof![
        8 => (0..3usize, 0..2usize, 0..3u8, prop::bool::weighted(0.75))
            .prop_map(|(file, plugin, minor, starts)| Step::Write { file, plugin, minor, starts }),
        1 => (0..3usize).prop_map(|file| Step::Spoil { file }),
        1 => (0..3usize).prop_map(|file| Step::Remove { file }),
        3 => (0..2usize, table).prop_map(|(plugin, table)| Step::Set { plugin, table }),
        3 => Just(Step::HoldRun),
        1 => Just(Step::DropRun),
    ]
}

async fn check(run: &Run, offers: &BTreeMap<&str, Build>, model: &Model) {
    assert!(run.tools().map(|offer| offer.name()).eq(offers.keys().copied()), "{run:?}");
    for (tool, build) in offers {
        let (answer, table) = (ask(run, tool).await, model.tables[build.plugin]);
        if table.is_disabled || table.denies && *tool == "shared" {
            assert!(answer.starts_with("Tool call denied"), "{tool}: {answer}");
        } else if build.tag == "stopped" {
            assert!(answer.contains("the settings have disabled it"), "{tool}: {answer}");
        } else {
            assert_eq!(answer, build.tag, "{tool}");
        }
    }
}

async fn follow(steps: Vec<Step>) {
    let (bay, mut model) = (Bay::with(Settings::new()), Model::default());
    let mut held: Vec<(Run, BTreeMap<&str, Build>)> = Vec::new();
    for (index, step) in steps.into_iter().enumerate() {
        match step {
            Step::Write { file, plugin, minor, starts } => {
                let (name, tag) = (PLUGINS[plugin], format!("step {index}"));
                let puppet = Fixture::puppet(&format!("{name}@1.{minor}.0"), &[name, "shared"]);
                bay.drop_in(
                    &file.to_string(),
                    puppet.set("tag", &tag).set("start", if starts { "" } else { "fail" }),
                );
                model.files.insert(file, Some(Build { file, plugin, minor, starts, tag }));
            }
            Step::Spoil { file } => {
                bay.drop_in(&file.to_string(), "spoiled");
                model.files.insert(file, None);
            }
            Step::Remove { file } if model.files.remove(&file).is_some() => {
                bay.remove(&file.to_string()).await
            }
            Step::Remove { .. } => {}
            Step::Set { plugin, table } => {
                model.tables[plugin] = table;
                bay.plugins().set_settings(model.settings());
                let builds = held.iter_mut().flat_map(|(_, offers)| offers.values_mut());
                for build in builds.filter(|build| build.plugin == plugin && table.is_disabled) {
                    build.tag = "stopped".into();
                }
            }
            Step::HoldRun => held.push((bay.run().await, model.offers())),
            Step::DropRun => drop(held.pop()),
        }
        bay.settle().await;
        model.choose();

        check(&bay.run().await, &model.offers(), &model).await;
        for (run, offers) in &held {
            check(run, offers, &model).await;
        }
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn the_catalog_does_what_the_model_does(steps in prop::collection::vec(step(), 10..30)) {
        block_on(follow(steps));
    }
}
