//! Exit statuses: 0 for success, 1 for a failure, 2 for bad usage or settings.

use std::fmt;
use std::process::ExitCode;

use toolbay_host::StartError;

use crate::logging;
use crate::results::ReaderGone;

/// An error that ends the command with status 2.
pub fn usage(message: impl Into<String>) -> anyhow::Error {
    Usage(message.into()).into()
}

/// Shows the error that ended a command, and picks the status.
pub fn report(error: &anyhow::Error) -> ExitCode {
    if error.is::<ReaderGone>() {
        return ExitCode::SUCCESS;
    }
    logging::say_error(&describe(error));
    if error.is::<Usage>() || error.is::<StartError>() { 2.into() } else { ExitCode::FAILURE }
}

/// The error and each of its causes, once.
pub fn describe(error: &anyhow::Error) -> String {
    error.chain().skip(1).map(ToString::to_string).fold(error.to_string(), |text, cause| {
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    })
}

#[derive(Debug)]
struct Usage(String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}
