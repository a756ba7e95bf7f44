//! Input past each limit gets a clear refusal, and input just within it works.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::{Value, json};
use toolbay_host::api::ErrorKind;
use toolbay_host::{Call, Settings};
use toolbay_tests::{Bay, Fixture, assert_has, soon};

use crate::MODES;

#[tokio::test]
async fn arguments_are_an_object_of_bounded_size_and_depth() {
    let nested = |depth| (1..depth).fold(json!({}), |inner, _| json!({ "a": inner }));
    for mode in MODES {
        let bay = Bay::with(Settings::new().isolation(mode).max_message(1 << 20));
        bay.put("a", Fixture::puppet("a@1.0.0", &["echo"])).await;
        let filled = |size: usize| json!({ "a": "x".repeat(size - r#"{"a":""}"#.len()) });

        for args in [filled(1 << 20), nested(127)] {
            assert_eq!(bay.call("echo", args.clone()).await.text(), args.to_string());
        }
        assert_eq!(bay.call("echo", Value::Null).await.text(), "{}");
        for (args, why) in [
            (filled((1 << 20) + 1), "`max_message`"),
            (nested(129), "nesting limit of 128"),
            (json!([1]), "must be a JSON object"),
        ] {
            let outcome = bay.call("echo", args).await;
            assert_eq!(outcome.error_kind(), Some(ErrorKind::InvalidArgs));
            assert_has!(outcome.text(), why);
        }
    }
}

#[tokio::test]
async fn calls_past_max_calls_queue_up_to_a_bound_and_the_rest_are_refused() {
    let bay = Bay::with(Settings::new().max_calls(2));
    bay.put("a", bay.puppet("a@1.0.0", &["gated"])).await;
    let run = bay.run().await;
    let call = |_| tokio::spawn(run.call(Call::new("gated", json!({}))));
    let mut calls: FuturesUnordered<_> = (0..2 + 1024 + 1).map(call).collect();

    assert_has!(soon(calls.next()).await.unwrap().unwrap().text(), "is busy", "`max_calls`");
    assert_eq!(bay.generation("a").calls, 2);

    bay.open_gate();
    while let Some(outcome) = soon(calls.next()).await {
        assert_eq!(outcome.unwrap().text(), "1.0.0");
    }
}

#[tokio::test]
async fn a_manifests_max_calls_holds_whatever_the_settings_allow() {
    let bay = Bay::new();
    bay.put("a", bay.puppet("a@1.0.0", &["gated"]).declare("max_calls", json!(1))).await;
    let run = bay.run().await;
    let calls = [(); 3].map(|()| tokio::spawn(run.call(Call::new("gated", json!({})))));

    bay.await_journal("gated 1.0.0").await;

    assert_eq!(bay.generation("a").calls, 1);
    bay.open_gate();
    for call in calls {
        assert_eq!(soon(call).await.unwrap().text(), "1.0.0");
    }
}

#[tokio::test]
async fn a_plugin_may_have_1000_tools_and_no_more() {
    let bay = Bay::new();
    let with_tools = |count: usize| Fixture::puppet("a@1.0.0", &[]).set("many", count);

    assert_has!(
        bay.put("a", with_tools(1001)).await.reason.unwrap(),
        "1001 tools, and the limit is 1000"
    );
    assert_eq!(bay.put("a", with_tools(1000)).await.tools.len(), 1000);
}

#[tokio::test]
async fn a_library_over_1_gib_is_refused_unread() {
    let bay = Bay::new();
    std::fs::File::create(bay.path("sparse")).unwrap().set_len((1 << 30) + 1).unwrap();

    std::fs::rename(bay.path("sparse"), bay.file("a")).unwrap();
    bay.settle().await;

    assert_has!(bay.status("a").reason.unwrap(), "larger than 1 GiB");
}
