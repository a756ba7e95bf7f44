//! Decides which program a worker is, and what environment it gets.

use std::io;
use std::process::Command;
use std::sync::atomic::Ordering;

use super::entry::{IS_ENABLED, MARKER};
use super::process::Order;
use crate::os;

/// The HTTP server's bearer token.
const TOKEN_VARIABLE: &str = "TOOLBAY_TOKEN";
/// Windows cannot start a program without `SystemRoot`.
const ALWAYS_INHERITED: [&str; 3] = ["PATH", "HOME", "SystemRoot"];

pub(super) fn command(order: &Order) -> io::Result<Command> {
    let mut command = match &order.program {
        Some(program) => Command::new(program),
        None if IS_ENABLED.load(Ordering::Relaxed) => os::own_program()?,
        None => Command::new("toolbay"),
    };
    command.args([MARKER, &order.name]);

    if let Some(names) = &order.env {
        let names = names.iter().map(String::as_str).chain(ALWAYS_INHERITED);
        command.env_clear().envs(names.filter_map(|name| Some((name, std::env::var_os(name)?))));
    }
    for name in order.hidden.iter().map(String::as_str).chain([TOKEN_VARIABLE]) {
        command.env_remove(name);
    }
    if let Some((search_path, _)) = &order.companions {
        let listed = |name: &str| order.env.iter().all(|names| names.iter().any(|n| n == name));
        search_path.announce(&mut command, listed);
    }
    Ok(command)
}

/// The reason for a worker that could not be started.
pub(super) fn explain(order: &Order, error: &io::Error) -> String {
    match &order.program {
        Some(program) => format!(
            "has no worker: {} cannot be started: {error}; correct `worker_program`",
            program.display()
        ),
        None if error.kind() == io::ErrorKind::NotFound && !IS_ENABLED.load(Ordering::Relaxed) => {
            "has no worker to run in; call `toolbay_host::enable_workers()` first in `main` \
             (in tests, `enable_workers_in_tests!()`), name a `worker_program`, put `toolbay` on \
             the PATH, or set isolation = \"in-process\""
                .to_owned()
        }
        None => format!(
            "has no worker: {error}; check the limits on processes and open files (`ulimit -a`)"
        ),
    }
}
