//! Starts the binary on a real pseudo-terminal, as its controlling terminal.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::libc;
use nix::pty::{Winsize, openpty};

use crate::desk::{Feed, Running};

/// Its `stdin` is the keyboard and its `stdout` the screen. The file shows the terminal's mode.
#[allow(unsafe_code)]
pub fn start(mut command: Command) -> (Running, File) {
    let size = Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
    let pty = openpty(&size, None).unwrap();
    // Unlike the originals, clones are closed in the children of other tests.
    let inside = || pty.slave.try_clone().unwrap();
    let outside = || File::from(pty.master.try_clone().unwrap());
    command.stdin(inside()).stdout(inside()).stderr(inside());
    if !command.get_envs().any(|(name, _)| name == "TERM") {
        command.env("TERM", "xterm");
    }
    let take_terminal = || {
        nix::unistd::setsid()?;
        // SAFETY: this request takes an integer, and touches no memory.
        nix::errno::Errno::result(unsafe { libc::ioctl(0, libc::TIOCSCTTY as _, 0) })?;
        Ok(())
    };
    // SAFETY: the closure makes two system calls, both of which are safe after a fork.
    let mut running = Running::start(unsafe { command.pre_exec(take_terminal) });
    running.stdin = Some(Box::new(outside()));
    running.stdout = Feed::of(Some(outside()));
    (running, outside())
}
