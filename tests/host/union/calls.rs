//! One call: its context, its events, its errors, cancellation, and passive and inline tools.

use std::time::Duration;

use serde_json::json;
use toolbay_host::api::{Content, ErrorKind};
use toolbay_host::{Call, PluginSettings, Settings};
use toolbay_tests::{Stage, soon};

use super::{Heard, MODES};

#[tokio::test]
async fn a_tool_learns_its_call_the_callers_values_and_whether_anyone_listens() {
    for mode in MODES {
        let stage = Stage::new(mode).await;
        let run = stage.run().await;
        let values = json!({ "user": { "name": "Ada" } });
        let call = Call::new("reflect", json!({}));
        let full = call.clone().id("c\"1").values(values.as_object().unwrap().clone());

        let told = run.call(full.observe(|_| {})).await.output.structured.unwrap();
        let bare = run.call(call).await.output.structured.unwrap();

        assert_eq!((&told["call_id"], &told["tool"]), (&json!("c\"1"), &json!("reflect")));
        assert_eq!((&told["values"], &told["wants_updates"]), (&values, &json!(true)));
        assert_eq!((&bare["values"], &bare["wants_updates"]), (&json!({}), &json!(false)));
        assert!(bare["call_id"].as_str().unwrap().starts_with("call_"), "{bare}");
    }
}

#[tokio::test]
async fn events_come_in_order_and_details_are_kept_from_the_model() {
    for mode in MODES {
        let (stage, heard) = (Stage::new(mode).await, Heard::default());

        let call = heard.observe(Call::new("report", json!({ "steps": 2 })).id("r"));
        let outcome = stage.run().await.call(call).await;

        let start = r#"r start {"steps":2}"#;
        let events = [start, "r progress step 1", "r progress step 2", "r update so far", "r end"];
        assert_eq!(heard.lines(), events);
        assert_eq!(outcome.text(), "the report\n[image: image/png]\n[audio: audio/wav]\na note");
        assert_eq!(outcome.output.content[1], Content::image("aW1n", "image/png"));
        assert_eq!(outcome.output.details, Some(json!({ "pages": 2 })));
    }
}

#[tokio::test]
async fn an_observer_that_panics_does_not_cost_the_call() {
    for mode in MODES {
        let stage = Stage::new(mode).await;
        let call = Call::new("report", json!({ "steps": 1 })).observe(|_| panic!("a bug in a UI"));
        assert!(stage.run().await.call(call).await.text().starts_with("the report"));
    }
}

#[tokio::test]
async fn each_error_becomes_a_result_that_a_model_can_read() {
    for mode in MODES {
        let stage = Stage::new(mode).await;
        let fail = async |kind| stage.call("fail_as", json!({ "kind": kind })).await;
        for (outcome, kind, text) in [
            (fail("failed").await, ErrorKind::Failed, "as asked"),
            (fail("output").await, ErrorKind::Failed, "as asked"),
            (fail("invalid_args").await, ErrorKind::InvalidArgs, "Invalid arguments: as asked"),
            (fail("not_found").await, ErrorKind::NotFound, "Tool fail_as not found"),
            (fail("cancelled").await, ErrorKind::Cancelled, "Cancelled"),
            (stage.call("absent", json!({})).await, ErrorKind::NotFound, "Tool absent not found"),
        ] {
            assert_eq!((outcome.error_kind(), outcome.text().as_str()), (Some(kind), text));
            assert!(outcome.output.is_error);
        }
        assert_eq!(fail("output").await.output.details, Some(json!({ "code": 7 })));
    }
}

#[tokio::test]
async fn dropping_a_call_cancels_it_inside_the_plugin() {
    for mode in MODES {
        let (stage, heard) = (Stage::new(mode).await, Heard::default());
        let call = heard.observe(Call::new("hold", json!({ "name": "job" })).id("h"));

        tokio::select! {
            outcome = stage.run().await.call(call) => panic!("it ended by itself: {outcome:?}"),
            () = stage.await_note("job began") => {}
        }

        stage.await_note("job stopped").await;
        assert_eq!(heard.lines(), [r#"h start {"name":"job"}"#, "h end Cancelled"]);
    }
}

#[tokio::test]
async fn waits_and_subscriptions_outlast_the_timeout_that_ends_work() {
    for mode in MODES {
        let settings = Settings::new().isolation(mode);
        let stage = Stage::with(settings.timeout(Duration::from_millis(100))).await;
        let run = stage.run().await;
        let waiting = tokio::spawn(run.call(Call::new("linger", json!({ "name": "wait" }))));
        let mut feed = stage.call("feed", json!({ "count": 0, "after": "wait go" })).await;
        stage.await_note("wait began").await;

        let work = stage.call("hold", json!({ "name": "work" })).await;
        assert_eq!(work.error_kind(), Some(ErrorKind::TimedOut));

        stage.post("wait go").await;
        assert_eq!(soon(waiting).await.unwrap().text(), "wait went");
        let last = soon(feed.subscription.as_mut().unwrap().next()).await.unwrap();
        assert_eq!(last.output.to_text(), "done");
    }
}

#[tokio::test]
async fn waits_and_subscriptions_take_no_place_from_work() {
    for mode in MODES {
        let one_call = PluginSettings::new().max_calls(1);
        let stage = Stage::with(Settings::new().isolation(mode).plugin("probe", one_call)).await;
        let waiting = stage.run().await.call(Call::new("linger", json!({ "name": "wait" })));
        let waiting = tokio::spawn(waiting);
        let _feed = stage.call("feed", json!({ "count": 0, "ending": "never" })).await;
        stage.await_note("wait began").await;

        assert_eq!(stage.call("wipe", json!({ "target": "x" })).await.text(), "x is gone");

        assert!(!waiting.is_finished());
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_inline_tool_runs_on_the_callers_thread_only_in_process() {
    let here = std::fs::read_link("/proc/thread-self").unwrap().display().to_string();
    for mode in MODES {
        let outcome = Stage::new(mode).await.call("caller_thread", json!({})).await;
        assert!(outcome.text().contains("/task/"), "{outcome:?}");
        assert_eq!(outcome.text() == here, mode == toolbay_host::Isolation::InProcess);
    }
}
