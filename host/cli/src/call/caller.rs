//! Calls a tool for a person: asks for consent, shows how the work goes, and prints the result.

use std::io::IsTerminal;

use serde::Serialize;
use toolbay_host::api::{ErrorKind, Output, ToolError, ToolSpec};
use toolbay_host::{
    Call, Confirm, EventKind, Plugins, Question, Run, Subscription, Toolbox, display_text,
};

use super::Arguments;
use crate::input::{Input, Prompt, Typed};
use crate::results::Results;
use crate::{logging, text};

pub struct Caller {
    pub plugins: Plugins,
    pub results: Results,
    pub consent: Consent,
    /// Print each result as a line of JSON.
    pub json: bool,
    /// Show no display text, progress or updates.
    pub quiet: bool,
}

/// What becomes of a call that requires confirmation.
#[derive(Clone)]
pub enum Consent {
    Given,
    Ask(Input),
    Refused,
}

impl Consent {
    /// Asks only where a person can both see the question and answer it.
    pub fn new(yes: bool, input: &Input) -> Self {
        match (yes, input.is_terminal && std::io::stderr().is_terminal()) {
            (true, _) => Self::Given,
            (false, true) => Self::Ask(input.clone()),
            (false, false) => Self::Refused,
        }
    }

    async fn answer(self, Question { tool, args, .. }: Question) -> bool {
        let Self::Ask(input) = &self else { return matches!(self, Self::Given) };
        logging::say(&headline(&tool, &args));
        let typed = input.read(Prompt::Question(format!("Run {}? [y/N] ", tool.name))).await;
        matches!(typed, Typed::Line(line) if matches!(line.trim().to_lowercase().as_str(), "y" | "yes"))
    }
}

impl Caller {
    /// Returns whether the call succeeded. Dropping the future cancels it.
    pub async fn call(&self, tool: &str, arguments: Arguments) -> anyhow::Result<bool> {
        let consent = self.consent.clone();
        let confirm = Confirm::new(move |question| consent.clone().answer(question));
        let run = Toolbox::new().source(self.plugins.clone()).middleware(confirm).begin().await;
        let answer = match self.prepare(&run, tool, arguments) {
            Ok(call) => run.call(call),
            Err(error) => return self.show(&Output::error(error.to_string())).await,
        };
        let lacks_consent = matches!(self.consent, Consent::Refused)
            && run.tool(tool).is_some_and(|offer| offer.spec().requires_confirmation);
        // A run would keep every plugin's old code loaded for as long as a subscription lasts.
        drop(run);

        let outcome = answer.await;
        if lacks_consent && outcome.error_kind() == Some(ErrorKind::Denied) {
            let refusal = format!("{}; pass --yes, or call it from a terminal", outcome.text());
            return self.show(&Output::error(refusal)).await;
        }
        let succeeded = self.show(&outcome.output).await?;
        match outcome.subscription {
            Some(subscription) => self.follow(subscription).await,
            None => Ok(succeeded),
        }
    }

    /// Prints a result, and returns whether it is a success.
    pub async fn show(&self, output: &Output) -> anyhow::Result<bool> {
        if self.json {
            self.results.print(serde_json::to_string(output)?).await?;
        } else if output.is_error {
            logging::say_error(&output.to_text());
        } else {
            self.results.print(output.to_text()).await?;
        }
        Ok(!output.is_error)
    }

    fn prepare(&self, run: &Run, tool: &str, arguments: Arguments) -> Result<Call, ToolError> {
        let offer = run.tool(tool).ok_or_else(|| not_found(run, tool))?;
        let spec = offer.spec().clone();
        let args = arguments.into_value(&spec.parameters)?;
        if spec.requires_confirmation {
            // Nobody should be asked about a call that cannot run.
            offer.check_args(&args)?;
        }
        let call = Call::new(tool, args);
        if self.quiet {
            return Ok(call);
        }
        let is_asked = spec.requires_confirmation && matches!(self.consent, Consent::Ask(_));
        Ok(call.observe(move |event| match event.kind {
            EventKind::Start(args) if spec.display_script.is_some() && !is_asked => {
                logging::say(&headline(&spec, args));
            }
            EventKind::Progress(text) => logging::say_in_passing(text),
            EventKind::Update(output) => show_update(output),
            _ => {}
        }))
    }

    async fn follow(&self, mut subscription: Subscription) -> anyhow::Result<bool> {
        #[derive(Serialize)]
        struct Event<'a> {
            #[serde(flatten)]
            output: &'a Output,
            id: &'a str,
            is_final: bool,
        }
        let mut succeeded = true;
        while let Some(event) = subscription.next().await {
            let (output, id, is_final) = (&event.output, &event.id, event.is_final);
            succeeded = !output.is_error;
            if self.json {
                self.results.print(serde_json::to_string(&Event { output, id, is_final })?).await?;
            } else {
                self.show(output).await?;
            }
        }
        Ok(succeeded)
    }
}

fn headline(tool: &ToolSpec, args: &serde_json::Value) -> String {
    format!("{}: {}", tool.name, display_text(tool, args))
}

fn show_update(output: &Output) {
    let number = |key| output.details.as_ref()?.get(key)?.as_f64();
    let count = match (number("progress"), number("total")) {
        (Some(done), Some(total)) => format!("[{done}/{total}] "),
        (Some(done), None) => format!("[{done}] "),
        (None, _) => String::new(),
    };
    let line = format!("{count}{}", output.to_text());
    if !line.is_empty() {
        logging::say_in_passing(&line);
    }
}

fn not_found(run: &Run, tool: &str) -> ToolError {
    let hint = match text::nearest(tool, run.tools().map(|offer| offer.name())) {
        Some(near) => format!("did you mean {near}?"),
        None if run.tools().len() == 0 => "no plugin offers any tool".into(),
        None => {
            let names: Vec<_> = run.tools().map(|offer| offer.name()).collect();
            format!("the tools are {}", text::summary(&names.join(", "), 200))
        }
    };
    let error = ToolError::not_found(&text::summary(tool, 80));
    ToolError::new(error.kind(), format!("{error}; {hint}"))
}
