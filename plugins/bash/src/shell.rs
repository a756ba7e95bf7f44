//! Runs one command under the plugin's settings.
//!
//! Invariant: all that a command starts is in one [`Group`], which dies when it is dropped. So a
//! timeout, a cancelled call and a stopped plugin need no code of their own.

use std::env;
use std::io::{self, ErrorKind};
use std::process::Stdio;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::process::Command;
use tokio::time::timeout;
use toolbay_plugin_api::{Context, ToolError, data};

use crate::capture::Capture;
use crate::group::{self, Group};

const DEFAULT_TIMEOUT_SECONDS: u64 = 120;
/// How long to read on after the shell's end. A background job may keep the pipes open for ever.
const LAST_WORDS: Duration = Duration::from_millis(200);

/// A misspelt key must not lift a limit, so it stops the plugin.
#[data]
#[derive(Default)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    deny_patterns: Vec<String>,
    env_allowlist: Option<Vec<String>>,
    timeout_seconds: Option<u64>,
}

pub struct Shell {
    settings: Settings,
    /// The groups of finished commands that left a job running.
    background: Mutex<Vec<Group>>,
}

impl Shell {
    pub fn new(settings: Settings) -> Result<Self, ToolError> {
        if settings.deny_patterns.iter().any(String::is_empty) {
            return Err("`deny_patterns` has an empty pattern, which denies every command".into());
        }
        if settings.timeout_seconds == Some(0) {
            return Err("`timeout_seconds` must be at least 1".into());
        }
        Ok(Self { settings, background: Mutex::default() })
    }

    /// Returns the exit code, and what the command printed.
    pub async fn run(&self, script: &str, context: &Context) -> Result<(i32, String), ToolError> {
        let (group, mut child) = Group::spawn(&mut self.command(script)?).map_err(cannot_start)?;
        let mut stdout = Capture::new("stdout", child.stdout.take().ok_or("no stdout")?);
        let mut stderr = Capture::new("stderr", child.stderr.take().ok_or("no stderr")?);

        let seconds = self.settings.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        let ended = timeout(Duration::from_secs(seconds), async {
            let reading = async { tokio::join!(stdout.read(context), stderr.read(context)) };
            tokio::pin!(reading);
            tokio::select! {
                _ = &mut reading => child.wait().await,
                status = child.wait() => {
                    _ = timeout(LAST_WORDS, reading).await;
                    status
                }
            }
        })
        .await;

        let printed = stdout.finish() + &stderr.finish();
        let status =
            ended.map_err(|_| format!("Killed after {seconds} s, the limit{printed}"))??;
        self.keep_if_busy(group);
        Ok((group::exit_code(status), printed))
    }

    fn command(&self, script: &str) -> Result<Command, ToolError> {
        let Settings { deny_patterns, env_allowlist, .. } = &self.settings;
        if let Some(pattern) = deny_patterns.iter().find(|pattern| script.contains(*pattern)) {
            return Err(format!("the settings deny commands that contain {pattern:?}").into());
        }
        let mut command = Command::new("bash");
        command.args(["-c", "--", script]);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(allowed) = env_allowlist {
            let names = allowed.iter().map(String::as_str).chain(group::NEEDED_VARIABLES);
            command.env_clear().envs(names.filter_map(|name| Some((name, env::var_os(name)?))));
        }
        Ok(command)
    }

    fn keep_if_busy(&self, mut group: Group) {
        if group.is_busy() {
            let mut background = self.background.lock().unwrap_or_else(PoisonError::into_inner);
            background.retain_mut(Group::is_busy);
            background.push(group);
        }
    }
}

fn cannot_start(cause: io::Error) -> ToolError {
    match cause.kind() {
        ErrorKind::NotFound => format!("cannot start `bash` from the PATH: {cause}").into(),
        ErrorKind::ArgumentListTooLong => ToolError::invalid_args(
            "the command is too long for the system, whose limit on Linux is 128 KiB; write it to a file, and run that",
        ),
        ErrorKind::InvalidInput => {
            ToolError::invalid_args("the command holds a NUL byte; leave it out")
        }
        _ => format!("cannot start `bash`: {cause}").into(),
    }
}
