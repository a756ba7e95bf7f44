//! What a tool says about itself: `TOOL` in `toolbay.h`.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A tool's name, description, schema and flags.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// The name that a model calls. It must match `^[A-Za-z_][A-Za-z0-9_-]{0,63}$`.
    pub name: String,
    /// What the tool does, for a model.
    pub description: String,
    /// The JSON Schema of its arguments, with `"type": "object"`.
    pub parameters: Value,
    /// A name for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The JSON Schema of [`Output::structured`](crate::Output::structured).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// Arguments that are safe to call it with. `toolbay check` does.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub examples: Vec<Value>,
    /// Rhai over `args`, whose text is shown instead of the JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub display_script: Option<String>,
    /// A person should agree to each call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requires_confirmation: bool,
    /// It answers at once, so it may run on the caller's thread.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inline: bool,
    /// It only waits, so it has no timeout.
    #[serde(default, skip_serializing_if = "is_default")]
    pub passive: bool,
    /// Events follow its success. See [`Context::subscribe`](crate::Context::subscribe).
    #[serde(default, skip_serializing_if = "is_default")]
    pub subscription: bool,
    /// Facts for policies and catalogs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata: Metadata,
}

impl ToolSpec {
    /// A spec with no flags. Set the other fields directly.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters, ..Self::default() }
    }
}

/// Facts about a tool, for policies and catalogs. Nothing enforces them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Metadata {
    /// The group that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub category: Option<String>,
    /// Words to find it by.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// It can do harm that is hard to undo.
    #[serde(skip_serializing_if = "is_default")]
    pub is_dangerous: bool,
    /// It changes nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub is_read_only: bool,
    /// It uses the network.
    #[serde(skip_serializing_if = "is_default")]
    pub requires_network: bool,
    /// It uses files.
    #[serde(skip_serializing_if = "is_default")]
    pub requires_filesystem: bool,
    /// Anything else.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub custom: Map<String, Value>,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
