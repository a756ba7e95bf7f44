//! Signals, terminals and process groups on Unix.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use nix::sys::resource::Resource::RLIMIT_NOFILE;
use nix::sys::resource::{getrlimit, setrlimit};
use nix::sys::signal::{Signal::SIGTERM, killpg};
use nix::sys::termios::{self, SetArg, Termios};
use nix::unistd::Pid;
use tokio::process::{Child, Command};
use tokio::signal::unix::{self, SignalKind};

use crate::session::Signal;

/// The C compiler, unless `CC` names another.
pub const C_COMPILER: &str = "cc";
/// What it needs, after the sources, to make a shared library.
pub const C_FLAGS: &[&str] = &["-shared", "-fPIC", "-pthread", "-lm"];

pub struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self {
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
        })
    }

    /// Waits for a signal. None is lost between calls, or if the future is dropped.
    pub async fn next(&mut self) -> Signal {
        tokio::select! {
            biased;
            _ = self.terminate.recv() => Signal::Terminate,
            _ = self.interrupt.recv() => Signal::Interrupt,
        }
    }
}

/// Puts the terminal back as it was, for an exit in the middle of editing a line.
pub struct TerminalMode(File, Termios);

impl TerminalMode {
    pub fn save() -> Option<Self> {
        let terminal = File::options().read(true).write(true).open("/dev/tty").ok()?;
        let mode = termios::tcgetattr(&terminal).ok()?;
        Some(Self(terminal, mode))
    }

    pub fn restore(&self) {
        const BRACKETED_PASTE_OFF: &str = "\x1b[?2004l";
        let _ = termios::tcsetattr(&self.0, SetArg::TCSANOW, &self.1);
        let _ = writeln!(&self.0, "{BRACKETED_PASTE_OFF}");
    }
}

/// A process and all that it spawns. Dropping it ends them, and Ctrl-C at the terminal does not.
pub struct ProcessTree(pub Child);

impl ProcessTree {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        command.process_group(0).spawn().map(Self)
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        // There is an id only until the child is reaped, so it cannot be a stranger's. SIGTERM
        // lets make delete a half-written target.
        if let Some(id) = self.0.id() {
            let _ = killpg(Pid::from_raw(id.cast_signed()), SIGTERM);
        }
    }
}

/// Makes a folder, and any above it, for this user alone.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// A worker takes four of the host's descriptors, and the usual soft limit is 1,024.
pub fn raise_file_limit() {
    /// What macOS allows whatever its hard limit says, and enough for 2,500 plugins.
    const ENOUGH: u64 = 10_240;
    if let Ok((soft, hard)) = getrlimit(RLIMIT_NOFILE) {
        let _ = setrlimit(RLIMIT_NOFILE, soft.max(ENOUGH.min(hard)), hard);
    }
}
