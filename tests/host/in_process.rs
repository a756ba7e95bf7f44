//! In-process isolation unloads what it can, and is truthful about what it cannot.

use toolbay_host::{FileState, Isolation, Settings};
use toolbay_tests::{Bay, Fixture, assert_has, library};

use crate::MODES;

fn in_process() -> Bay {
    Bay::with(Settings::new().isolation(Isolation::InProcess))
}

#[tokio::test]
async fn a_plugin_with_another_layout_of_the_structs_is_refused() {
    for mode in MODES {
        let bay = Bay::with(Settings::new().isolation(mode));

        let faithful = bay.put("a", Fixture::of(library("misfit"), "faithful@1.0.0")).await;
        let edited = bay.put("b", Fixture::of(library("misfit"), "edited@2.0.0")).await;

        assert_eq!([faithful.state, edited.state], [FileState::Loaded, FileState::Rejected]);
        assert_has!(edited.reason.unwrap(), "different layout");
    }
}

#[tokio::test]
async fn each_reload_answers_with_new_code_and_fresh_state() {
    let bay = in_process();
    for version in ["1.0.0", "2.0.0", "1.0.0"] {
        bay.put("probe", Fixture::probe(version)).await;

        assert_eq!(bay.ask("weigh").await, version);
        let generation = bay.generation("probe");
        assert_eq!((generation.isolation, generation.pid), (Isolation::InProcess, None));
    }
}

#[cfg(target_os = "linux")]
mod mappings {
    use std::time::Duration;

    use serde_json::json;
    use toolbay_tests::{compile, until};

    use super::*;

    /// The host keeps no mapping of its own, so any of a private copy is the loader's.
    fn is_mapped(bay: &Bay) -> bool {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        maps.contains(bay.path("cache").to_str().unwrap())
    }

    #[tokio::test]
    async fn a_library_is_unmapped_once_the_last_run_has_ended() {
        let bay = in_process();
        bay.put("probe", Fixture::probe("1.0.0")).await;
        assert_eq!([bay.ask("weigh").await, bay.ask("log_lines").await], ["1.0.0", ""]);
        let run = bay.run().await;

        bay.remove("probe").await;

        assert_eq!(crate::ask(&run, "version").await, "1.0.0");
        assert!(is_mapped(&bay));
        drop(run);
        until("the library is unmapped", async || !is_mapped(&bay)).await;
        bay.log.wait_for("probe 1.0.0 stops").await;
    }

    #[tokio::test]
    async fn a_library_stays_mapped_where_its_code_may_still_be_needed() {
        let inline = json!([{ "name": "greet", "description": "", "parameters": { "type": "object" }, "inline": true }]);
        let puppet = |tool| Fixture::puppet("a@1.0.0", &[tool]).declare("can_unload", json!(true));
        for (plugin, tool) in [
            (Fixture::puppet("a@1.0.0", &["greet"]), "greet"),
            (puppet("greet").declare("tools", inline), "greet"),
            (puppet("mute"), "mute"),
            (puppet("hang"), "hang"),
        ] {
            let settings = Settings::new().isolation(Isolation::InProcess);
            let bay = Bay::with(settings.timeout(Duration::from_millis(100)));
            bay.put("a", plugin).await;
            bay.ask(tool).await;

            bay.plugins().shutdown().await;

            assert!(is_mapped(&bay), "{tool}");
        }
    }

    #[tokio::test]
    async fn what_could_not_be_reloaded_in_process_gets_a_worker_and_one_warning() {
        let puppet = compile(include_str!("../fixtures/puppet.c"), &["-shared", "-Wl,-z,nodelete"]);
        let bay = in_process();
        let manifest = r#"{"tools": [{"name": "greet", "description": "", "parameters": {"type": "object"}}]}"#;

        for version in ["1.0.0", "2.0.0"] {
            let plugin =
                Fixture::of(puppet.clone(), &format!("a@{version}")).set("manifest", manifest);
            let status = bay.put("a", plugin).await;

            assert_has!(status.warnings.concat(), "runs in a worker");
            assert_eq!(status.generations[0].isolation, Isolation::Process);
            assert_eq!(bay.ask("greet").await, version);
        }
        assert_eq!(bay.log.lines("runs in a worker").len(), 1);
    }
}
