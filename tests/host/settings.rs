//! Settings apply live, to the plugins that they concern and to no others.

use serde_json::json;
use toolbay_host::api::ErrorKind;
use toolbay_host::{Call, FileState, Isolation, PluginSettings, Secret, Settings};
use toolbay_tests::{Bay, Fixture, Stage, assert_has, soon};

use crate::{ask, await_exit, greeter};

async fn with_two_plugins() -> Bay {
    let bay = Bay::new();
    bay.drop_in("a", bay.puppet("alpha@1.0.0", &["config", "wave"]));
    bay.put("greeter", greeter("1.0.0")).await;
    bay
}

#[tokio::test]
async fn a_saved_file_restarts_only_the_plugin_whose_settings_changed() {
    let bay = with_two_plugins().await;
    let (before, bystander) = (bay.run().await, bay.pid("greeter"));

    std::fs::write(bay.path("plugins/toolbay.toml"), "[plugin.alpha]\nconfig = { n = 1 }").unwrap();

    bay.await_answer("config", r#"{"n":1}"#).await;
    assert_eq!(ask(&before, "config").await, "{}");
    let restarted = bay.pid("a");
    bay.save("[plugin.alpha]\nconfig.n = 1\npriority = 3\ndeny = ['wave']\nversion = '^1'").await;
    assert_eq!([bay.pid("a"), bay.pid("greeter")], [restarted, bystander]);
    assert_eq!(bay.tools().await, ["config", "greet"]);
}

#[tokio::test]
async fn a_file_that_is_bad_empty_or_missing_changes_nothing() {
    let bay = with_two_plugins().await;
    bay.save("[plugin.alpha]\ndeny = ['wave']").await;

    for (toml, warning) in [
        ("[plugin.alpha]\ndeny = ['wa", "toolbay.toml:2"),
        ("[plugin.alpha]\ndenny = ['wave']", "did you mean `deny`?"),
        (" \n", "is empty"),
    ] {
        bay.save(toml).await;
        assert_has!(bay.log.wait_for(warning).await, "WARN", "the last good settings stay");
        assert_eq!(bay.tools().await, ["config", "greet"]);
    }
    std::fs::remove_file(bay.path("plugins/toolbay.toml")).unwrap();
    bay.settle().await;
    assert_eq!(bay.tools().await, ["config", "greet"]);

    bay.save("# The defaults.").await;
    assert_eq!(bay.tools().await, ["config", "greet", "wave"]);
}

#[tokio::test]
async fn a_plugin_that_arrives_with_the_settings_that_disable_it_never_runs() {
    let bay = Bay::new();
    bay.settle().await;

    std::fs::write(bay.path("plugins/toolbay.toml"), "plugin.alpha.enabled = false").unwrap();
    let status = bay.put("a", bay.puppet("alpha@1.0.0", &["wave"])).await;

    assert_eq!((status.state, bay.journal()), (FileState::Disabled, Vec::new()));
}

#[tokio::test]
async fn a_run_holds_code_and_not_permission() {
    let bay = with_two_plugins().await;
    let run = bay.run().await;
    let table = |alpha| Settings::new().plugin("alpha", alpha);
    let refusal = async |tool| run.call(Call::new(tool, json!({}))).await.error.unwrap();

    bay.set(table(PluginSettings::new().deny(["wave", "wav"]))).await;
    assert_eq!(refusal("wave").await.kind(), ErrorKind::Denied);
    assert_eq!(ask(&run, "config").await, "{}");
    assert_has!(bay.status("a").warnings.concat(), "`deny` names wav,");

    bay.remove("a").await;
    bay.set(table(PluginSettings::new().enabled(false))).await;
    assert_has!(refusal("config").await, "plugin alpha is disabled");
}

#[tokio::test]
async fn a_version_requirement_picks_the_file() {
    let bay = Bay::new();
    bay.drop_in("new", greeter("2.0.0"));
    bay.put("old", greeter("1.2.0")).await;

    bay.save("plugin.greeter.version = '^1.2'").await;

    assert_eq!(bay.ask("greet").await, "1.2.0");
    assert_has!(bay.status("new").reason.unwrap(), "the settings ask for \"^1.2\"");
    bay.put("old", greeter("3.0.0")).await;
    assert_eq!(bay.ask("greet").await, "1.2.0", "an update that is ruled out is no removal");
}

#[tokio::test]
async fn settings_under_which_a_plugin_fails_leave_the_old_generation_serving() {
    let bay = with_two_plugins().await;

    bay.save("plugin.alpha.config.refuse = true").await;

    assert_eq!(bay.status("a").state, FileState::Rejected);
    assert_eq!(bay.ask("config").await, "{}");
}

#[tokio::test]
async fn a_second_instance_has_its_own_settings_and_follows_the_file() {
    let bay = with_two_plugins().await;
    bay.save("[plugin.staging]\nfrom = 'alpha'\nprefix = 's_'\nconfig = { host = 'b' }").await;
    assert_eq!([bay.ask("config").await, bay.ask("s_config").await], ["{}", r#"{"host":"b"}"#]);

    bay.put("a", Fixture::puppet("alpha@2.0.0", &["wave"])).await;

    assert_eq!([bay.ask("wave").await, bay.ask("s_wave").await], ["2.0.0"; 2]);
    let plugins: Vec<_> = bay.plugins().status().into_iter().filter_map(|it| it.plugin).collect();
    assert_eq!(plugins, ["alpha", "staging", "greeter"]);
    bay.save("# No more.").await;
    assert_eq!(bay.tools().await, ["greet", "wave"]);
}

#[tokio::test]
async fn a_table_for_a_plugin_that_is_not_there_is_warned_of_once() {
    let bay = with_two_plugins().await;

    bay.save("plugin.greter.priority = 1").await;
    bay.settle().await;

    let [warning] = &bay.log.lines("WARN")[..] else { panic!("not one warning") };
    assert_has!(warning, "[plugin.greter]", "the nearest name is greeter");
}

#[tokio::test]
async fn a_secret_reaches_its_plugin_and_neither_the_log_nor_the_status() {
    let bay = with_two_plugins().await;
    let table = "[plugin.alpha]\nsecrets.key.file = '../key'\n";
    bay.save(table).await;
    assert_has!(bay.status("a").reason.unwrap(), "the secret `key`");

    for secret in ["first-secret", "second-secret"] {
        std::fs::write(bay.path("key"), format!("{secret}\n")).unwrap();
        bay.await_answer("config", &json!({ "key": secret }).to_string()).await;
    }
    bay.save(format!("{table}config.refuse = true")).await;

    assert_has!(bay.log.wait_for("refuse").await, r#""key":"[secret]""#);
    let shown = format!(
        "{:?} {:?} {:?}",
        bay.log.lines(""),
        bay.plugins().status(),
        bay.plugins().settings()
    );
    assert!(!shown.contains("-secret"), "{shown}");
}

#[tokio::test]
async fn env_limits_what_a_worker_inherits_and_a_change_ends_the_old_one_at_once() {
    // Cargo sets these for every test.
    const SECRET: &str = "CARGO_PKG_NAME";
    const PLAIN: &str = "CARGO_PKG_VERSION";
    const OTHER: &str = "CARGO_MANIFEST_DIR";
    let keeper = Settings::new()
        .plugin("calculator", PluginSettings::new().secret("key", Secret::env(SECRET)));
    let stage = Stage::with(keeper.clone()).await;
    let sees = async |name| stage.call("variable", json!({ "name": name })).await.text() != "unset";
    assert_eq!([sees(SECRET).await, sees(PLAIN).await, sees(OTHER).await], [false, true, true]);
    let (run, worker) = (stage.run().await, stage.pid("probe"));
    let open = tokio::spawn(run.call(Call::new("hold", json!({ "name": "job" }))));
    stage.await_note("job began").await;

    stage.set(keeper.env([SECRET, PLAIN])).await;

    assert_has!(soon(open).await.unwrap().text(), "its `sandbox` or `env` has changed");
    await_exit(worker).await;
    assert_has!(ask(&run, "version").await, "its `sandbox` or `env` has changed");
    let seen = [sees(SECRET).await, sees(PLAIN).await, sees(OTHER).await, sees("PATH").await];
    assert_eq!(seen, [false, true, false, true]);
}

#[tokio::test]
async fn what_cannot_be_enforced_in_process_rejects_the_plugin_and_ends_the_old_one() {
    let stage = Stage::new(Isolation::InProcess).await;

    stage.set(Settings::new().isolation(Isolation::InProcess).sandbox(Default::default())).await;

    assert_has!(stage.status("probe").reason.unwrap(), "`sandbox` cannot be enforced in-process");
    assert_eq!(stage.tools().await, [""; 0]);
}

#[tokio::test]
async fn no_plugin_starts_under_settings_that_have_never_been_good() {
    let bay = Bay::new();
    bay.settle().await;
    bay.save("sandbox = {}\ntimout = '1s'").await;

    let status = bay.put("a", bay.puppet("alpha@1.0.0", &["wave"])).await;

    assert_has!(status.reason.unwrap(), "until the settings are mended", "`timeout`");
    bay.save("").await;
    assert_eq!(bay.journal(), [""; 0]);
    bay.save("# Mended.").await;
    assert_eq!(bay.ask("wave").await, "1.0.0");
}

#[tokio::test]
async fn a_version_that_is_ruled_out_serves_until_the_wanted_one_has_started() {
    let bay = Bay::new();
    bay.save("plugin.greeter.version = '^1'").await;
    bay.drop_in("new", bay.puppet("greeter@2.0.0", &["greet"]).set("start", "gated"));
    bay.put("old", greeter("1.0.0")).await;

    std::fs::write(bay.path("plugins/toolbay.toml"), "plugin.greeter.version = '^2'").unwrap();
    bay.await_journal("start 2.0.0").await;

    assert_eq!(bay.ask("greet").await, "1.0.0");
    bay.open_gate();
    bay.await_answer("greet", "2.0.0").await;
    bay.save("plugin.greeter.version = '^3'").await;
    assert_eq!(bay.tools().await, [""; 0]);
}
