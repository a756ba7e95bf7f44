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

    /// All the arguments, as a type.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ToolError> {
        match &self.0 {
            Form::Text(text, _) => serde_json::from_str(text),
            Form::Tree(tree, _) => T::deserialize(tree),
        }
        .map_err(ToolError::invalid_args)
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

impl From<Value> for Args {
    fn from(tree: Value) -> Self {
        Self(Form::Tree(tree, OnceLock::new()))
    }
}
