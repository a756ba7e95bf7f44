//! A plugin that was written against version 1 of the ABI works in this host.

use serde_json::{Value, json};
use toolbay_host::api::{Content, ErrorKind};
use toolbay_host::{Call, EventKind, PluginSettings, Settings};
use toolbay_tests::{Bay, DICE, FROZEN, assert_has, soon, until};

use crate::MODES;

#[tokio::test]
async fn the_frozen_plugin_gets_and_gives_all_that_its_header_promises() {
    for mode in MODES {
        let table = PluginSettings::new().config(json!({ "n": 1 }));
        let bay = Bay::with(Settings::new().isolation(mode).plugin("frozen", table));
        assert_eq!(bay.put("frozen", FROZEN).await.warnings, [""; 0]);
        let parsed = async |tool| bay.ask(tool).await.parse::<Value>().unwrap();

        assert_eq!(bay.call("echo", json!({ "é": 1 })).await.text(), r#"{"é":1}"#);
        let [config, places] =
            serde_json::from_value::<[Value; 2]>(parsed("settings").await).unwrap();
        assert_eq!(config, json!({ "n": 1 }));
        assert_eq!(places["plugin_dir"], json!(bay.path("plugins")));
        assert!(std::path::Path::new(places["data_dir"].as_str().unwrap()).is_dir());
        let context = parsed("context").await;
        assert!(context["call_id"].is_string() && context["values"].is_object(), "{context}");
        assert_eq!(context["wants_updates"], false);

        let rich = bay.call("rich", json!({})).await.output;
        assert_eq!(rich.content, [Content::image("aW1n", "image/png")]);
        assert_eq!((rich.structured, rich.details), (Some(json!({ "n": 1 })), Some(json!(2))));
        let kinds =
            [ErrorKind::Failed, ErrorKind::InvalidArgs, ErrorKind::NotFound, ErrorKind::Cancelled];
        for (number, kind) in (12..).zip(kinds) {
            assert_eq!(bay.call("fail", json!({ "kind": number })).await.error_kind(), Some(kind));
        }
        let ticks = Call::new("ticks", json!({})).gather_events();
        assert_eq!(soon(bay.run().await.call(ticks)).await.text(), "ticking\n1\n2");

        let (began, mut has_begun) = tokio::sync::mpsc::unbounded_channel();
        let wait = Call::new("wait", json!({})).observe(move |event| {
            if let EventKind::Progress(text) = event.kind {
                began.send(text.to_owned()).unwrap();
            }
        });
        let wait = tokio::spawn(bay.run().await.call(wait));
        assert_eq!(soon(has_begun.recv()).await.unwrap(), "waiting");
        wait.abort();
        until("the plugin hears of it", async || bay.ask("cancels").await == "some").await;

        bay.remove("frozen").await;
        bay.log.wait_for("frozen stops").await;
    }
}

#[tokio::test]
async fn the_c_example_loads_and_reloads() {
    let at = memchr::memmem::find(DICE, b"Rolled").unwrap();
    let edited = [&DICE[..at], b"Tossed", &DICE[at + 6..]].concat();
    for mode in MODES {
        let bay = Bay::with(Settings::new().isolation(mode));
        for (library, answer) in [(DICE, "Rolled 1"), (&edited, "Tossed 1")] {
            bay.put("dice", library).await;
            assert_eq!(bay.call("roll", json!({ "sides": 1 })).await.text(), answer);
        }
        assert_has!(bay.call("roll", json!({ "sides": 0 })).await.text(), "`sides`");
    }
}
