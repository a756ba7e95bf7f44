//! Reads `TOOL key=value…` lines from a prompt or a pipe, and answers each with the newest build.

use std::io::{ErrorKind, IsTerminal};
use std::process::ExitCode;

use anyhow::Context;
use toolbay_host::api::Output;
use toolbay_host::{Plugins, Run, Toolbox};

use super::editor::Editor;
use super::usage;
use super::workshop::{Verdict, Workshop};
use crate::call::{Arguments, Caller, Consent};
use crate::input::{Input, Prompt, Typed};
use crate::os::Signals;
use crate::results::Results;
use crate::session::{Session, Signal};
use crate::{logging, status};

/// They begin with a colon, as no tool's name can.
pub const COMMANDS: [(&str, &str); 5] = [
    (":tools", "List the tools"),
    (":status", "Show each library, its worker's pid, and why it is not loaded"),
    (":build", "Build again, although nothing was saved"),
    (":help", "Show this, or with a tool's name, its arguments"),
    (":quit", "Leave, as Ctrl-D does"),
];

struct Shell {
    caller: Caller,
    workshop: Workshop,
    input: Input,
}

/// What came of a line.
enum Step {
    Succeeded,
    Failed,
    Quit,
}

pub async fn run(
    session: Session,
    plugins: &Plugins,
    workshop: Workshop,
    yes: bool,
) -> anyhow::Result<ExitCode> {
    let Session { options, stdin, stdout, mut signals } = session;
    let editor = stdin.is_terminal().then(|| Editor::open(plugins)).flatten();
    let input = editor.as_ref().map_or_else(|| Input::plain(stdin), |editor| editor.input.clone());
    let caller = Caller {
        plugins: plugins.clone(),
        results: Results::new(stdout),
        consent: Consent::new(yes, &input),
        json: false,
        quiet: options.quiet > 0,
    };
    let shell = Shell { caller, workshop, input };
    tokio::select! {
        () = shell.greet() => {}
        signal = signals.next() => return Ok(signal.exit_code()),
    }
    if shell.input.is_terminal {
        return shell.converse(&mut signals).await;
    }
    tokio::select! {
        result = shell.follow_script() => result,
        signal = signals.next() => Ok(signal.exit_code()),
    }
}

impl Shell {
    async fn greet(&self) {
        self.workshop.settle().await;
        let overview = usage::overview(&self.tools().await);
        if !overview.is_empty() {
            logging::say(&format!("\n{overview}"));
        }
        if self.input.is_terminal {
            logging::say(
                "\nType TOOL key=value…, Tab to complete, or :help. Save a source to reload.",
            );
        }
    }

    /// At a terminal, Ctrl-C ends a call or clears the line, and twice in a row it leaves.
    async fn converse(&self, signals: &mut Signals) -> anyhow::Result<ExitCode> {
        let mut was_interrupted = false;
        loop {
            let typed = tokio::select! {
                typed = self.input.read(Prompt::Command) => typed,
                signal = signals.next() => return Ok(signal.exit_code()),
            };
            let is_second_interrupt = was_interrupted;
            was_interrupted = matches!(typed, Typed::Interrupt);
            let line = match typed {
                Typed::Line(line) => line,
                Typed::Interrupt if is_second_interrupt => return Ok(Signal::Interrupt.exit_code()),
                Typed::Interrupt => {
                    logging::say("Press Ctrl-C again, or Ctrl-D, to leave.");
                    continue;
                }
                Typed::End => return Ok(ExitCode::SUCCESS),
                Typed::Failed(cause) => return Err(cause).context("cannot read the terminal"),
            };
            tokio::select! {
                step = self.obey(&line) => if let Step::Quit = step? {
                    return Ok(ExitCode::SUCCESS);
                },
                signal = signals.next() => match signal {
                    Signal::Interrupt => logging::say("\nCancelled"),
                    Signal::Terminate => return Ok(signal.exit_code()),
                },
            }
        }
    }

    /// Succeeds if every line does, and the last build is good and loaded.
    async fn follow_script(&self) -> anyhow::Result<ExitCode> {
        let mut has_failed = false;
        loop {
            let step = match self.input.read(Prompt::Command).await {
                Typed::Line(line) => self.obey(&line).await?,
                Typed::Failed(cause) if cause.kind() == ErrorKind::InvalidData => {
                    self.fail("a line is not UTF-8 text; save the calls as UTF-8").await?
                }
                Typed::Failed(cause) => return Err(cause).context("cannot read stdin"),
                Typed::Interrupt | Typed::End => Step::Quit,
            };
            match step {
                Step::Succeeded => {}
                Step::Failed => has_failed = true,
                Step::Quit => break,
            }
        }
        let is_good = self.workshop.settle().await.iter().all(Verdict::is_good);
        Ok(if is_good && !has_failed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    async fn obey(&self, line: &str) -> anyhow::Result<Step> {
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() || line.starts_with('#') {
            return Ok(Step::Succeeded);
        }
        let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let rest = rest.trim_start();
        if let Some(command) = name.strip_prefix(':') {
            return self.command(command, rest).await;
        }
        if matches!(name, "help" | "quit" | "exit") && self.tools().await.tool(name).is_none() {
            return self.command(name, rest).await;
        }
        self.workshop.settle().await;
        match Arguments::from_line(rest) {
            Ok(arguments) => self.caller.call(name, arguments).await.map(Step::from),
            Err(error) => self.fail(&error.to_string()).await,
        }
    }

    async fn command(&self, name: &str, rest: &str) -> anyhow::Result<Step> {
        let text = match name {
            "quit" | "exit" | "q" => return Ok(Step::Quit),
            "build" => {
                return Ok(self.workshop.rebuild().await.iter().all(Verdict::is_good).into());
            }
            "help" if rest.is_empty() => help(),
            "help" => match self.tools().await.tool(rest) {
                Some(offer) => usage::manual(offer.spec()),
                None => return self.fail(&format!("there is no tool {rest}; see :tools")).await,
            },
            "tools" => {
                self.workshop.settle().await;
                usage::overview(&self.tools().await)
            }
            "status" => {
                let verdicts = self.workshop.settle().await;
                let errors = verdicts.into_iter().filter_map(|verdict| verdict.errors);
                let files = self.caller.plugins.status();
                let files = files.iter().map(|file| status::describe(file, true));
                errors.map(|errors| errors + "\n").chain(files).collect()
            }
            _ => return self.fail(&format!("there is no command :{name}; see :help")).await,
        };
        self.caller.results.print(text).await?;
        Ok(Step::Succeeded)
    }

    async fn tools(&self) -> Run {
        Toolbox::new().source(self.caller.plugins.clone()).begin().await
    }

    async fn fail(&self, why: &str) -> anyhow::Result<Step> {
        self.caller.show(&Output::error(why)).await.map(Step::from)
    }
}

impl From<bool> for Step {
    fn from(succeeded: bool) -> Self {
        if succeeded { Self::Succeeded } else { Self::Failed }
    }
}

fn help() -> String {
    let calls = [
        ("TOOL key=value…", "Call a tool; quote values as in a shell"),
        ("TOOL {JSON}", "Call a tool with a JSON object"),
    ];
    calls.iter().chain(&COMMANDS).map(|(typed, effect)| format!("  {typed:17}{effect}\n")).collect()
}
