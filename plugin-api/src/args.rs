//! A call's arguments, as text or as a tree, converted only when the other form is asked for.

use std::sync::OnceLock;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::ToolError;

/// The arguments of one call: a JSON object.
///
/// ```
/// use toolbay_plugin_api::{Args, json};
///
/// let args = Args::from(json!({ "city": "Oslo", "days": 3 }));
/// assert_eq!(args.get_str("city"), Some("Oslo"));
/// assert_eq!(args.get::<u8>("days"), Some(3));
/// assert_eq!(args.raw(), r#"{"city":"Oslo","days":3}"#);
/// ```
#[derive(Clone, Debug)]
pub struct Args(Form);

#[derive(Clone, Debug)]
enum Form {
    Text(String, OnceLock<Value>),
    Tree(Value, OnceLock<String>),
}

impl Args {
    pub(crate) fn from_text(json: &str) -> Self {
        Self(Form::Text(json.to_owned(), OnceLock::new()))
    }

    /// All the arguments, as a type. An error names the field.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ToolError> {
        let parsed = match &self.0 {
            Form::Text(text, _) => serde_json::from_str(text),
            Form::Tree(tree, _) => T::deserialize(tree),
        };
        // Only a call that fails pays for finding the field.
        parsed.or_else(|_| {
            let mut tree = self.value().clone();
            whole_numbers_as_integers(&mut tree);
            serde_path_to_error::deserialize(tree).map_err(ToolError::invalid_args)
        })
    }

    /// All the arguments, as JSON.
    pub fn value(&self) -> &Value {
        match &self.0 {
            Form::Text(text, tree) => {
                tree.get_or_init(|| serde_json::from_str(text).unwrap_or_default())
            }
            Form::Tree(tree, _) => tree,
        }
    }

    /// All the arguments, as JSON text.
    pub fn raw(&self) -> &str {
        match &self.0 {
            Form::Text(text, _) => text,
            Form::Tree(tree, text) => text.get_or_init(|| tree.to_string()),
        }
    }

    /// One argument, if it is there and fits the type.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        T::deserialize(self.value().get(key)?).ok()
    }

    /// One argument, if it is a string.
    pub fn get_str(&self, key: &str) -> Option<&str> {
        self.value().get(key)?.as_str()
    }

    /// One argument, if it is a number.
    pub fn get_number(&self, key: &str) -> Option<f64> {
        self.value().get(key)?.as_f64()
    }

    /// One argument, if it is a boolean.
    pub fn get_bool(&self, key: &str) -> Option<bool> {
        self.value().get(key)?.as_bool()
    }
}

/// To a schema `3.0` is an integer, and some models write it so. To serde it is not.
fn whole_numbers_as_integers(tree: &mut Value) {
    match tree {
        Value::Number(number) if number.is_f64() => {
            let float = number.as_f64().unwrap_or(f64::NAN);
            if float.fract() == 0.0 && float.abs() < i64::MAX as f64 {
                *number = (float as i64).into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(whole_numbers_as_integers),
        Value::Object(fields) => fields.values_mut().for_each(whole_numbers_as_integers),
        _ => {}
    }
}

impl From<Value> for Args {
    fn from(tree: Value) -> Self {
        Self(Form::Tree(tree, OnceLock::new()))
    }
}
