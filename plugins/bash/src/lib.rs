//! A shell tool: async, with settings, streamed output, and clean-up when it is cancelled.

mod capture;
#[cfg_attr(unix, path = "group/unix.rs")]
#[cfg_attr(windows, path = "group/windows.rs")]
mod group;
mod shell;
#[cfg(all(test, unix))]
mod tests;

use toolbay_plugin_api::{
    Context, Output, Plugin, Setup, State, ToolError, export, json, tool, tools,
};

use shell::Shell;

/// Runs a command with `bash -c`, and returns its exit code and output.
///
/// Each call is a new shell with no input, so `cd` and variables do not carry over. A command that
/// takes too long is killed: start a server with `&`. Long output loses its middle.
#[tool(
    label = "Bash",
    requires_confirmation,
    dangerous,
    requires_filesystem,
    requires_network,
    category = "shell",
    display = r#""$ " + args.command"#,
    examples = [json!({ "command": "echo hello" })],
)]
async fn bash(
    /// The command, which may have several lines.
    command: &str,
    shell: State<Shell>,
    context: Context,
) -> Result<Output, ToolError> {
    let (code, printed) = shell.run(command, &context).await?;
    // A command that fails is still an answer, from which the model learns.
    let output = Output::text(format!("Exit code: {code}{printed}"));
    Ok(output.with_details(json!({ "exit_code": code })))
}

fn start(setup: &Setup) -> Result<Plugin, ToolError> {
    let shell = State::new(Shell::new(setup.config()?)?);
    Ok(Plugin::new(tools![shell => bash]).description("Runs shell commands."))
}

export!(start = start);
