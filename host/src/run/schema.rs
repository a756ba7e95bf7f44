//! Checks arguments against a schema that a plugin wrote, and so that cannot be trusted.
//!
//! Invariant: no schema overflows the stack, or takes time that is exponential in its size or in that
//! of the arguments. So references are metered, and `unevaluated*` and patterns are limited.

mod budget;
mod patterns;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::{Map, Value};
use toolbay_plugin_api::ToolError;

use self::budget::{Budget, WITHIN_BUDGET, WithinBudget};
pub(crate) use self::patterns::PatternRoom;
use crate::text::cut;

const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
/// Of the depths of all references together, which bounds how deep compiling recurses.
const MOST_REFERENCE_DEPTH: usize = 4000;
/// Each level doubles the work.
const MOST_UNEVALUATED_DEPTH: usize = 4;
const MOST_STEPS: usize = 100_000;
const STEPS_PER_VALUE: usize = 100;
/// Finding the faults costs hundreds of bytes for each.
const MOST_VALUES_EXPLAINED: usize = 50_000;

pub(super) struct Schema {
    validator: Validator,
    has_references: bool,
}

impl Schema {
    /// An error is a predicate.
    pub(super) fn compile(declared: &Value, room: &PatternRoom) -> Result<Self, String> {
        let depth = reference_depth(declared, 1);
        if depth > MOST_REFERENCE_DEPTH {
            return Err("has too many `$ref`s; simplify it".into());
        }
        if unevaluated_depth(declared) > MOST_UNEVALUATED_DEPTH {
            return Err(format!(
                "nests `unevaluated*` more than {MOST_UNEVALUATED_DEPTH} deep; simplify it"
            ));
        }
        let metered = (depth > 0).then(|| budget::meter(declared));
        let mut pattern = String::new();
        for limit in room.limits(declared) {
            // This engine never backtracks.
            let patterns = PatternOptions::regex().size_limit(limit).dfa_size_limit(limit);
            let options = jsonschema::options().offline().with_pattern_options(patterns);
            let options = options.with_keyword(WITHIN_BUDGET, |_, _, _| Ok(Box::new(WithinBudget)));
            match options.build(metered.as_ref().unwrap_or(declared)) {
                Ok(validator) => return Ok(Self { validator, has_references: depth > 0 }),
                Err(cause) => match cause.to_string().strip_suffix(r#" is not a "regex""#) {
                    Some(quoted) => pattern = cut(quoted, 100).into(),
                    None => return Err(format!("is not a valid, self-contained schema: {cause}")),
                },
            }
        }
        Err(format!(
            "has the pattern {pattern}, which is wrong or too large, or uses look-around or a backreference; \
             simplify it, and check the rest in the tool"
        ))
    }

    pub(super) fn check(&self, args: &Value) -> Result<(), ToolError> {
        const MOST_FAULTS: usize = 3;
        check_shape(args)?;
        if self.has_references {
            Budget::grant(MOST_STEPS + STEPS_PER_VALUE * count_values(args));
        }
        let is_valid = self.validator.is_valid(args);
        if self.has_references && Budget::is_spent() {
            let why = "the tool's schema refers to itself too often to be checked; simplify it";
            return Err(ToolError::failed(why));
        }
        if is_valid {
            return Ok(());
        }
        let faults =
            (count_values(args) <= MOST_VALUES_EXPLAINED).then(|| self.validator.iter_errors(args));
        let faults: Vec<_> = faults.into_iter().flatten().take(MOST_FAULTS).map(describe).collect();
        if faults.is_empty() {
            return Err(ToolError::invalid_args(
                "they do not match the schema; send fewer to learn where",
            ));
        }
        Err(ToolError::invalid_args(faults.join("; ")))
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
    let text = match fault.kind() {
        ValidationErrorKind::Enum { options } => format!("{subject} is not one of {options}"),
        _ => fault.masked_with(subject.as_str()).to_string(),
    };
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

fn unevaluated_depth(schema: &Value) -> usize {
    let own = ["unevaluatedItems", "unevaluatedProperties"]
        .iter()
        .filter(|key| schema.get(key).is_some());
    own.count() + children(schema).map(unevaluated_depth).max().unwrap_or(0)
}
