//! What can be done to other processes, and what the confined one keeps.

use std::process::{Child, Command, Stdio};
use std::{fs, io, thread};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit, setrlimit};

use super::{assert_allowed, assert_denied, call, confine_on, in_child, kernels, permits};
use crate::Sandbox;

/// A process outside the sandbox.
struct Bystander(Child);

impl Bystander {
    fn start() -> Self {
        Self(Command::new("cat").stdin(Stdio::piped()).spawn().unwrap())
    }

    fn pid(&self) -> i32 {
        self.0.id().cast_signed()
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn a_process_outside_cannot_be_signalled_traced_or_limited() {
    let mut bystander = Bystander::start();
    let (pid, sandbox) = (bystander.pid(), Sandbox::new());
    let no_core = Rlimit { current: Some(0), maximum: Some(0) };

    assert_denied(&sandbox, || call(libc::SYS_kill, [pid, libc::SIGTERM, 0]));
    assert_denied(&sandbox, || call(libc::SYS_tgkill, [pid, pid, libc::SIGTERM]));
    assert_denied(&sandbox, || call(libc::SYS_ptrace, [libc::PTRACE_SEIZE as i32, pid, 0]));
    assert_denied(&sandbox, || call(libc::SYS_process_vm_readv, [pid, 0, 0]));
    assert_denied(&sandbox, || Ok(prlimit(Pid::from_raw(pid), Resource::Core, no_core).map(drop)?));
    assert_denied(&sandbox, || {
        let pidfd = rustix::process::pidfd_open(
            Pid::from_raw(pid).unwrap(),
            rustix::process::PidfdFlags::empty(),
        );
        Ok(rustix::process::pidfd_send_signal(pidfd.unwrap(), rustix::process::Signal::TERM)?)
    });
    assert!(bystander.0.try_wait().unwrap().is_none());
}

#[test]
fn the_environment_of_others_stays_closed_even_where_proc_is_granted() {
    let bystander = Bystander::start();
    let read = |name| fs::read(format!("/proc/{}/{name}", bystander.pid())).map(drop);

    assert_allowed(&Sandbox::new(), || fs::read("/proc/self/maps").map(drop));
    assert_denied(&Sandbox::new(), || read("stat"));
    assert_allowed(&Sandbox::new().read("/proc"), || read("stat"));
    assert_denied(&Sandbox::new().read("/proc"), || read("environ"));
}

#[test]
fn its_own_children_can_be_signalled_where_the_kernel_can_tell_them_apart() {
    let signal_a_child = || -> io::Result<()> {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let outcome = child.kill();
        child.wait().and(outcome)
    };
    for kernel in kernels() {
        assert_eq!(permits(kernel, &Sandbox::new(), signal_a_child), kernel.scopes_signals());
    }
    assert_allowed(&Sandbox::new(), || call(libc::SYS_kill, [std::process::id() as i32, 0, 0]));
}

#[test]
fn no_process_can_leave_the_session_by_which_it_is_found() {
    in_child(|| call(libc::SYS_setsid, [0; 3])).unwrap();
    assert_denied(&Sandbox::new(), || call(libc::SYS_setsid, [0; 3]));
}

#[test]
fn roots_powers_are_gone_and_do_not_return_with_a_new_program() {
    const KEPT: u64 = 1 << 1 | 1 << 10;
    assert_allowed(&Sandbox::new().read("/proc"), || {
        let output = Command::new("grep").args(["CapPrm", "/proc/self/status"]).output()?;
        let line = String::from_utf8(output.stdout).unwrap();
        let held = u64::from_str_radix(line.trim_start_matches("CapPrm:").trim(), 16).unwrap();
        assert_eq!(held & !KEPT, 0);
        Ok(())
    });
}

#[test]
fn the_memory_limit_holds_and_cannot_be_raised() {
    let sandbox = Sandbox::new().memory(2 << 30);
    assert_allowed(&sandbox, || {
        assert_eq!(getrlimit(Resource::Data).maximum, Some(2 << 30));
        assert!(Vec::<u8>::new().try_reserve(2 << 30).is_err());
        Ok(())
    });
    assert_denied(&sandbox, || {
        Ok(setrlimit(Resource::Data, Rlimit { current: None, maximum: None })?)
    });
}

#[test]
fn a_process_that_already_has_threads_is_refused() {
    let outcome = in_child(|| {
        thread::spawn(|| {
            loop {
                thread::park();
            }
        });
        let refusal = confine_on(kernels().last().unwrap(), &Sandbox::new(), &[], &[]).unwrap_err();
        assert!(refusal.contains("2 threads") && refusal.contains("enable_workers"));
        Ok(())
    });
    outcome.unwrap();
}
