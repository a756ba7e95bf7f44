//! A `ToolRegistry`, which MoFA's kernel declares but does not implement.

use std::collections::BTreeMap;
use std::sync::Arc;

use mofa_kernel::agent::components::tool::ToolRegistry;
use mofa_kernel::agent::{
    AgentContext, AgentError, AgentResult, Tool, ToolDescriptor, ToolInput, ToolResult,
};

use crate::{call, tool};

/// A MoFA registry, sorted by name, for the program's own tools and those from [`sync`](crate::sync).
///
/// Its `execute` checks a toolbay tool's arguments after middleware, not before, and reports a
/// refusal by the schema or by the plugin's own hook as [`AgentError::InvalidInput`].
#[derive(Clone, Default)]
pub struct Registry(BTreeMap<String, Arc<dyn Tool>>);

impl Registry {
    /// An empty registry.
    pub fn new() -> Self {
        Self::default()
    }
}

#[async_trait::async_trait]
impl ToolRegistry for Registry {
    fn register(&mut self, tool: Arc<dyn Tool>) -> AgentResult<()> {
        self.0.insert(tool.name().into(), tool);
        Ok(())
    }

    fn get(&self, name: &str) -> Option<Arc<dyn Tool>> {
        self.0.get(name).cloned()
    }

    fn unregister(&mut self, name: &str) -> AgentResult<bool> {
        Ok(self.0.remove(name).is_some())
    }

    fn list(&self) -> Vec<ToolDescriptor> {
        self.0.values().map(|tool| ToolDescriptor::from_tool(&**tool)).collect()
    }

    fn list_names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    fn count(&self) -> usize {
        self.0.len()
    }

    async fn execute(
        &self,
        name: &str,
        input: ToolInput,
        context: &AgentContext,
    ) -> AgentResult<ToolResult> {
        let tool = self.0.get(name).ok_or_else(|| AgentError::ToolNotFound(name.into()))?;
        if !tool::is_ours(&tool.metadata()) {
            tool.validate_input(&input)?;
            return Ok(tool.execute(input, context).await);
        }
        let result = tool.execute(input, context).await;
        match result.metadata.get(call::ERROR_KIND).map(String::as_str) {
            Some("invalid_args") => Err(AgentError::InvalidInput(result.error.unwrap_or_default())),
            _ => Ok(result),
        }
    }
}
