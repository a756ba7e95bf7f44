//! One tool survives per name, and one file per plugin, whatever order they arrive in.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::subsequence;
use toolbay_host::api::{tool, tools};
use toolbay_host::{FileState, PluginSettings, Settings, ToolSet, Toolbox};
use toolbay_tests::{Bay, Fixture, assert_has};

use crate::{ask, block_on, greeter, seeded};

/// The program's own.
#[tool(name = "t2")]
fn own_late() -> &'static str {
    "own"
}

/// The program's own.
#[tool(name = "t0")]
fn own_early() -> &'static str {
    "own"
}

/// From a source before the plugins.
#[tool(name = "t1")]
fn before() -> &'static str {
    "before"
}

/// From the same source, but later in it.
#[tool(name = "t1")]
fn before_again() -> &'static str {
    "before, again"
}

/// From a source after the plugins.
#[tool(name = "t3")]
fn after() -> &'static str {
    "after"
}

#[derive(Clone, Debug)]
struct File {
    folder: usize,
    name: usize,
    plugin: usize,
    version: &'static str,
    starts: bool,
    tools: Vec<&'static str>,
}

impl File {
    fn path(&self) -> String {
        format!("{}f{}", ["", "../later/"][self.folder], self.name)
    }

    fn fixture(&self) -> Fixture {
        let plugin = Fixture::puppet(&format!("p{}@{}", self.plugin, self.version), &self.tools);
        plugin.set("tag", self.path()).set("start", if self.starts { "" } else { "fail" })
    }
}

/// In ascending order, which is not that of their text.
const VERSIONS: [&str; 3] = ["1.9.0", "1.10.0-rc.1", "1.10.0"];

fn files() -> impl Strategy<Value = Vec<File>> {
    let tools = subsequence(vec!["t0", "t1", "t3", "t4", "t5"], 1..=5);
    let file = (0..2usize, 0..3usize, 0..3usize, prop::bool::weighted(0.8), tools);
    let named = |(name, (folder, plugin, version, starts, tools)): (_, (_, _, usize, _, _))| File {
        folder,
        name,
        plugin,
        version: VERSIONS[version],
        starts,
        tools,
    };
    prop::collection::vec(file, 2..8)
        .prop_map(move |files| files.into_iter().enumerate().map(named).collect::<Vec<_>>())
        .prop_shuffle()
}

/// The file that should serve each plugin, in order of precedence.
fn winners(files: &[File], priorities: [i64; 3]) -> Vec<&File> {
    let rank = |file: &&File| {
        (file.folder, Reverse(VERSIONS.iter().position(|it| *it == file.version)), file.name)
    };
    let best = |plugin| files.iter().filter(|it| it.plugin == plugin && it.starts).min_by_key(rank);
    let mut winners: Vec<_> = (0..3).filter_map(best).collect();
    winners.sort_by_key(|file| (file.folder, Reverse(priorities[file.plugin]), file.plugin));
    winners
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn the_rules_alone_decide_which_tool_answers(
        files in files(),
        priorities in [-1..=1i64, -1..=1, -1..=1],
        waits: bool,
    ) {
        block_on(async {
            let table = |all: Settings, plugin: usize| {
                all.plugin(format!("p{plugin}"), PluginSettings::new().priority(priorities[plugin]))
            };
            let bay = Bay::with((0..3).fold(Settings::new(), table));
            for file in &files {
                bay.drop_in(&file.path(), file.fixture());
                if waits {
                    bay.settle().await;
                }
            }
            bay.settle().await;
            let run = Toolbox::new()
                .source(ToolSet::from_iter(tools![before, before_again]))
                .source(bay.plugins())
                .source(ToolSet::from_iter(tools![after]))
                .tools(tools![own_late, own_early])
                .begin()
                .await;

            let winners = winners(&files, priorities);
            let mut sourced = BTreeMap::from([("t3", "after".to_owned())]);
            for file in winners.iter().rev() {
                sourced.extend(file.tools.iter().map(|&tool| (tool, file.path())));
            }
            sourced.insert("t1", "before".into());
            sourced.remove("t0");
            let expected: Vec<_> = [("t2", "own".into()), ("t0", "own".into())].into_iter().chain(sourced).collect();
            let mut answers = Vec::new();
            for offer in run.tools() {
                answers.push((offer.name(), ask(&run, offer.name()).await));
            }
            assert_eq!(answers, expected);
            for file in files.iter().filter(|file| file.starts) {
                let wins = winners.iter().any(|winner| winner.name == file.name);
                let state = if wins { FileState::Loaded } else { FileState::Shadowed };
                assert_eq!(bay.status(&file.path()).state, state, "{file:?}");
            }
        });
    }
}

#[tokio::test]
async fn a_loser_is_warned_of_once_and_a_prefix_keeps_both() {
    let bay = Bay::new();
    bay.put("x", Fixture::puppet("a@1.0.0", &["greet"])).await;
    let loser = bay.put("w", Fixture::puppet("b@2.0.0", &["greet", "wave"])).await;

    for _ in 0..3 {
        assert_eq!(bay.ask("greet").await, "1.0.0");
    }
    bay.put("unrelated", Fixture::puppet("c@1.0.0", &["bow"])).await;
    assert_eq!(bay.tools().await, ["bow", "greet", "wave"]);

    let [warning] = &bay.log.lines("WARN")[..] else { panic!("not one warning") };
    assert_has!(warning, "tool greet of plugin b is hidden by that of plugin a");
    assert_eq!(loser.tools, ["wave"]);
    assert_has!(loser.warnings.concat(), "greet is hidden by that of plugin a");
    bay.set(Settings::new().plugin("b", PluginSettings::new().prefix("b_"))).await;
    assert_eq!([bay.ask("greet").await, bay.ask("b_greet").await], ["1.0.0", "2.0.0"]);
}

#[tokio::test]
async fn a_shadowed_file_never_runs_until_it_takes_over() {
    let bay = Bay::new();
    bay.put("new", greeter("2.0.0")).await;

    let old = bay.put("old", bay.puppet("greeter@1.0.0", &["greet"])).await;

    assert_eq!((old.state, bay.journal()), (FileState::Shadowed, Vec::new()));
    assert_has!(old.reason.unwrap(), "gives way to new.", "greeter 2.0.0");
    bay.remove("new").await;
    assert_eq!(bay.ask("greet").await, "1.0.0");
    assert_eq!(bay.log.lines("unloaded"), [""; 0], "there was a moment without the tool");
}

#[tokio::test]
async fn at_a_cold_start_a_good_version_serves_beside_a_broken_newer_one() {
    let bay = Bay::start(|root, builder| {
        std::fs::write(
            root.join("plugins/a.so"),
            Vec::from(greeter("1.1.0").set("start", "abort")),
        )
        .unwrap();
        std::fs::write(root.join("plugins/b.so"), Vec::from(greeter("1.0.0"))).unwrap();
        builder
    });

    assert_eq!(bay.ask("greet").await, "1.0.0");
}
