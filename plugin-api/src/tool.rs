//! The one trait that every tool implements, linked into a program or exported from a plugin.

use std::pin::Pin;

use crate::{Args, Context, Output, ToolError, ToolSpec};

/// One function that a model can call.
///
/// [`macro@crate::tool`] implements this for a function. Implement it by hand for tools that are
/// known only at run time.
///
/// ```
/// use toolbay_plugin_api::{Args, Context, Output, Tool, ToolError, ToolSpec, async_trait};
///
/// struct Saying(ToolSpec, String);
///
/// #[async_trait]
/// impl Tool for Saying {
///     fn spec(&self) -> &ToolSpec {
///         &self.0
///     }
///
///     async fn call(&self, _: Args, _: Context) -> Result<Output, ToolError> {
///         Ok(Output::text(&self.1))
///     }
/// }
/// ```
#[async_trait::async_trait]
pub trait Tool: Send + Sync + 'static {
    /// The tool's name, description, schema and flags. They must not change.
    fn spec(&self) -> &ToolSpec;

    /// Checks what the schema cannot, before [`call`](Self::call).
    fn validate(&self, _args: &Args) -> Result<(), ToolError> {
        Ok(())
    }

    /// Whether [`call`](Self::call) does all its work without awaiting, as a plain function does.
    /// Such a tool gets a thread that it may block, and no async runtime.
    fn is_blocking(&self) -> bool {
        false
    }

    /// Runs a function that needs nothing but its arguments straight from their JSON. `None` means
    /// that nothing has run, and [`call`](Self::call) must.
    #[doc(hidden)]
    fn call_plain(&self, _json: &str) -> Option<Result<Output, ToolError>> {
        None
    }

    /// Runs the tool. When the call is cancelled, the future is dropped.
    async fn call(&self, args: Args, context: Context) -> Result<Output, ToolError>;
}

/// What [`Tool::call`] returns.
pub type CallFuture<'a> = Pin<Box<dyn Future<Output = Result<Output, ToolError>> + Send + 'a>>;
