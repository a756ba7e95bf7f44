//! The plugin that the benchmark times. The benchmark makes variants by rewriting `00000000`
//! wherever it follows `bench-` or `name-`.

use std::sync::Arc;

use toolbay_plugin_api::{
    Args, Context, Output, Plugin, Setup, Tool, ToolError, ToolSpec, Value, async_trait, export,
    tool, tools,
};

/// Answers with its text.
#[tool]
fn echo(text: String) -> String {
    text
}

/// Answers with its text, on the caller's thread.
#[tool(inline)]
fn echo_inline(text: String) -> String {
    text
}

/// Answers with this many bytes of prose.
#[tool]
fn bulk(bytes: usize) -> String {
    const LINE: &str =
        "A line of ordinary text, such as a file or a log holds, of 80 bytes with its end\n";
    let mut text = LINE.repeat(bytes.div_ceil(LINE.len()));
    text.truncate(bytes);
    text
}

/// Tells that this is build bench-00000000.
#[tool]
fn build() -> &'static str {
    // Or the text would become part of the code, where it cannot be found.
    std::hint::black_box("bench-00000000")
}

/// The inline echo, to link in.
pub fn linked() -> Vec<Arc<dyn Tool>> {
    tools![echo_inline]
}

/// The echo under another name.
struct Alias(ToolSpec, Arc<dyn Tool>);

#[async_trait]
impl Tool for Alias {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn is_blocking(&self) -> bool {
        true
    }

    async fn call(&self, args: Args, context: Context) -> Result<Output, ToolError> {
        self.1.call(args, context).await
    }
}

/// With `aliases` in its config, it has that many echoes in place of its own tools.
fn start(setup: &Setup) -> Result<Plugin, ToolError> {
    let Some(count) = setup.config::<Value>()?["aliases"].as_u64() else {
        return Ok(Plugin::new(tools![echo, echo_inline, bulk, build]));
    };
    let original = tools![echo].remove(0);
    Ok(Plugin::new((0..count).map(|number| {
        let mut spec = original.spec().clone();
        spec.name = format!("echo{number}");
        Arc::new(Alias(spec, original.clone())) as _
    })))
}

export!(id = "name-00000000@1.0.0", start = start);
