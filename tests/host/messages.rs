//! What a plugin sends, logs and prints cannot confuse the host.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use toolbay_host::api::ErrorKind;
use toolbay_host::{Call, Settings};
use toolbay_tests::{Bay, Stage, assert_has, soon};

use crate::MODES;

#[tokio::test]
async fn a_malformed_answer_fails_its_call_at_once_and_a_stray_message_is_dropped() {
    let faults = [
        ("bad_kind", "its kind, 19, is unknown"),
        ("bad_json", "an OUTPUT that is malformed"),
        ("bad_utf8", "text that is malformed"),
        ("null", "NULL pointer"),
        ("huge", "`max_message`"),
        ("event", "outside a subscription"),
    ];
    for mode in MODES {
        let bay = Bay::with(Settings::new().isolation(mode));
        let tools: Vec<_> = faults.iter().map(|fault| fault.0).chain(["stray", "echo"]).collect();
        bay.put("wild", bay.puppet("wild@1.0.0", &tools)).await;
        for (tool, why) in faults {
            let outcome = bay.call(tool, json!({})).await;

            assert_eq!(outcome.error_kind(), Some(ErrorKind::Failed), "{tool}");
            assert_has!(outcome.text(), why);
            assert_eq!(bay.ask("echo").await, "{}", "the first of two answers counts");
            assert_eq!(bay.ask("stray").await, "1.0.0");
        }
        assert_eq!(bay.generation("wild").crashes, 0);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_length_that_a_worker_forges_is_not_trusted() {
    let bay = Bay::new();
    bay.put("wild", bay.puppet("wild@1.0.0", &["forge", "greet"])).await;

    assert_has!(bay.ask("forge").await, "wrote nonsense");
    assert_eq!(bay.ask("greet").await, "1.0.0");
}

#[tokio::test]
async fn tasks_timers_sockets_and_both_kinds_of_log_work_in_a_tool() {
    for mode in MODES {
        let stage = Stage::new(mode).await;

        assert_eq!(stage.call("log_lines", json!({})).await.error, None);

        for line in ["through tracing count=3", "through log"] {
            assert_has!(stage.log.wait_for(line).await, "WARN", "plugin=probe");
        }
    }
}

#[tokio::test]
async fn an_endless_line_and_escape_codes_reach_the_log_short_and_as_text() {
    let bay = Bay::new();
    bay.put("wild", bay.puppet("wild@1.0.0", &["print"])).await;

    assert_eq!(bay.ask("print").await, "1.0.0");

    assert_has!(bay.log.wait_for("input").await, r"\u{1b}[2Jno\ninput");
    bay.remove("wild").await;
    assert!(bay.log.wait_for("xxxx").await.len() < 5000);
}

#[tokio::test]
async fn a_million_updates_do_not_hold_up_the_answer() {
    for mode in MODES {
        let bay = Bay::with(Settings::new().isolation(mode));
        bay.put("wild", bay.puppet("wild@1.0.0", &["updates"])).await;
        let heard = Arc::new(AtomicUsize::new(0));
        let count = heard.clone();
        let call = Call::new("updates", json!({}))
            .observe(move |_| _ = count.fetch_add(1, Ordering::Relaxed));

        assert_eq!(soon(bay.run().await.call(call)).await.text(), "1.0.0");

        assert!(heard.load(Ordering::Relaxed) > 100);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_order_is_lost_in_bursts_of_every_size() {
    let bay = Bay::new();
    bay.put("a", toolbay_tests::Fixture::puppet("a@1.0.0", &["echo"])).await;
    let run = bay.run().await;
    for burst in 0..1500 {
        let args = |call: usize| json!({ "a": "x".repeat((burst * call * 37) % 700 + burst % 50 / 49 * 70_000) });
        let sent: Vec<_> = (0..1 + burst % 7).map(args).collect();
        let calls = sent.iter().map(|args| Call::new("echo", args.clone())).collect();

        let outcomes = soon(run.call_all(calls, Default::default())).await;

        assert!(outcomes.iter().map(|it| it.text()).eq(sent.iter().map(|it| it.to_string())));
    }
}

#[tokio::test]
async fn an_inline_tool_in_process_is_held_to_the_same_rules() {
    let bay = Bay::with(Settings::new().isolation(toolbay_host::Isolation::InProcess));
    let answers = [
        ("echo", "{}"),
        ("stray", "1.0.0"),
        ("bad_utf8", "malformed"),
        ("null", "NULL pointer"),
        ("huge", "`max_message`"),
        ("event", "outside a subscription"),
        ("mute", "returned without an answer"),
    ];
    let tool = |(name, _)| json!({ "name": name, "description": "", "parameters": { "type": "object" }, "inline": true });
    bay.put("wild", bay.puppet("wild@1.0.0", &[]).declare("tools", answers.map(tool).into())).await;

    for (tool, answer) in answers {
        let observed = bay.run().await.call(Call::new(tool, json!({})).observe(|_| {}));
        assert_has!(bay.ask(tool).await, answer);
        assert_has!(soon(observed).await.text(), answer);
    }
    assert_eq!(bay.generation("wild").calls, 2 * answers.len() as u64);
}
