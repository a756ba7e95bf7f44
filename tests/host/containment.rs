//! A source or a tool that panics, crashes or hangs costs its own work, and nothing else.

use std::pin::Pin;
use std::time::Duration;

use serde_json::json;
use toolbay_host::api::ErrorKind;
use toolbay_host::{Call, Isolation, Settings, ToolSet, ToolSource, Toolbox};
use toolbay_tests::{Bay, Stage, assert_has, is_running, soon, until};

use crate::{MODES, await_exit, greeter};

struct PanicsWhileBuilding;

impl ToolSource for PanicsWhileBuilding {
    fn tools<'a: 'b, 'b>(&'a self) -> Pin<Box<dyn Future<Output = ToolSet> + Send + 'b>> {
        panic!("no future")
    }
}

struct PanicsWhileRunning;

#[async_trait::async_trait]
impl ToolSource for PanicsWhileRunning {
    async fn tools(&self) -> ToolSet {
        tokio::task::yield_now().await;
        panic!("no tools")
    }
}

#[tokio::test]
async fn a_source_that_panics_contributes_nothing() {
    let bay = Bay::new();
    bay.put("greeter", greeter("1.0.0")).await;
    let toolbox = Toolbox::new().source(PanicsWhileBuilding).source(PanicsWhileRunning);
    let toolbox = toolbox.source(bay.plugins());

    for _ in 0..2 {
        assert_eq!(crate::ask(&toolbox.begin().await, "greet").await, "1.0.0");
    }

    assert_has!(bay.log.lines("source 1 panicked").concat(), "no future");
    assert_has!(bay.log.lines("source 2 panicked").concat(), "no tools");
}

#[tokio::test]
async fn a_panic_of_any_kind_is_an_error_and_the_plugin_keeps_its_state() {
    for mode in MODES {
        let stage = Stage::new(mode).await;
        stage.post("before").await;
        for (how, said) in [("text", "with text"), ("number", "not text"), ("drop", "in drop")] {
            let outcome = stage.call("panic_with", json!({ "how": how })).await;

            assert_eq!(outcome.error_kind(), Some(ErrorKind::Failed));
            assert_has!(outcome.text(), "panic_with panicked at ", "faults.rs:", said);
        }
        assert_has!(stage.call("panic_with", json!({ "how": "task" })).await.text(), "in a task");
        assert_eq!(stage.notes().await, ["before"]);
    }
}

#[tokio::test]
async fn a_panic_that_aborts_is_an_error_with_its_message_and_place() {
    let stage = Stage::new(Isolation::Process).await;

    let outcome = stage.call("panic_with", json!({ "how": "abort" })).await;

    assert_eq!(outcome.error_kind(), Some(ErrorKind::Crashed));
    assert_has!(outcome.text(), "faults.rs:", "without unwinding");
    assert_eq!(stage.ask("version").await, "1.0.0");
}

#[tokio::test]
async fn a_crash_says_what_happened_and_the_next_call_works() {
    let crashes = [
        ("segfault", ["SIGSEGV", "an access violation"]),
        ("overflow", ["SIGSEGV", "a stack overflow"]),
        ("abort", ["SIGABRT", "status 3"]),
        ("exit", ["exited with status 0"; 2]),
    ];
    let bay = Bay::new();
    bay.put("wild", bay.puppet("wild@1.0.0", &["greet", "segfault", "overflow", "abort", "exit"]))
        .await;
    // Wine ends only the thread whose stack has overflowed.
    let crashes: Vec<_> =
        crashes.into_iter().filter(|it| cfg!(unix) || it.0 != "overflow").collect();
    for &(tool, how) in &crashes {
        let outcome = bay.call(tool, json!({})).await;

        assert_eq!(outcome.error_kind(), Some(ErrorKind::Crashed));
        assert_has!(outcome.text(), tool, how[usize::from(cfg!(windows))], "plugin wild 1.0.0");
        assert_eq!(outcome.text().contains("about to fall"), tool == "segfault");
        assert_eq!(bay.ask("greet").await, "1.0.0");
        let tries = bay.journal().into_iter().filter(|line| line.starts_with(tool));
        assert_eq!(tries.count(), 1, "{tool} was tried again");
    }
    let generation = bay.generation("wild");
    assert_eq!([generation.calls / 2, generation.crashes], [crashes.len() as u64; 2]);
    assert_has!(generation.last_error.unwrap(), "exited with status 0");
    assert_eq!(bay.log.lines("the next call starts it afresh").len(), crashes.len());
}

#[cfg(unix)]
#[tokio::test]
async fn a_worker_killed_from_outside_costs_its_open_calls_and_no_others() {
    use rustix::process::{Pid, Signal, kill_process};
    let bay = Bay::new();
    bay.put("a", bay.puppet("a@1.0.0", &["mute", "greet"])).await;
    bay.put("b", bay.puppet("b@2.0.0", &["gated"])).await;
    let run = bay.run().await;
    let [lost, kept] =
        ["mute", "gated"].map(|tool| tokio::spawn(run.call(Call::new(tool, json!({})))));
    bay.await_journal("mute 1.0.0").await;

    kill_process(Pid::from_raw(bay.pid("a").cast_signed()).unwrap(), Signal::KILL).unwrap();

    assert_has!(soon(lost).await.unwrap().text(), "mute crashed with SIGKILL");
    assert_eq!(crate::ask(&run, "greet").await, "1.0.0");
    bay.open_gate();
    assert_eq!(soon(kept).await.unwrap().text(), "2.0.0");
}

#[tokio::test]
async fn a_hang_times_out_and_its_worker_is_replaced() {
    let hang = async |tool| {
        let bay = Bay::with(Settings::new().timeout(Duration::from_secs(1)));
        bay.put("wild", bay.puppet("wild@1.0.0", &[tool, "greet"])).await;
        let hung = bay.pid("wild");

        let outcome = bay.call(tool, json!({})).await;

        assert_eq!(outcome.error_kind(), Some(ErrorKind::TimedOut));
        assert_has!(outcome.text(), tool, "timed out after 1s");
        until("the next call works", async || bay.ask("greet").await == "1.0.0").await;
        await_exit(hung).await;
        until("a fresh worker answers", async || bay.ask("greet").await == "1.0.0").await;
        assert!(is_running(bay.pid("wild")));
    };
    tokio::join!(hang("hang"), hang("mute"));
}

#[tokio::test]
async fn a_plugin_that_is_removed_while_it_spins_is_killed() {
    let bay = Bay::with(Settings::new().timeout(Duration::from_secs(1)));
    bay.put("wild", bay.puppet("wild@1.0.0", &["spin"])).await;
    let worker = bay.pid("wild");
    let call = tokio::spawn(bay.run().await.call(Call::new("spin", json!({}))));
    bay.await_journal("spin 1.0.0").await;

    bay.remove("wild").await;

    assert_eq!(soon(call).await.unwrap().error_kind(), Some(ErrorKind::TimedOut));
    await_exit(worker).await;
    assert!(!bay.journal().contains(&"stop 1.0.0".into()), "`stop` ran beside a call");
}

#[tokio::test]
async fn what_a_worker_spawned_ends_with_it() {
    for crashes in [false, true] {
        let stage = Stage::new(Isolation::Process).await;
        let program = if cfg!(windows) { "cmd" } else { "sleep" };
        let args =
            json!({ "program": program, "args": if cfg!(windows) { ["/k"] } else { ["600"] } });
        let child = stage.call("spawn", args).await.text().parse().unwrap();
        assert!(is_running(child));

        if crashes {
            stage.call("panic_with", json!({ "how": "abort" })).await;
        } else {
            stage.remove("probe").await;
        }

        await_exit(child).await;
    }
}

#[tokio::test]
async fn a_call_that_waits_behind_others_that_crash_is_answered() {
    let bay = Bay::with(Settings::new().max_calls(1));
    bay.put("wild", bay.puppet("wild@1.0.0", &["abort", "greet"])).await;
    let mut calls = vec![Call::new("abort", json!({})); 8];
    calls.push(Call::new("greet", json!({})));

    let outcomes = soon(bay.run().await.call_all(calls, Default::default())).await;

    assert_eq!(outcomes[8].text(), "1.0.0");
    assert!(
        outcomes[..8].iter().all(|outcome| outcome.text().starts_with("abort ")),
        "{outcomes:?}"
    );
}
