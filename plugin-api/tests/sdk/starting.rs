//! Settings, shared state, refusing to start, and cleaning up.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::{fs, thread};

use toolbay_plugin_api::testing::Harness;
use toolbay_plugin_api::{Plugin, Setup, State, ToolError, Value, data, json, tokio, tool, tools};

#[data]
#[serde(deny_unknown_fields)]
struct Settings {
    first: u64,
    #[serde(default)]
    ports: Vec<u16>,
}

/// Hands out the next number.
#[tool]
fn take(next: State<AtomicU64>) -> u64 {
    next.fetch_add(1, Ordering::Relaxed)
}

/// Tells the next number.
#[tool]
async fn peek(next: &State<AtomicU64>) -> u64 {
    next.load(Ordering::Relaxed)
}

fn start(setup: &Setup) -> Result<Plugin, ToolError> {
    let Settings { first, .. } = setup.config()?;
    assert_ne!(first, 13, "unlucky");
    if first == 0 {
        return Err("`first` must be at least 1".into());
    }
    let next = State::new(AtomicU64::new(first));
    Ok(Plugin::new(tools![next => take, peek]))
}

fn refusal(config: Value) -> String {
    Harness::start(start, config).err().unwrap().to_string()
}

#[test]
fn tools_share_their_plugins_state_and_no_others() {
    let [one, other] = [(); 2].map(|()| Harness::start(start, json!({ "first": 5 })).unwrap());

    thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(|| one.call("take", json!({})))));

    assert_eq!(one.call("peek", json!({})), Ok("13".into()));
    assert_eq!(other.call("peek", json!({})), Ok("5".into()));
}

#[test]
fn a_plugin_refuses_to_start_by_an_error_or_a_panic() {
    assert_eq!(refusal(json!({ "first": 0 })), "`first` must be at least 1");
    assert!(refusal(json!({ "first": 13 })).starts_with("start panicked: "));
}

#[test]
fn wrong_settings_are_refused_by_key_without_showing_a_secret() {
    assert!(refusal(json!({})).ends_with("missing field `first`"));
    assert!(refusal(json!({ "frist": 1 })).contains("unknown field `frist`"));
    assert_eq!(
        refusal(json!({ "first": 1, "ports": [80, "a \"secret\""] })),
        "its `config` in the settings is wrong: ports[1]: invalid type: string, expected u16"
    );
}

#[test]
fn a_task_from_start_runs_until_the_clean_up_is_over() {
    let (sender, said) = mpsc::channel();
    let start = move |setup: &Setup| {
        let (stop, stopping) = tokio::sync::oneshot::channel();
        let file = setup.data_dir().join("state");
        fs::write(&file, "saved")?;
        let task = setup.runtime()?.spawn(async { stopping.await.map(|()| fs::read(file)) });
        Ok(Plugin::new([]).on_stop(move || {
            stop.send(()).unwrap();
            sender.send(tokio::runtime::Handle::current().block_on(task)).unwrap();
        }))
    };

    drop(Harness::start(start, json!({})).unwrap());

    assert_eq!(said.try_recv().unwrap().unwrap().unwrap().unwrap(), b"saved");
}

#[test]
#[should_panic = "stop panicked: cannot save"]
fn a_clean_up_that_panics_fails_the_test() {
    let start = |_: &Setup| Ok(Plugin::new([]).on_stop(|| panic!("cannot save")));
    drop(Harness::start(start, json!({})));
}
