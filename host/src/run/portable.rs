//! Rewrites a schema into the form that MCP clients and model providers accept.
//!
//! Invariant: the result grows at most in proportion to the declared schema. One that cannot be
//! inlined within that bound keeps its references, and gets only the rewrites that move nothing.
//!
//! Only what is shown changes: arguments are checked against the schema as declared.

mod inline;
mod keywords;
mod simplify;
#[cfg(test)]
mod tests;

use std::convert::Infallible;

use serde_json::{Map, Value};

type Node = Map<String, Value>;

/// Whether a model writes the values that a schema describes, or reads them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Input,
    Output,
}

pub(super) fn input(schema: &Value) -> Value {
    port(schema, Side::Input)
}

pub(super) fn output(schema: &Value) -> Value {
    port(schema, Side::Output)
}

fn port(schema: &Value, side: Side) -> Value {
    inline::rewrite(schema, side).unwrap_or_else(|| rewrite_in_place(schema)).into()
}

/// Leaves each subschema where a reference expects it, and an older draft's name on its keywords.
fn rewrite_in_place(schema: &Value) -> Node {
    let mut node = keywords::as_node(schema).into_owned();
    let Ok(()) =
        keywords::rewrite_children(&mut node, |child| Ok::<_, Infallible>(rewrite_in_place(child)));
    if node.get("$schema").and_then(Value::as_str).is_some_and(|draft| draft.contains("2020-12")) {
        node.remove("$schema");
    }
    simplify::fill_in(&mut node);
    node
}
