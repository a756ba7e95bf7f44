//! Checks arguments against a schema that a plugin wrote, and so that cannot be trusted.
//!
//! Invariant: neither compiling a schema nor checking arguments can hang or overflow the stack.
//! Without references, a schema's size bounds both. With them it does not, so each reference is
//! wrapped in a condition that charges a [`Budget`].

use std::cell::Cell;

use jsonschema::{Keyword, ValidationError, Validator};
use serde_json::{Map, Value, json};
use toolbay_plugin_api::ToolError;

use crate::text::cut;

const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
/// A keyword that holds only while the budget lasts.
const WITHIN_BUDGET: &str = "x-toolbay-within-budget";
/// Of the depths of all references together, which bounds how deep compiling recurses.
const MOST_REFERENCE_DEPTH: usize = 4000;
const MOST_STEPS: usize = 100_000;
const STEPS_PER_VALUE: usize = 100;
/// A quarter of a tokio thread's stack.
const MOST_STACK: usize = 512 << 10;

pub(super) struct Schema {
    validator: Validator,
    has_references: bool,
}

impl Schema {
    /// An error is a predicate.
    pub(super) fn compile(declared: &Value) -> Result<Self, String> {
        let depth = reference_depth(declared, 1);
        if depth > MOST_REFERENCE_DEPTH {
            return Err("has too many `$ref`s; simplify it".into());
        }
        let metered = (depth > 0).then(|| meter(declared));
        let options = jsonschema::options().offline();
        let options = options.with_keyword(WITHIN_BUDGET, |_, _, _| Ok(Box::new(WithinBudget)));
        match options.build(metered.as_ref().unwrap_or(declared)) {
            Ok(validator) => Ok(Self { validator, has_references: depth > 0 }),
            Err(cause) => Err(format!("is not a valid, self-contained schema: {cause}")),
        }
    }

    pub(super) fn check(&self, args: &Value) -> Result<(), ToolError> {
        const MOST_FAULTS: usize = 3;
        check_shape(args)?;
        if self.has_references {
            Budget::grant(MOST_STEPS + STEPS_PER_VALUE * count_values(args));
        }
        let is_spent = || self.has_references && BUDGET.get().steps == 0;
        if self.validator.is_valid(args) && !is_spent() {
            return Ok(());
        }
        if is_spent() {
            let why = "the tool's schema refers to itself too often to be checked; simplify it";
            return Err(ToolError::failed(why));
        }
        let faults: Vec<_> =
            self.validator.iter_errors(args).take(MOST_FAULTS).map(describe).collect();
        // The budget may have run out before a fault was found again.
        let faults = if faults.is_empty() {
            "they do not match the schema".into()
        } else {
            faults.join("; ")
        };
        Err(ToolError::invalid_args(faults))
    }
}

/// Refuses what no schema allows, and what is too deep to walk safely.
pub(super) fn check_shape(args: &Value) -> Result<(), ToolError> {
    const DEEPEST: usize = 128;
    fn reaches(value: &Value, depth: usize) -> bool {
        match value {
            Value::Array(items) => depth == 1 || items.iter().any(|item| reaches(item, depth - 1)),
            Value::Object(map) => depth == 1 || map.values().any(|item| reaches(item, depth - 1)),
            _ => false,
        }
    }
    if !args.is_object() {
        return Err(ToolError::invalid_args("the arguments must be a JSON object"));
    }
    if reaches(args, DEEPEST) {
        let why =
            format_args!("the arguments reach the nesting limit of {DEEPEST} levels; flatten them");
        return Err(ToolError::invalid_args(why));
    }
    Ok(())
}

/// Names the place of a fault, and never quotes the value there.
fn describe(fault: ValidationError<'_>) -> String {
    let place = fault.instance_path().as_str().trim_start_matches('/');
    let subject = if place.is_empty() { "the object".into() } else { format!("`{place}`") };
    let text = fault.masked_with(subject.as_str()).to_string();
    let names_place = place.is_empty() || text.contains(&subject);
    cut(&if names_place { text } else { format!("in {subject}, {text}") }, 300).into_owned()
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let fields = value.as_object().into_iter().flat_map(Map::values);
    fields.chain(value.as_array().into_iter().flatten())
}

fn count_values(value: &Value) -> usize {
    1 + children(value).map(count_values).sum::<usize>()
}

fn reference_depth(schema: &Value, depth: usize) -> usize {
    let own = REFERENCES.iter().filter(|keyword| schema[keyword].is_string()).count() * depth;
    own + children(schema).map(|child| reference_depth(child, depth + 1)).sum::<usize>()
}

/// Wraps each reference, wherever it stands: a pointer can make a schema of any part.
fn meter(declared: &Value) -> Value {
    fn wrap(schema: &mut Value, has_if: bool) {
        let node = match schema {
            Value::Object(node) => node,
            Value::Array(items) => return items.iter_mut().for_each(|item| wrap(item, has_if)),
            _ => return,
        };
        node.values_mut().for_each(|child| wrap(child, has_if));
        for keyword in REFERENCES {
            if !node.get(keyword).is_some_and(Value::is_string) {
                continue;
            }
            let (within, reference) =
                (json!({ WITHIN_BUDGET: true }), json!({ keyword: node.remove(keyword) }));
            let wrapped = match has_if {
                true => json!({ "if": within, "then": reference }),
                false => json!({ "anyOf": [{ "not": within }, reference] }),
            };
            if let Value::Array(all) = node.entry("allOf").or_insert(json!([])) {
                all.push(wrapped);
            }
        }
    }
    let dialect = declared["$schema"].as_str().unwrap_or_default();
    let mut metered = declared.clone();
    wrap(&mut metered, !dialect.contains("draft-04") && !dialect.contains("draft-06"));
    metered
}

/// What the check that is running on this thread may still use.
#[derive(Clone, Copy)]
struct Budget {
    steps: usize,
    stack_base: usize,
}

thread_local! {
    static BUDGET: Cell<Budget> = const { Cell::new(Budget { steps: 0, stack_base: 0 }) };
}

impl Budget {
    fn grant(steps: usize) {
        BUDGET.set(Self { steps, stack_base: stack_position() });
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

struct WithinBudget;

impl<'i> Keyword<'i> for WithinBudget {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(instance) { Ok(()) } else { Err(ValidationError::custom("too costly")) }
    }

    fn is_valid(&self, _: &'i Value) -> bool {
        Budget::charge()
    }
}
