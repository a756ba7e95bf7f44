//! `toolbay call`: one call of one tool.

mod arguments;
mod caller;
pub mod schema;

use std::io::Read;
use std::process::ExitCode;

use toolbay_host::Plugins;
use toolbay_host::api::{Output, ToolError};

pub use self::arguments::Arguments;
pub use self::caller::{Caller, Consent};
use crate::input::Input;
use crate::results::Results;
use crate::session::Session;

#[derive(clap::Args)]
pub struct Args {
    /// The tool's name, as `toolbay list` shows it
    tool: String,

    /// A JSON object, - to read one from stdin, or key=value pairs typed by the tool's schema
    #[arg(value_name = "JSON | - | key=value")]
    arguments: Vec<String>,

    /// Print the result as one line of JSON, for a failure too
    #[arg(long)]
    json: bool,

    /// Run a tool that requires confirmation without asking
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(args: Args, session: Session) -> anyhow::Result<ExitCode> {
    let Session { options, stdin, stdout, mut signals } = session;
    let input = Input::plain(stdin.try_clone()?);
    let plugins = options.load()?;
    let caller = Caller {
        plugins: plugins.clone(),
        results: Results::new(stdout),
        consent: Consent::new(args.yes, &input),
        json: args.json,
        quiet: options.quiet > 0,
    };
    let work = async {
        let arguments = match args.arguments.as_slice() {
            [only] if only == "-" => read_arguments(stdin, &plugins).await,
            _ => Ok(Arguments::from_words(args.arguments.clone())),
        };
        match arguments {
            Ok(arguments) => caller.call(&args.tool, arguments).await,
            Err(error) => caller.show(&Output::error(error.to_string())).await,
        }
    };
    let ending = tokio::select! {
        succeeded = work => Ok(succeeded),
        signal = signals.next() => Err(signal),
    };
    plugins.shutdown().await;
    match ending {
        Ok(succeeded) => Ok(if succeeded? { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
        Err(signal) => {
            // The signal may have come because stdout is stuck.
            let cancelled = Output::error(ToolError::cancelled().to_string());
            let _ = tokio::time::timeout(LAST_WORDS, caller.show(&cancelled)).await;
            Ok(signal.exit_code())
        }
    }
}

const LAST_WORDS: std::time::Duration = std::time::Duration::from_secs(2);

async fn read_arguments(stdin: std::fs::File, plugins: &Plugins) -> Result<Arguments, ToolError> {
    // The plugin's own limit comes later. Indentation and UTF-16 make the text longer than that.
    let limit = plugins.settings().largest_message() as u64 * 4;
    let read = move || {
        let mut bytes = Vec::new();
        stdin.take(limit + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = tokio::task::spawn_blocking(read).await?;
    let bytes = bytes.map_err(|cause| ToolError::failed(format!("cannot read stdin: {cause}")))?;
    if bytes.len() as u64 > limit {
        return Err(ToolError::invalid_args(
            "stdin holds more than `max_message` allows; send less, or raise it in the settings",
        ));
    }
    Arguments::from_bytes(bytes)
}
