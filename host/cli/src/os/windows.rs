//! Console events and child processes on Windows.

use std::io;

use tokio::process::{Child, Command};
use tokio::signal::windows;

use crate::session::Signal;

/// The C compiler, unless `CC` names another.
pub const C_COMPILER: &str = "gcc";
/// What it needs, after the sources, to make a shared library.
pub const C_FLAGS: &[&str] = &["-shared"];

pub struct Signals {
    ctrl_c: windows::CtrlC,
    ctrl_break: windows::CtrlBreak,
    close: windows::CtrlClose,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self {
            ctrl_c: windows::ctrl_c()?,
            ctrl_break: windows::ctrl_break()?,
            close: windows::ctrl_close()?,
        })
    }

    /// Waits for a signal. None is lost between calls, or if the future is dropped.
    pub async fn next(&mut self) -> Signal {
        tokio::select! {
            biased;
            _ = self.close.recv() => Signal::Terminate,
            _ = self.ctrl_break.recv() => Signal::Terminate,
            _ = self.ctrl_c.recv() => Signal::Interrupt,
        }
    }
}

/// Nothing is saved: Windows shells set the console's mode before each prompt.
pub struct TerminalMode;

impl TerminalMode {
    pub fn save() -> Option<Self> {
        Some(Self)
    }

    pub fn restore(&self) {}
}

/// A process that dropping ends, and Ctrl-C at the console does not. Cargo takes its own children
/// with it.
pub struct ProcessTree(pub Child);

impl ProcessTree {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
        command.creation_flags(CREATE_NEW_PROCESS_GROUP).kill_on_drop(true).spawn().map(Self)
    }
}

/// Makes a folder, and any above it. It inherits the rights of the user's own folders.
pub fn create_private_folder(path: &std::path::Path) -> io::Result<()> {
    std::fs::create_dir_all(path)
}

/// Windows has no such limit.
pub fn raise_file_limit() {}
