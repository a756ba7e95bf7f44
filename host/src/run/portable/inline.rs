//! Replaces each `$ref` with its target, unless it is recursive.
//!
//! Invariant: every reference that is left points at the root, or into the new `$defs`.

use serde_json::{Value, json};

use super::{Node, Side, keywords, simplify};

/// Levels of schemas and references. It bounds the stack, and keeps the JSON within what parsers take.
const DEEPEST: usize = 48;
/// The result may weigh this much, or [`MOST_GROWTH`] times the declared schema if that is more.
const FREE_WEIGHT: usize = 64 << 10;
const MOST_GROWTH: usize = 4;

/// The schema is too large or too deep once inlined, or has references that are not JSON pointers.
struct CannotInline;

struct Inliner<'a> {
    root: &'a Value,
    side: Side,
    weight_left: usize,
    /// The pointers whose targets are being copied. To meet one again is recursion.
    open: Vec<String>,
    /// The pointers that stay references, and their names in `$defs`.
    kept: Vec<(String, String)>,
}

pub(super) fn rewrite(root: &Value, side: Side) -> Option<Node> {
    let weight_left = FREE_WEIGHT.max(MOST_GROWTH * weight(root));
    let open = vec![String::new()];
    Inliner { root, side, weight_left, open, kept: Vec::new() }.document().ok()
}

impl Inliner<'_> {
    fn document(mut self) -> Result<Node, CannotInline> {
        let mut document = self.copy(self.root, 0)?;
        let mut definitions = Node::new();
        while let Some((pointer, name)) = self.kept.get(definitions.len()).cloned() {
            definitions.insert(name, self.follow(&pointer, 1)?.into());
        }
        if !definitions.is_empty() {
            document.insert("$defs".into(), definitions.into());
        }
        Ok(document)
    }

    /// Rewrites a schema that is about to appear once more in the result, and pays for it.
    fn copy(&mut self, schema: &Value, depth: usize) -> Result<Node, CannotInline> {
        self.weight_left = self.weight_left.checked_sub(weight(schema)).ok_or(CannotInline)?;
        self.node(schema, depth)
    }

    fn follow(&mut self, pointer: &str, depth: usize) -> Result<Node, CannotInline> {
        let target = self.root.pointer(pointer).ok_or(CannotInline)?;
        self.open.push(pointer.to_owned());
        let node = self.copy(target, depth);
        self.open.pop();
        node
    }

    fn node(&mut self, schema: &Value, depth: usize) -> Result<Node, CannotInline> {
        let mut node = keywords::as_node(schema).into_owned();
        let moves_base = depth > 0 && (node.contains_key("$id") || node.contains_key("id"));
        let is_dynamic = node.contains_key("$dynamicRef") || node.contains_key("$recursiveRef");
        if depth > DEEPEST || moves_base || is_dynamic {
            return Err(CannotInline);
        }
        for keyword in ["$anchor", "$defs", "$dynamicAnchor", "$schema", "definitions"] {
            node.remove(keyword);
        }
        simplify::modernize(&mut node);
        keywords::rewrite_children(&mut node, |child| self.node(child, depth + 1))?;
        if let Some(reference) = node.remove("$ref") {
            self.resolve(&mut node, pointer_of(&reference).ok_or(CannotInline)?, depth)?;
        }
        simplify::constants_to_enum(&mut node);
        if self.side == Side::Input {
            simplify::drop_optional_nulls(&mut node);
        }
        simplify::fill_in(&mut node);
        Ok(node)
    }

    fn resolve(
        &mut self,
        node: &mut Node,
        pointer: String,
        depth: usize,
    ) -> Result<(), CannotInline> {
        if self.open.contains(&pointer) {
            node.insert("$ref".into(), self.keep(pointer));
            return Ok(());
        }
        let target = self.follow(&pointer, depth + 1)?;
        let can_merge = keywords::can_merge(node, &target);
        let combines = ["allOf", "anyOf", "oneOf"].iter().any(|key| target.contains_key(*key));
        if depth == 0 && (combines || !can_merge) {
            // Providers refuse `allOf` and its kin at the root.
            node.insert("$ref".into(), self.keep(pointer));
        } else if can_merge {
            keywords::merge(node, target);
        } else if let Value::Array(all) = node.entry("allOf").or_insert(json!([])) {
            all.push(target.into());
        }
        Ok(())
    }

    /// Gives a target a place in `$defs`, and returns the reference to it.
    fn keep(&mut self, pointer: String) -> Value {
        if pointer.is_empty() {
            return "#".into();
        }
        let known = self.kept.iter().position(|(kept, _)| *kept == pointer);
        let index = known.unwrap_or_else(|| {
            let last_step = pointer.rsplit('/').next().unwrap_or_default();
            let mut name = last_step.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
            while self.kept.iter().any(|(_, taken)| *taken == name) {
                name = format!("{name}_{}", self.kept.len());
            }
            self.kept.push((pointer, name));
            self.kept.len() - 1
        });
        format!("#/$defs/{}", self.kept[index].1).into()
    }
}

/// The JSON pointer in a reference such as `#/$defs/Page%3CItem%3E`.
fn pointer_of(reference: &Value) -> Option<String> {
    let mut pieces = reference.as_str()?.strip_prefix('#')?.split('%');
    let mut pointer = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (escape, rest) = piece.split_at_checked(2)?;
        pointer.push(u8::from_str_radix(escape, 16).ok()?);
        pointer.extend(rest.bytes());
    }
    String::from_utf8(pointer).ok()
}

/// Roughly the bytes of a value as JSON.
fn weight(value: &Value) -> usize {
    4 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(map) => map.iter().map(|(key, item)| key.len() + weight(item)).sum(),
        _ => 0,
    }
}
