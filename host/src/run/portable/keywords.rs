//! Which keywords hold schemas, and which may share a node.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::Node;

/// Each holds a schema, or a list of them.
const HOLD_SCHEMAS: &[&str] = &[
    "allOf",
    "anyOf",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
];
/// Each holds a schema, and is the usual place for a boolean one, which every client takes.
const HOLD_THE_REST: &[&str] =
    &["additionalItems", "additionalProperties", "unevaluatedItems", "unevaluatedProperties"];
const HOLD_NAMED_SCHEMAS: &[&str] = &[
    "$defs",
    "definitions",
    "dependencies",
    "dependentSchemas",
    "patternProperties",
    "properties",
];

/// They constrain nothing.
const ANNOTATIONS: &[&str] = &[
    "$comment",
    "default",
    "deprecated",
    "description",
    "examples",
    "readOnly",
    "title",
    "writeOnly",
];
/// The meaning of each depends on the others of its group.
const GROUPS: &[&[&str]] = &[
    &["additionalProperties", "patternProperties", "properties"],
    &["contains", "maxContains", "minContains"],
    &["else", "if", "then"],
    &["items", "prefixItems"],
];

/// A schema as an object, even if it is `true` or `false`.
pub(super) fn as_node(schema: &Value) -> Cow<'_, Node> {
    match schema {
        Value::Object(node) => Cow::Borrowed(node),
        Value::Bool(false) => Cow::Owned(Node::from_iter([("not".into(), json!({}))])),
        _ => Cow::Owned(Node::new()),
    }
}

/// Replaces each schema directly inside `node`. Data, such as a `default`, is left alone.
pub(super) fn rewrite_children<E>(
    node: &mut Node,
    mut rewrite: impl FnMut(&Value) -> Result<Node, E>,
) -> Result<(), E> {
    for (keyword, value) in node {
        let is_in = |keywords: &[&str]| keywords.contains(&keyword.as_str());
        let children: Vec<&mut Value> = match value {
            Value::Object(named) if is_in(HOLD_NAMED_SCHEMAS) => named.values_mut().collect(),
            Value::Array(list) if is_in(HOLD_SCHEMAS) => list.iter_mut().collect(),
            Value::Object(_) if is_in(HOLD_THE_REST) => vec![value],
            _ if is_in(HOLD_SCHEMAS) => vec![value],
            _ => continue,
        };
        // `dependencies` may also hold lists of names.
        for child in children.into_iter().filter(|child| !child.is_array()) {
            *child = rewrite(child)?.into();
        }
    }
    Ok(())
}

pub(super) fn is_annotation(keyword: &str) -> bool {
    ANNOTATIONS.contains(&keyword)
}

/// Whether one node with the keywords of both accepts just what both accept.
pub(super) fn can_merge(outer: &Node, inner: &Node) -> bool {
    let sees_siblings = inner.keys().any(|keyword| keyword.starts_with("unevaluated"));
    outer.iter().all(|(keyword, value)| {
        let keyword = keyword.as_str();
        let group = GROUPS.iter().find(|group| group.contains(&keyword));
        let clashes = match group {
            Some(group) => group.iter().any(|other| inner.contains_key(*other)),
            None => inner.get(keyword).is_some_and(|other| other != value),
        };
        is_annotation(keyword) || !(clashes || sees_siblings && keyword != "type")
    })
}

/// Adds the keywords of `inner`. The annotations of `outer` win, being nearer to their use, but both
/// descriptions stay: one tells of the property, and the other of its type.
pub(super) fn merge(outer: &mut Node, inner: Node) {
    if let (Some(Value::String(ours)), Some(Value::String(theirs))) =
        (outer.get_mut("description"), inner.get("description"))
        && !theirs.starts_with(ours.as_str())
    {
        *ours = format!("{ours}\n{theirs}");
    } else if inner.contains_key("description") {
        outer.remove("description");
    }
    for (keyword, value) in inner {
        outer.entry(keyword).or_insert(value);
    }
}
