//! Reads from a JSON Schema what a command line needs: the keys, their types and their choices.

use serde_json::Value;

/// A part of a schema, with the alternatives and references that it leads to.
pub struct Shape<'a> {
    root: &'a Value,
    parts: Vec<&'a Value>,
}

/// Ends the search in a schema that refers to itself.
const MOST_PARTS: usize = 256;

impl<'a> Shape<'a> {
    pub fn of(root: &'a Value) -> Self {
        Self::gather(root, vec![root])
    }

    /// The names of the properties, the required ones first.
    pub fn keys(&self) -> Vec<&'a str> {
        let declared = self.each("properties").filter_map(Value::as_object).flatten();
        let mut keys: Vec<_> = declared.map(|(key, _)| key.as_str()).collect();
        let required = self.required();
        keys.sort_by_key(|key| required.iter().position(|name| name == key).unwrap_or(usize::MAX));
        keys
    }

    pub fn required(&self) -> Vec<&'a str> {
        let lists = self.each("required").filter_map(Value::as_array);
        lists.flatten().filter_map(Value::as_str).collect()
    }

    /// Whether it lists its properties, and says nothing of others.
    pub fn ignores_other_keys(&self) -> bool {
        let has = |keyword| self.each(keyword).next().is_some();
        has("properties") && !has("additionalProperties") && !has("patternProperties")
    }

    pub fn property(&self, key: &str) -> Self {
        let mut parts: Vec<_> = self.each("properties").filter_map(|all| all.get(key)).collect();
        if parts.is_empty() {
            parts.extend(self.each("additionalProperties"));
        }
        Self::gather(self.root, parts)
    }

    pub fn item(&self) -> Self {
        Self::gather(self.root, self.each("items").collect())
    }

    pub fn description(&self) -> Option<&'a str> {
        self.each("description").find_map(Value::as_str)
    }

    /// The names of the types that it allows. None means any.
    pub fn types(&self) -> Vec<&'a str> {
        let named = self.each("type").flat_map(one_or_many).filter_map(Value::as_str);
        let mut types: Vec<_> = named.chain(self.values().map(type_of)).collect();
        types.sort_unstable();
        types.dedup();
        types
    }

    /// The values that it lists, as they are typed.
    pub fn choices(&self) -> Vec<String> {
        let typed = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let mut choices: Vec<_> =
            self.values().filter(|value| !value.is_null()).map(typed).collect();
        if choices.is_empty() && self.types().contains(&"boolean") {
            choices = vec!["true".into(), "false".into()];
        }
        choices
    }

    fn values(&self) -> impl Iterator<Item = &'a Value> {
        self.each("enum").flat_map(one_or_many).chain(self.each("const"))
    }

    fn each(&self, keyword: &'static str) -> impl Iterator<Item = &'a Value> {
        self.parts.iter().filter_map(move |part| part.get(keyword))
    }

    fn gather(root: &'a Value, mut parts: Vec<&'a Value>) -> Self {
        for next in 0..MOST_PARTS {
            let Some(&part) = parts.get(next) else { break };
            let pointer = part["$ref"].as_str().and_then(|target| target.strip_prefix('#'));
            parts.extend(pointer.and_then(|pointer| root.pointer(pointer)));
            for keyword in ["anyOf", "oneOf", "allOf"] {
                parts.extend(part[keyword].as_array().into_iter().flatten());
            }
        }
        Self { root, parts }
    }
}

/// The narrowest name that a schema has for the value's type.
pub fn type_of(value: &Value) -> &str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
