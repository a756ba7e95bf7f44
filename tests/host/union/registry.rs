//! The registry, alone and as a source beside plugins.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use toolbay_host::api::{ErrorKind, tool, tools};
use toolbay_host::{Call, Format, Registry, Toolbox};
use toolbay_tests::{Stage, soon};

use super::MODES;

/// Shouts.
#[tool]
fn shout(text: String) -> String {
    text.to_uppercase()
}

/// Has the name of a plugin's tool.
#[tool]
fn wipe() -> &'static str {
    "the program's own"
}

/// Has a schema that no provider takes.
#[tool(parameters = json!({ "type": "array" }))]
fn misshapen() {}

/// Never ends.
#[tool]
async fn stall() {
    std::future::pending().await
}

#[tokio::test]
async fn a_registry_registers_lists_defines_executes_and_unregisters() {
    let registry = Registry::new();
    registry.register_all(tools![wipe, shout]).unwrap();

    assert_eq!((registry.count(), registry.names()), (2, vec!["shout".into(), "wipe".into()]));
    assert_eq!(registry.get("shout").unwrap().spec().description, "Shouts.");
    assert_eq!(registry.list().iter().len(), 2);
    assert_eq!(registry.definitions(Format::Anthropic)[0]["name"], "shout");
    let execute = async |args| registry.execute(Call::new("shout", args)).await;
    assert_eq!(execute(json!({ "text": "hi" })).await.text(), "HI");
    assert_eq!(execute(json!({})).await.error_kind(), Some(ErrorKind::InvalidArgs));

    assert_eq!([registry.unregister("shout"), registry.unregister("shout")], [true, false]);
    assert_eq!([registry.contains("shout"), registry.contains("wipe")], [false, true]);
    assert_eq!(execute(json!({})).await.text(), "Tool shout not found");
}

#[test]
fn one_invalid_tool_keeps_all_of_its_batch_out() {
    let registry = Registry::new();

    let refusal = registry.register_all(tools![shout, misshapen]).unwrap_err();

    assert!(refusal.to_string().starts_with(r#"tool "misshapen" is dropped: its"#), "{refusal}");
    assert_eq!(registry.count(), 0);
}

#[tokio::test]
async fn a_registry_before_the_plugins_hides_their_tool_from_the_next_run() {
    for mode in MODES {
        let (stage, registry) = (Stage::new(mode).await, Registry::new());
        let toolbox = Toolbox::new().source(registry.clone()).source(stage.plugins());
        let call = || Call::new("wipe", json!({}));

        let before = toolbox.begin().await;
        registry.register(Arc::clone(&tools![wipe][0])).unwrap();
        let during = toolbox.begin().await;
        registry.unregister("wipe");
        let after = toolbox.begin().await;

        assert_eq!(during.call(call()).await.text(), "the program's own");
        for run in [before, after] {
            assert_eq!(run.tool("wipe").unwrap().plugin(), Some("probe"));
        }
    }
}

#[tokio::test]
async fn a_linked_tool_times_out_by_the_toolboxs_limit() {
    let run = Toolbox::new().tools(tools![stall]).timeout(Duration::from_millis(20)).begin().await;
    let outcome = soon(run.call(Call::new("stall", json!({})))).await;
    assert_eq!(outcome.text(), "stall timed out after 20ms");
}
