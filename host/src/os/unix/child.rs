//! A worker's process, as its host sees it.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};

use rustix::process::Pid;
use tokio::net::unix::pipe;

use super::family::{self, Family};

/// The worker's standard input.
pub(crate) type Sender = pipe::Sender;
/// The worker's standard output or error.
pub(crate) type Receiver = pipe::Receiver;

pub(crate) struct Child {
    process: tokio::process::Child,
    pid: u32,
    tag: String,
}

impl Child {
    /// Returns the worker's input, output and error too. It blocks, and needs a runtime.
    pub(crate) fn spawn(mut command: Command) -> io::Result<(Self, Sender, Receiver, Receiver)> {
        let (their_input, input) = io::pipe()?;
        let (output, their_output) = io::pipe()?;
        let (errors, their_errors) = io::pipe()?;
        let tag = family::new_tag();
        command.env(family::TAG_VARIABLE, &tag);
        command.stdin(their_input).stdout(their_output).stderr(Stdio::from(their_errors));
        let input = Sender::from_owned_fd(input.into())?;
        let output = Receiver::from_owned_fd(output.into())?;
        let errors = Receiver::from_owned_fd(errors.into())?;
        let process = tokio::process::Command::from(command).spawn()?;
        let pid = process.id().unwrap_or_default();
        Ok((Self { process, pid, tag }, input, output, errors))
    }

    pub(crate) fn pid(&self) -> u32 {
        self.pid
    }

    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.process.wait().await
    }

    pub(crate) fn kill(&mut self) {
        let _ = self.process.start_kill();
    }

    /// Kills whatever an exited worker left running.
    pub(crate) async fn kill_descendants(self) {
        let Some(session) = i32::try_from(self.pid).ok().and_then(Pid::from_raw) else { return };
        let _ = tokio::task::spawn_blocking(move || {
            let family = Family::of(session, &self.tag);
            family.kill_others();
            family.kill_group();
        })
        .await;
    }
}

/// A command that starts this program again. On Linux it does so even after an upgrade has
/// replaced the program's file.
pub(crate) fn own_program() -> io::Result<Command> {
    let running = PathBuf::from("/proc/self/exe");
    let file = std::env::current_exe()?;
    let mut command = Command::new(if running.exists() { &running } else { &file });
    command.arg0(file);
    Ok(command)
}

/// As a predicate: "crashed with SIGSEGV".
pub(crate) fn describe_exit(status: ExitStatus) -> String {
    let name = match status.signal() {
        None => return format!("exited with status {}", status.code().unwrap_or_default()),
        Some(libc::SIGABRT) => "SIGABRT",
        Some(libc::SIGBUS) => "SIGBUS",
        Some(libc::SIGFPE) => "SIGFPE",
        Some(libc::SIGHUP) => "SIGHUP",
        Some(libc::SIGILL) => "SIGILL",
        Some(libc::SIGINT) => "SIGINT",
        Some(libc::SIGKILL) => "SIGKILL",
        Some(libc::SIGPIPE) => "SIGPIPE",
        Some(libc::SIGSEGV) => "SIGSEGV",
        Some(libc::SIGSYS) => "SIGSYS",
        Some(libc::SIGTERM) => "SIGTERM",
        Some(libc::SIGTRAP) => "SIGTRAP",
        Some(number) => return format!("crashed with signal {number}"),
    };
    format!("crashed with {name}")
}
