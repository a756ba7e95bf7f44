//! A plugin's subscription, as Infinity tracks it, delivers it and cancels it.

use serde_json::json;

use crate::scene::{locally, staged};

#[tokio::test]
async fn associative_events_arrive_in_order_and_the_final_one_ends_the_subscription() {
    locally(async {
        let (stage, mut scene) = staged().await;
        let feed = json!({ "count": 20, "associative": true, "after": "go" });
        assert_eq!(scene.call("sub", "feed", feed).await, "feeding");
        assert_eq!(scene.subscriptions().await, ["sub"]);

        stage.post("go").await;

        let numbers = (1..=20).map(|number| number.to_string());
        let all: Vec<_> =
            ["feeding".into()].into_iter().chain(numbers).chain(["done".into()]).collect();
        assert_eq!(scene.rest_until("done").await, all);
        assert_eq!(scene.subscriptions().await, [""; 0]);
    })
    .await;
}

#[tokio::test]
async fn another_event_gets_a_child_thread_whose_closing_stops_only_its_own_calls() {
    locally(async {
        let (stage, mut scene) = staged().await;
        scene.call("sub", "feed", json!({ "count": 1, "ending": "never", "after": "go" })).await;
        stage.post("go").await;

        scene.rest_until("1").await;

        let seen: serde_json::Value = scene.call("a", "reflect", json!({})).await.parse().unwrap();
        let child = &seen["values"]["thread_id"];
        assert_eq!(seen["values"]["thread_stack"], json!([scene.thread.thread_id(), child]));
        scene.call("b", "feed", json!({ "count": 0, "ending": "never" })).await;
        scene.dispatch("c", "close_thread", json!({ "thread_id": child }));
        stage.await_note("feed stopped").await;
        assert_eq!(stage.notes().await, ["feed began", "go", "feed began", "feed stopped"]);
        assert_eq!(scene.subscriptions().await, ["sub"]);
    })
    .await;
}

#[tokio::test]
async fn a_bare_or_failed_end_goes_to_the_subscriber_itself() {
    locally(async {
        for (ending, last) in
            [("silent", "The subscription has ended."), ("fail", "Error: the feed ran dry")]
        {
            let (_stage, mut scene) = staged().await;

            scene.call("sub", "feed", json!({ "count": 0, "ending": ending })).await;

            assert_eq!(scene.rest_until(last).await, ["feeding", last]);
            assert_eq!(scene.subscriptions().await, [""; 0]);
        }
    })
    .await;
}

#[tokio::test]
async fn cancelling_a_subscription_stops_the_producer_inside_the_plugin() {
    locally(async {
        let (stage, mut scene) = staged().await;
        scene.call("sub", "feed", json!({ "count": 0, "ending": "never" })).await;
        assert_eq!(stage.notes().await, ["feed began"]);

        let said = scene.call("a", "cancel_subscription", json!({ "tool_call_id": "sub" })).await;

        assert!(said.contains("cancelled successfully"), "{said}");
        stage.await_note("feed stopped").await;
    })
    .await;
}
