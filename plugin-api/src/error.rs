//! Why a call failed, in words that a model can act on.

use std::error::Error;
use std::fmt::{self, Display};

use serde::Serialize;

/// Why a call failed, or why a plugin refuses to start.
///
/// Any error or text converts into it, so `?` works. That is also why it does not implement
/// [`Error`] itself.
///
/// ```
/// use toolbay_plugin_api::{ErrorKind, ToolError};
///
/// fn halve(number: &str) -> Result<u32, ToolError> {
///     let number: u32 = number.parse()?;
///     if number % 2 == 1 {
///         return Err(ToolError::invalid_args("number must be even"));
///     }
///     Ok(number / 2)
/// }
///
/// assert_eq!(halve("x").unwrap_err().kind(), ErrorKind::Failed);
/// assert_eq!(halve("3").unwrap_err().to_string(), "Invalid arguments: number must be even");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolError {
    kind: ErrorKind,
    message: String,
}

/// The ways in which a call can fail. Tools report the first four, and the host the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The tool ran, and failed or panicked.
    Failed,
    /// There is no such tool.
    NotFound,
    /// The schema or the tool refused the arguments.
    InvalidArgs,
    /// The call was given up.
    Cancelled,
    /// Middleware or the settings refused the call.
    Denied,
    /// Steering interrupted the batch before this call.
    Skipped,
    /// The tool did not answer in time.
    TimedOut,
    /// The plugin's worker died.
    Crashed,
}

impl ToolError {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    /// The tool could not do its work.
    pub fn failed(why: impl Display) -> Self {
        Self::new(ErrorKind::Failed, why)
    }

    /// The arguments are wrong, and the model should try others.
    pub fn invalid_args(why: impl Display) -> Self {
        Self::new(ErrorKind::InvalidArgs, why)
    }

    /// There is no tool of this name.
    pub fn not_found(tool: &str) -> Self {
        Self::new(ErrorKind::NotFound, format_args!("Tool {tool} not found"))
    }

    /// The tool gave up because nobody waits for it.
    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "Cancelled")
    }

    /// The way in which the call failed.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The reason, without the words that [`Display`] puts before some kinds.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lead = match self.kind {
            ErrorKind::InvalidArgs => "Invalid arguments: ",
            ErrorKind::Denied => "Tool call denied: ",
            _ => "",
        };
        write!(f, "{lead}{}", self.message)
    }
}

/// Keeps the whole `source()` chain, where the real reason often is.
impl<E: Into<Box<dyn Error + Send + Sync>>> From<E> for ToolError {
    fn from(error: E) -> Self {
        let error = error.into();
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
            let cause = cause.to_string();
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self { kind: ErrorKind::Failed, message }
    }
}
