//! `--meta-tools`: a client that keeps its first list still reaches the current tools.

use serde_json::json;
use toolbay_tests::{Fixture, assert_has};

use super::{Client, ERAS, names};
use crate::desk::Desk;

#[test]
fn a_plugin_dropped_in_later_is_found_and_called_under_the_same_policy() {
    for era in ERAS {
        let desk = Desk::new();
        desk.write("plugins/toolbay.toml", "plugin.probe.deny = ['wipe']");
        let mut client = Client::start(&desk, "serve --meta-tools", era);
        let fixed = client.ask("tools/list", json!({}))["result"].take();
        assert_eq!(names(&fixed), ["toolbay_search", "toolbay_call", "toolbay_status"]);
        assert_eq!(fixed["tools"][1]["annotations"]["destructiveHint"], true);

        desk.put("probe", Fixture::probe("1.0.0"));
        desk.put("broken", Fixture::puppet("broken@1.0.0", &[]).set("start", "fail"));

        assert_has!(client.status("broken")["reason"], "it was told to");
        let found =
            client.call("toolbay_search", json!({ "query": "Coordinates" }))["structuredContent"]
                .take();
        assert_eq!(names(&found), ["mirror"]);
        assert_eq!(found["tools"][0]["inputSchema"]["required"], json!(["point"]));
        let mut by_name =
            |name, args| client.text("toolbay_call", json!({ "name": name, "arguments": args }));
        assert_eq!(by_name("mirror", json!({ "point": { "x": 1, "y": 2 } })), r#"{"x":2,"y":1}"#);
        assert_has!(by_name("mirror", json!({ "point": 1 })), "Invalid arguments");
        assert_has!(by_name("wipe", json!({ "target": "x" })), "there is no tool wipe");
        assert_has!(by_name("toolbay_call", json!({ "name": "version" })), "there is no tool");
    }
}
