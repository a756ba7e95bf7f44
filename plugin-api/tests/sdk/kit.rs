//! The test kit.

use std::sync::mpsc;
use std::time::Duration;

use toolbay_plugin_api::testing::{Harness, Observer};
use toolbay_plugin_api::{
    Context, ErrorKind, Plugin, Setup, State, ToolError, Value, json, tokio, tool, tools,
};

/// Reports, and then waits for ever.
#[tool]
async fn linger(context: Context) {
    context.progress("begun");
    context.update("half");
    std::future::pending().await
}

/// Works until it is cancelled.
#[tool]
fn spin(context: Context) -> &'static str {
    context.progress("begun");
    while !context.is_cancelled() {
        std::thread::sleep(Duration::from_millis(1));
    }
    "gave up"
}

/// Sends two events.
#[tool(subscription)]
async fn twice(context: Context) -> Result<&'static str, ToolError> {
    let events = context.subscribe("on");
    events.send("one")?;
    tokio::time::sleep(Duration::from_millis(1)).await;
    events.send("two")?;
    Ok("off")
}

/// Tells what it knows.
#[tool]
fn facts(context: Context) -> Value {
    json!([context.tool_name(), context.call_id(), context.values()])
}

#[test]
fn cancelling_drops_an_async_tool() {
    let plugin = Harness::new(tools![linger]);
    let call = plugin.begin("linger", json!({}));
    assert_eq!(call.next_update().to_text(), "half");
    assert_eq!(call.take_progress(), ["begun"]);

    call.cancel();

    assert_eq!(call.result(), Err(ToolError::cancelled()));
}

#[test]
fn a_plain_function_sees_that_it_is_cancelled() {
    let plugin = Harness::new(tools![spin]);
    let call = plugin.begin("spin", json!({}));
    assert_eq!(call.next_progress(), "begun");

    call.cancel();

    assert_eq!(call.result().unwrap().to_text(), "gave up");
}

#[test]
fn a_subscription_shows_its_acknowledgement_its_events_and_its_end() {
    let plugin = Harness::new(tools![twice]);
    let call = plugin.begin("twice", json!({}));

    assert_eq!(call.result().unwrap().to_text(), "off");
    assert_eq!(call.acknowledgement().to_text(), "on");
    assert_eq!(call.take_events(), ["one".into(), "two".into()]);
}

#[test]
fn subscribing_without_the_option_fails_the_call() {
    /// Forgets the option.
    #[tool]
    fn forgetful(context: Context) {
        context.subscribe("on");
    }

    let error = Harness::new(tools![forgetful]).call("forgetful", json!({})).unwrap_err();

    assert_eq!(error.message(), "forgetful subscribed, but is not `#[tool(subscription)]`");
}

#[test]
fn a_tool_gets_its_name_an_id_and_the_values() {
    let plugin = Harness::new(tools![facts]).with_value("user", "ada");

    let output = plugin.call("facts", json!({})).unwrap();

    assert_eq!(output.structured, Some(json!(["facts", "call-1", { "user": "ada" }])));
}

#[test]
fn an_unknown_tool_and_a_panic_are_errors() {
    /// Panics.
    #[tool]
    fn explode() {
        panic!("boom");
    }
    let plugin = Harness::new(tools![explode]);

    assert_eq!(plugin.call("other", json!({})).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(plugin.call("explode", json!({})).unwrap_err().message(), "explode panicked: boom");
}

#[test]
#[should_panic = "waited 50ms for an event from linger"]
fn a_wait_gives_up_at_its_deadline() {
    let plugin = Harness::new(tools![linger]).with_deadline(Duration::from_millis(50));
    plugin.begin("linger", json!({})).next_event();
}

#[test]
#[should_panic = "waited for an update, but facts ended with Ok"]
fn a_wait_gives_up_when_the_call_ends() {
    Harness::new(tools![facts]).begin("facts", json!({})).next_update();
}

#[test]
fn dropping_the_harness_cancels_then_cleans_up_then_drops_the_state() {
    struct Bell(mpsc::Sender<&'static str>, &'static str);
    impl Drop for Bell {
        fn drop(&mut self) {
            self.0.send(self.1).unwrap();
        }
    }
    /// Waits for ever.
    #[tool]
    async fn hold(state: State<Bell>, context: Context) {
        let _call = Bell(state.0.clone(), "call");
        context.progress("begun");
        std::future::pending().await
    }
    let (sender, rung) = mpsc::channel();
    let start = move |_: &Setup| {
        let state = State::new(Bell(sender.clone(), "state"));
        Ok(Plugin::new(tools![state => hold]).on_stop(move || sender.send("stop").unwrap()))
    };
    let plugin = Harness::start(start, json!({})).unwrap();
    let data_dir = plugin.data_dir().to_owned();
    plugin.begin("hold", json!({})).next_progress();
    assert!(data_dir.is_dir());

    drop(plugin);

    assert_eq!(rung.try_iter().collect::<Vec<_>>(), ["call", "stop", "state"]);
    assert!(!data_dir.exists());
}

#[tokio::test]
async fn the_kit_works_inside_an_async_test() {
    let start = |setup: &Setup| {
        setup.runtime()?.block_on(tokio::task::yield_now());
        Ok(Plugin::new(tools![twice]))
    };
    let plugin = Harness::start(start, json!({})).unwrap();
    assert_eq!(plugin.call("twice", json!({})).unwrap().to_text(), "off");

    let observer = Observer::new();
    assert_eq!(twice(observer.context()).await, Ok("off"));
    assert_eq!(observer.next_event().to_text(), "one");
}
