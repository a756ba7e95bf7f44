//! A process group that cannot outlive the plugin.
//!
//! A plugin that is killed drops nothing. So each group holds a guard: a small shell that waits for
//! a pipe from the plugin to close, and then kills the group. It also keeps the id from being reused.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::process::{Child, Command};

pub const NEEDED_VARIABLES: [&str; 3] = ["PATH", "HOME", "PWD"];

const GUARD: &str = "trap '' HUP INT QUIT TERM TSTP TTIN TTOU; read -r line; kill -s KILL 0";

/// A command and all that it starts. Dropping it kills them.
pub struct Group {
    id: Pid,
    /// `None` once the group is empty, when its id may come to mean another.
    guard: Option<process::Child>,
}

impl Group {
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        let guard = spawn_guard(None)?;
        let group = Self { id: Pid::from_child(&guard), guard: Some(guard) };
        let child = command.process_group(Pid::as_raw(Some(group.id))).spawn()?;
        Ok((group, child))
    }

    /// Whether anything still runs in it. The guard would count, so it steps out meanwhile.
    pub fn is_busy(&mut self) -> bool {
        if let Some(mut guard) = self.guard.take() {
            _ = guard.kill();
            _ = guard.wait();
            if test_kill_process_group(self.id).is_ok() {
                self.guard = spawn_guard(Some(self.id)).ok();
            }
        }
        self.guard.is_some()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(guard) = &mut self.guard {
            _ = kill_process_group(self.id, Signal::KILL);
            _ = guard.wait();
        }
    }
}

/// Starts a guard in `group`, or in a new one.
fn spawn_guard(group: Option<Pid>) -> io::Result<process::Child> {
    let mut guard = process::Command::new("/bin/sh");
    guard.args(["-c", GUARD]).env_clear().process_group(Pid::as_raw(group));
    guard.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

/// Death by a signal counts as 128 and its number, as it does in a shell.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}
