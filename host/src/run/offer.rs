//! A tool that has passed the checks which keep one bad tool from hiding the others.

use std::fmt;
use std::sync::{Arc, OnceLock};

use serde_json::Value;
use toolbay_plugin_api::{Tool, ToolError, ToolSpec};

use super::portable;
use super::schema::{PatternRoom, Schema};
use crate::text::cut;

/// A tool on offer, with a valid name and schema. Clones share it.
#[derive(Clone)]
pub struct Offer(Arc<Checked>);

struct Checked {
    tool: Arc<dyn Tool>,
    origin: Option<Arc<Origin>>,
    schema: Schema,
    portable_parameters: OnceLock<Value>,
    portable_output: OnceLock<Value>,
}

/// The plugin that a tool comes from.
#[derive(Debug)]
pub(crate) struct Origin {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) verbatim_schemas: bool,
    pub(crate) pattern_room: PatternRoom,
}

/// Why a tool cannot be offered.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("tool {name:?} is dropped: {reason}")]
pub struct InvalidTool {
    name: String,
    reason: String,
}

impl Offer {
    pub(super) fn linked(tool: Arc<dyn Tool>) -> Result<Self, InvalidTool> {
        Self::check(tool, None)
    }

    pub(crate) fn check(
        tool: Arc<dyn Tool>,
        origin: Option<Arc<Origin>>,
    ) -> Result<Self, InvalidTool> {
        let spec = tool.spec();
        let is_verbatim = origin.as_ref().is_some_and(|origin| origin.verbatim_schemas);
        let room = match &origin {
            Some(origin) => &origin.pattern_room,
            None => &PatternRoom::shared_by([spec]),
        };
        let schema = check_spec(spec, is_verbatim, room).map_err(|reason| InvalidTool {
            name: cut(&spec.name, 80).into_owned(),
            reason: cut(&reason, 400).into_owned(),
        })?;
        let (portable_parameters, portable_output) = Default::default();
        Ok(Self(Arc::new(Checked { tool, origin, schema, portable_parameters, portable_output })))
    }

    /// The name to call it by, with any prefix.
    pub fn name(&self) -> &str {
        &self.spec().name
    }

    /// What the tool says about itself, with its schemas as declared.
    pub fn spec(&self) -> &ToolSpec {
        self.0.tool.spec()
    }

    /// The schema to show a model: portable, unless the settings say `verbatim`.
    pub fn parameters(&self) -> &Value {
        self.shown(&self.spec().parameters, &self.0.portable_parameters, portable::input)
    }

    /// The schema of its structured output, in the same form as [`parameters`](Self::parameters).
    pub fn output_schema(&self) -> Option<&Value> {
        let declared = self.spec().output_schema.as_ref()?;
        Some(self.shown(declared, &self.0.portable_output, portable::output))
    }

    /// The name of its plugin, if it comes from one.
    pub fn plugin(&self) -> Option<&str> {
        Some(&self.0.origin.as_ref()?.name)
    }

    /// The version of its plugin, if it comes from one.
    pub fn plugin_version(&self) -> Option<&str> {
        Some(&self.0.origin.as_ref()?.version)
    }

    /// Checks arguments against the schema as declared, as each call does after middleware.
    pub fn check_args(&self, args: &Value) -> Result<(), ToolError> {
        self.0.schema.check(args)
    }

    /// Equal for clones of one offer, while it lives.
    pub(crate) fn identity(&self) -> *const () {
        Arc::as_ptr(&self.0).cast()
    }

    pub(super) fn tool(&self) -> &Arc<dyn Tool> {
        &self.0.tool
    }

    fn shown<'a>(
        &self,
        declared: &'a Value,
        cache: &'a OnceLock<Value>,
        port: fn(&Value) -> Value,
    ) -> &'a Value {
        let verbatim = self.0.origin.as_ref().is_some_and(|origin| origin.verbatim_schemas);
        if verbatim { declared } else { cache.get_or_init(|| port(declared)) }
    }
}

impl fmt::Debug for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Offer").field("name", &self.name()).field("plugin", &self.plugin()).finish()
    }
}

pub(crate) fn check_name(name: &str) -> Result<(), String> {
    let is_valid = name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.bytes().all(|letter| letter.is_ascii_alphanumeric() || b"_-".contains(&letter));
    let rule = "its name, with any prefix, must match ^[A-Za-z_][A-Za-z0-9_-]{0,63}$";
    if is_valid { Ok(()) } else { Err(rule.into()) }
}

fn check_spec(spec: &ToolSpec, is_verbatim: bool, room: &PatternRoom) -> Result<Schema, String> {
    let ToolSpec { name, parameters, output_schema, .. } = spec;
    check_name(name)?;
    if parameters["type"] != "object" {
        return Err(r#"its `parameters` must be a schema with "type": "object""#.into());
    }
    // MCP allows these at the root, so whoever asks for verbatim schemas gets them.
    if let Some(key) = ["oneOf", "anyOf", "allOf"].iter().find(|key| parameters.get(key).is_some())
        && !is_verbatim
    {
        return Err(format!(
            "model providers refuse `{key}` at the root of `parameters`; move it into a property"
        ));
    }
    if let Some(schema) = output_schema {
        compile("output_schema", schema, room)?;
    }
    compile("parameters", parameters, room)
}

fn compile(key: &str, schema: &Value, room: &PatternRoom) -> Result<Schema, String> {
    Schema::compile(schema, room).map_err(|fault| format!("its `{key}` {fault}"))
}

/// Checks arguments for a tool that is not on offer in their run. It compiles the schema anew.
pub(crate) fn check_against(spec: &ToolSpec, args: &Value) -> Result<(), ToolError> {
    check_spec(spec, true, &PatternRoom::shared_by([spec])).map_err(ToolError::failed)?.check(args)
}

/// The fault in a tool's schemas, whatever its name, for which a portable list would drop it.
pub(crate) fn check_schemas(spec: &ToolSpec, room: &PatternRoom) -> Result<(), String> {
    let mut named = spec.clone();
    named.name = "tool".into();
    check_spec(&named, false, room).map(drop)
}
