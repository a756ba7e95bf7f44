//! Subscriptions: an acknowledgement, ordered events, and exactly one last event.

use std::collections::HashSet;

use serde_json::{Value, json};
use toolbay_host::{Call, Subscription, SubscriptionEvent};
use toolbay_tests::{Stage, soon};

use super::{Heard, MODES};

async fn subscribe(stage: &Stage, args: Value) -> Subscription {
    let outcome = soon(stage.run().await.call(Call::new("feed", args).id("same"))).await;
    assert_eq!(outcome.text(), "feeding");
    outcome.subscription.unwrap()
}

/// Reads to the end, and checks that the last event, and no other, is final.
async fn read_all(mut subscription: Subscription) -> Vec<SubscriptionEvent> {
    let mut events = Vec::new();
    while let Some(event) = soon(subscription.next()).await {
        events.push(event);
    }
    assert_eq!(events.iter().position(|event| event.is_final), Some(events.len() - 1));
    events
}

fn texts(events: &[SubscriptionEvent]) -> Vec<String> {
    events.iter().map(|event| event.output.to_text().trim().into()).collect()
}

fn numbers(count: usize) -> Vec<String> {
    (1..=count).map(|number| number.to_string()).collect()
}

#[tokio::test]
async fn events_keep_their_order_and_flags_and_no_two_share_an_id() {
    for mode in MODES {
        let stage = Stage::new(mode).await;
        let mut ids = HashSet::new();
        for associative in [true, false] {
            let args = json!({ "count": 500, "associative": associative });

            let events = read_all(subscribe(&stage, args).await).await;

            assert_eq!(texts(&events), [numbers(500), vec!["done".into()]].concat());
            assert!(events.iter().all(|event| event.output.associative == associative));
            ids.extend(events.into_iter().map(|event| event.id));
        }
        assert_eq!(ids.len(), 2 * 501);
    }
}

#[tokio::test]
async fn the_last_event_tells_how_the_producer_ended() {
    for mode in MODES {
        let stage = Stage::new(mode).await;
        for (ending, is_error, said) in
            [("silent", false, ""), ("fail", true, "ran dry"), ("panic", true, "the feed broke")]
        {
            let args = json!({ "count": 1, "ending": ending });

            let events = read_all(subscribe(&stage, args).await).await;

            let [first, last] = &events[..] else { panic!("{events:?}") };
            assert_eq!((first.output.to_text(), last.output.is_error), ("1".into(), is_error));
            assert!(last.output.to_text().contains(said), "{last:?}");
        }
    }
}

#[tokio::test]
async fn a_refused_call_opens_no_subscription() {
    for mode in MODES {
        // The schema allows it, and the plugin's own `u64` does not.
        let outcome = Stage::new(mode).await.call("feed", json!({ "count": 1e30 })).await;
        assert!(outcome.is_error() && outcome.subscription.is_none(), "{outcome:?}");
    }
}

#[tokio::test]
async fn dropping_a_subscription_stops_its_producer() {
    for mode in MODES {
        let stage = Stage::new(mode).await;
        let mut subscription = subscribe(&stage, json!({ "count": 1, "ending": "never" })).await;
        assert!(!soon(subscription.next()).await.unwrap().is_final);
        assert_eq!(stage.notes().await, ["feed began"]);

        drop(subscription);

        stage.await_note("feed stopped").await;
    }
}

#[tokio::test]
async fn a_reader_that_falls_behind_gets_every_event_up_to_one_that_says_so() {
    for mode in MODES {
        let stage = Stage::new(mode).await;
        let subscription = subscribe(&stage, json!({ "count": 400, "padding": 1 << 19 })).await;

        stage.await_note("feed stopped").await;

        let mut events = read_all(subscription).await;
        let last = events.pop().unwrap().output;
        assert!(last.is_error && last.to_text().contains("behind"), "{last:?}");
        assert!((1..400).contains(&events.len()), "{} events", events.len());
        assert_eq!(texts(&events), numbers(events.len()));
    }
}

#[tokio::test]
async fn a_gathered_subscription_shows_its_events_and_answers_with_them() {
    for mode in MODES {
        let (stage, heard) = (Stage::new(mode).await, Heard::default());
        let run = stage.run().await;
        let gathered = |args| Call::new("feed", args).id("f").gather_events();

        let whole = soon(run.call(heard.observe(gathered(json!({ "count": 2 }))))).await;
        let failed = soon(run.call(gathered(json!({ "count": 1, "ending": "fail" })))).await;

        assert_eq!((whole.text().as_str(), whole.is_error()), ("feeding\n1\n2\ndone", false));
        assert!(whole.subscription.is_none());
        assert_eq!(heard.lines()[1..], ["f update feeding", "f update 1", "f update 2", "f end"]);
        assert_eq!(failed.error.unwrap().message(), "feeding\n1\nthe feed ran dry");
    }
}

#[tokio::test]
async fn gathering_ends_an_endless_subscription_and_marks_the_cut() {
    for mode in MODES {
        let stage = Stage::new(mode).await;
        let args = json!({ "count": 20, "padding": 100_000, "ending": "never" });

        let outcome = soon(stage.run().await.call(Call::new("feed", args).gather_events())).await;

        let cut = "[the subscription was ended after 1.0 MiB of events]";
        assert_eq!(outcome.text().lines().last(), Some(cut));
        stage.await_note("feed stopped").await;
    }
}
