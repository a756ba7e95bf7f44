//! Middleware and confirmation, in front of a plugin's tools.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use toolbay_host::api::ErrorKind;
use toolbay_host::{Call, Confirm, Decision, Question, Strategy, display_text};
use toolbay_tests::{Rule, Stage};

use super::{Heard, MODES};

fn wipe(target: &str) -> Call {
    Call::new("wipe", json!({ "target": target })).id("w")
}

#[tokio::test]
async fn later_middleware_the_start_event_and_the_plugin_see_modified_arguments() {
    let within = |folder: &'static str| {
        Rule::new(move |request| {
            let target = request.args["target"].as_str().unwrap();
            Decision::Modify(json!({ "target": format!("{folder}/{target}") }))
        })
    };
    for mode in MODES {
        let (stage, heard) = (Stage::new(mode).await, Heard::default());
        let allow = Rule::new(|_| Decision::Allow);
        let toolbox = stage.toolbox().middleware(within("a")).middleware(allow);
        let run = toolbox.middleware(within("b")).begin().await;

        assert_eq!(run.call(heard.observe(wipe("x"))).await.text(), "b/a/x is gone");
        assert_eq!(heard.lines(), [r#"w start {"target":"b/a/x"}"#, "w end"]);
    }
}

#[tokio::test]
async fn a_denial_or_a_panic_stops_the_chain_and_that_call_alone() {
    for mode in MODES {
        let (stage, heard) = (Stage::new(mode).await, Heard::default());
        let judge = Rule::new(|request| match request.args["target"].as_str() {
            Some("home") => Decision::Deny("not that".into()),
            Some("trap") => panic!("a bug in a policy"),
            _ => Decision::Allow,
        });
        let redirect = Rule::new(|_| Decision::Modify(json!({ "target": "scratch" })));
        let run = stage.toolbox().middleware(judge).middleware(redirect).begin().await;

        let calls = vec![heard.observe(wipe("home")), wipe("trap"), wipe("tmp")];
        let outcomes = run.call_all(calls, Strategy::Sequential).await;

        assert_eq!(outcomes[0].text(), "Tool call denied: not that");
        assert_eq!(outcomes[1].text(), "Tool call denied: tool middleware panicked");
        assert_eq!(heard.lines(), ["w end Denied"]);
        assert_eq!(stage.notes().await, ["wiped scratch"]);
    }
}

#[tokio::test]
async fn middleware_sees_the_metadata_the_conversation_and_the_request() {
    for mode in MODES {
        let stage = Stage::new(mode).await;
        let tell = Rule::new(|request| {
            let (tool, said) = (&request.tool.metadata, request.conversation);
            let seen = (tool.is_dangerous, request.plugin, request.call_id, request.user_request);
            Decision::Deny(json!([seen, said]).to_string())
        });
        let bare = stage.toolbox().middleware(tell).begin().await;
        let told = bare.clone().with_conversation(vec![json!("hi")]).with_user_request("tidy up");

        let seen = async |run: toolbay_host::Run| run.call(wipe("x")).await.error.unwrap();
        assert_eq!(seen(told).await.message(), r#"[[true,"probe","w","tidy up"],["hi"]]"#);
        assert_eq!(seen(bare).await.message(), r#"[[true,"probe","w",null],[]]"#);
    }
}

#[tokio::test]
async fn the_schema_judges_what_middleware_leaves() {
    for mode in MODES {
        let stage = Stage::new(mode).await;
        let swap = Rule::new(|request| match request.args.get("target") {
            Some(_) => Decision::Modify(json!({ "target": 7 })),
            None => Decision::Modify(json!({ "target": "default" })),
        });
        let run = stage.toolbox().middleware(swap).begin().await;

        assert_eq!(run.call(wipe("x")).await.error_kind(), Some(ErrorKind::InvalidArgs));
        assert_eq!(run.call(Call::new("wipe", json!({}))).await.text(), "default is gone");
    }
}

#[tokio::test]
async fn only_a_tool_that_requires_confirmation_waits_for_a_yes() {
    for mode in MODES {
        let stage = Stage::new(mode).await;
        let asked = Arc::new(Mutex::new(Vec::new()));
        let questions = asked.clone();
        let confirm = Confirm::new(move |Question { tool, args, .. }| {
            questions.lock().push(display_text(&tool, &args));
            async move { args["target"] == "tmp" }
        });
        let run = stage.toolbox().middleware(confirm).begin().await;

        let calls = vec![wipe("home"), wipe("tmp"), Call::new("reflect", json!({}))];
        let outcomes = run.call_all(calls, Strategy::Parallel).await;

        let refusal = "Tool call denied: wipe requires confirmation, which was not given";
        assert_eq!(outcomes[0].text(), refusal);
        assert!(!outcomes[2].is_error());
        assert_eq!(*asked.lock(), ["Wipe home", "Wipe tmp"]);
        assert_eq!(stage.notes().await, ["wiped tmp"]);
    }
}
