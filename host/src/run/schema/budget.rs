//! Bounds the steps and the stack that following a schema's references may take.
//!
//! Each reference is wrapped in a condition that charges the budget of the check under way.
#![allow(clippy::missing_const_for_thread_local, reason = "a false alarm on windows-gnu")]

use std::cell::Cell;

use jsonschema::{Keyword, ValidationError};
use serde_json::{Value, json};

use super::REFERENCES;

/// A keyword that holds only while the budget lasts.
pub(super) const WITHIN_BUDGET: &str = "x-toolbay-within-budget";
/// A quarter of a tokio thread's stack.
const MOST_STACK: usize = 512 << 10;
/// Their keys are names, and not keywords.
const MAPS: [&str; 6] =
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];

/// Wraps each reference but those in a `const` or an `enum`, which are data. If a pointer might lead
/// there and make a schema of them, they are wrapped too.
pub(super) fn meter(declared: &Value) -> Value {
    let dialect = declared["$schema"].as_str().unwrap_or_default();
    let has_if = !dialect.contains("draft-04") && !dialect.contains("draft-06");
    let mut metered = declared.clone();
    Meter { has_if, spares_data: !may_point_into_data(declared) }.wrap(&mut metered, false);
    metered
}

fn may_point_into_data(schema: &Value) -> bool {
    let mut targets = REFERENCES.iter().filter_map(|keyword| schema[keyword].as_str());
    targets.any(|target| ["/const", "/enum", "%"].iter().any(|part| target.contains(part)))
        || super::children(schema).any(may_point_into_data)
}

struct Meter {
    has_if: bool,
    spares_data: bool,
}

impl Meter {
    fn wrap(&self, schema: &mut Value, is_map: bool) {
        let node = match schema {
            Value::Object(node) => node,
            Value::Array(items) => return items.iter_mut().for_each(|item| self.wrap(item, false)),
            _ => return,
        };
        for (key, child) in node.iter_mut() {
            if is_map || !self.spares_data || !matches!(key.as_str(), "const" | "enum") {
                self.wrap(child, MAPS.contains(&key.as_str()));
            }
        }
        for keyword in REFERENCES {
            if !node.get(keyword).is_some_and(Value::is_string) {
                continue;
            }
            let (within, reference) =
                (json!({ WITHIN_BUDGET: true }), json!({ keyword: node.remove(keyword) }));
            let wrapped = match self.has_if {
                true => json!({ "if": within, "then": reference }),
                false => json!({ "anyOf": [{ "not": within }, reference] }),
            };
            if let Value::Array(all) = node.entry("allOf").or_insert(json!([])) {
                all.push(wrapped);
            }
        }
    }
}

/// What the check that is running on this thread may still use.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    steps: usize,
    stack_base: usize,
}

thread_local! {
    static BUDGET: Cell<Budget> = const { Cell::new(Budget { steps: 0, stack_base: 0 }) };
}

impl Budget {
    pub(super) fn grant(steps: usize) {
        BUDGET.set(Self { steps, stack_base: stack_position() });
    }

    pub(super) fn is_spent() -> bool {
        BUDGET.get().steps == 0
    }

    fn charge() -> bool {
        let Self { steps, stack_base } = BUDGET.get();
        let is_too_deep = stack_base.abs_diff(stack_position()) > MOST_STACK;
        let steps = if is_too_deep { 0 } else { steps.saturating_sub(1) };
        BUDGET.set(Self { steps, stack_base });
        steps > 0
    }
}

fn stack_position() -> usize {
    let here = 0u8;
    std::ptr::from_ref(std::hint::black_box(&here)).addr()
}

pub(super) struct WithinBudget;

impl<'i> Keyword<'i> for WithinBudget {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(instance) { Ok(()) } else { Err(ValidationError::custom("too costly")) }
    }

    fn is_valid(&self, _: &'i Value) -> bool {
        Budget::charge()
    }
}
