//! What `#[tool]` makes of a function.

use std::path::Path;

use toolbay_plugin_api::testing::Harness;
use toolbay_plugin_api::{
    Args, Content, Json, Output, ToolError, Value, data, json, tokio, tool, tools,
};

#[data]
#[serde(rename_all = "lowercase")]
#[derive(Debug)]
enum Seat {
    Aisle,
    Window,
}

/// Books a trip.
///
/// Nothing is paid.
#[tool]
fn book(
    /// Where to go.
    city: &str,
    #[schemars(range(min = 1))] nights: u8,
    #[serde(default)] seats: &[Seat],
    r#type: Option<String>,
) -> String {
    format!("{city} {nights} {seats:?} {type:?}")
}

#[test]
fn the_doc_comments_and_the_signature_become_the_spec() {
    let plugin = Harness::new(tools![book]);
    let (spec, schema) = (plugin.spec("book"), &plugin.spec("book").parameters);

    assert_eq!(spec.description, "Books a trip.\n\nNothing is paid.");
    assert_eq!(
        (&schema["type"], &schema["required"]),
        (&json!("object"), &json!(["city", "nights"]))
    );
    assert_eq!(
        schema["properties"]["city"],
        json!({ "type": "string", "description": "Where to go." })
    );
    assert_eq!(schema["properties"]["nights"]["minimum"], 1);
    assert_eq!(schema["properties"]["type"]["type"], json!(["string", "null"]));
    assert_eq!(schema["$defs"]["Seat"]["enum"], json!(["aisle", "window"]));
}

#[test]
fn a_tool_answers_json_as_the_function_answers_rust() {
    let plugin = Harness::new(tools![book]);
    let call = |args| plugin.call("book", args).unwrap().to_text();

    assert_eq!(call(json!({ "city": "Oslo", "nights": 2 })), book("Oslo", 2, &[], None));
    assert_eq!(
        call(json!({ "city": "Oslo", "nights": 2.0, "seats": ["aisle"], "type": "rail" })),
        book("Oslo", 2, &[Seat::Aisle], Some("rail".into()))
    );
}

#[test]
fn arguments_that_do_not_parse_are_refused_by_name() {
    let plugin = Harness::new(tools![book]);
    for (args, named) in [
        (json!({ "nights": 1 }), "missing field `city`"),
        (json!({ "city": "Oslo", "nights": 300 }), "nights: invalid value"),
        (json!({ "city": "Oslo", "nights": 1.5 }), "nights: invalid type"),
        (json!({ "city": "Oslo", "nights": 1, "seats": ["roof"] }), "seats[0]: unknown variant"),
    ] {
        let error = plugin.call("book", args).unwrap_err().to_string();
        assert!(error.starts_with(&format!("Invalid arguments: {named}")), "{error}");
    }
}

#[test]
fn every_option_reaches_the_spec() {
    #[tool(
        name = "all-options",
        label = "All",
        description = "Has them all.",
        passive,
        requires_confirmation,
        display = "args.x",
        examples = [json!({ "x": 1 })],
        parameters = json!({ "type": "object" }),
        output_schema = json!({ "type": "null" }),
        dangerous,
        read_only,
        requires_network,
        requires_filesystem,
        category = "test",
        tags = ["a", "b"],
        custom = json!({ "cost": 3 }),
    )]
    fn all() {}

    assert_eq!(
        json!(tools![all][0].spec()),
        json!({
            "name": "all-options", "label": "All", "description": "Has them all.",
            "passive": true, "requires_confirmation": true, "display_script": "args.x",
            "examples": [{ "x": 1 }],
            "parameters": { "type": "object" }, "output_schema": { "type": "null" },
            "metadata": {
                "is_dangerous": true, "is_read_only": true,
                "requires_network": true, "requires_filesystem": true,
                "category": "test", "tags": ["a", "b"], "custom": { "cost": 3 },
            },
        })
    );
}

#[test]
fn only_an_async_tool_runs_in_the_runtime() {
    /// Looks for a runtime.
    #[tool]
    fn plain() -> bool {
        tokio::runtime::Handle::try_current().is_ok()
    }
    /// Borrows across a wait, and spawns.
    #[tool]
    async fn spawning(path: &Path) -> Result<String, ToolError> {
        let answer = tokio::spawn(async { 42 }).await?;
        Ok(format!("{} {answer}", path.display()))
    }
    let plugin = Harness::new(tools![plain, spawning]);

    assert_eq!(plugin.call("plain", json!({})).unwrap().to_text(), "false");
    assert_eq!(plugin.call("spawning", json!({ "path": "a" })).unwrap().to_text(), "a 42");
}

#[test]
fn a_validation_hook_refuses_before_the_tool_runs() {
    /// Halves an even number.
    #[tool(validate = require_even)]
    fn halve(number: u32) -> u32 {
        assert_eq!(number % 2, 0);
        number / 2
    }
    fn require_even(number: &u32) -> Result<(), String> {
        if number % 2 == 0 { Ok(()) } else { Err(format!("{number} is odd")) }
    }
    let plugin = Harness::new(tools![halve]);

    assert_eq!(plugin.call("halve", json!({ "number": 4 })), Ok("2".into()));
    assert_eq!(
        plugin.call("halve", json!({ "number": 3 })),
        Err(ToolError::invalid_args("3 is odd"))
    );
}

#[test]
fn an_untyped_tool_gets_whatever_was_sent() {
    /// Echoes.
    #[tool(parameters = json!({ "type": "object" }))]
    fn echo(args: Args) -> Value {
        json!([args.get_number("n"), args.get_bool("n"), args.raw()])
    }

    let output = Harness::new(tools![echo]).call("echo", json!({ "n": 2 })).unwrap();

    assert_eq!(output.structured, Some(json!([2.0, null, r#"{"n":2}"#])));
}

#[test]
fn a_typed_result_is_structured_and_has_a_schema() {
    #[data]
    struct Point {
        x: i32,
    }
    /// Moves a point.
    #[tool]
    fn shift(point: Point) -> Result<Json<Point>, ToolError> {
        Ok(Json(Point { x: point.x + 1 }))
    }
    let plugin = Harness::new(tools![shift]);

    let output = plugin.call("shift", json!({ "point": { "x": 1 } })).unwrap();

    assert_eq!(output, Output::default().with_structured(json!({ "x": 2 })));
    assert_eq!(plugin.spec("shift").output_schema.as_ref().unwrap()["required"], json!(["x"]));
}

#[test]
fn an_output_is_written_as_the_header_says() {
    let blocks = [
        Content::text("t"),
        Content::image("aQ==", "image/png"),
        Content::resource("a:b", "r", None),
    ];
    let output = Output::new(blocks).with_details(json!(1)).associative();

    assert_eq!(
        json!(output),
        json!({
            "content": [
                { "type": "text", "text": "t" },
                { "type": "image", "data": "aQ==", "mime_type": "image/png" },
                { "type": "resource", "uri": "a:b", "text": "r" },
            ],
            "details": 1, "is_error": false, "associative": true,
        })
    );
    assert_eq!(output.to_text(), "t\n[image: image/png]\nr");
}

#[test]
fn a_question_mark_keeps_the_causes() {
    #[derive(Debug)]
    struct Unsaved(std::io::Error);
    impl std::fmt::Display for Unsaved {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("not saved")
        }
    }
    impl std::error::Error for Unsaved {
        fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
            Some(&self.0)
        }
    }
    /// Fails.
    #[tool]
    fn save() -> Result<(), Unsaved> {
        Err(Unsaved(std::io::Error::other("the disk is full")))
    }

    let result = Harness::new(tools![save]).call("save", json!({}));

    assert_eq!(result, Err(ToolError::failed("not saved: the disk is full")));
}

#[test]
fn a_panic_in_drop_or_with_any_value_costs_only_its_call() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("in drop");
        }
    }
    /// Panics with a value that panics again.
    #[tool]
    async fn throw() {
        tokio::task::yield_now().await;
        std::panic::panic_any(Bomb);
    }
    /// Panics when it is cancelled.
    #[tool]
    async fn hold() {
        let _bomb = Bomb;
        std::future::pending().await
    }
    let plugin = Harness::new(tools![throw, hold]);

    let thrown = plugin.call("throw", json!({})).unwrap_err();
    let held = plugin.begin("hold", json!({}));
    held.cancel();

    assert_eq!(thrown.message(), "throw panicked: a value that is not text");
    assert_eq!(held.result(), Err(ToolError::failed("hold panicked: in drop")));
}

#[test]
fn an_argument_may_have_any_name() {
    /// Joins its arguments.
    #[tool]
    fn spec(spec: u8, args: u8, context: u8, mut state: u8) -> String {
        state += 1;
        format!("{spec}{args}{context}{state}")
    }
    let args = json!({ "spec": 1, "args": 2, "context": 3, "state": 3 });

    assert_eq!(Harness::new(tools![spec]).call("spec", args), Ok("1234".into()));
}
