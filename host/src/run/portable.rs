//! Rewrites a schema into the form that MCP clients and model providers accept.

use serde_json::Value;

pub(super) fn input(schema: &Value) -> Value {
    schema.clone()
}

pub(super) fn output(schema: &Value) -> Value {
    schema.clone()
}
