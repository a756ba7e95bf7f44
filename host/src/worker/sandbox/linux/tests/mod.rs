//! The sandbox against the running kernel, one system call at a time.
//!
//! Each attempt is made in a forked child, at something that the test has set up itself. It is made
//! at every version of Landlock that this kernel can imitate, since each is enforced differently.
#![allow(unsafe_code)]

mod files;
mod processes;
mod sockets;
mod vetting;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rustix::process::{Pid, WaitOptions, waitpid};

use super::{Kernel, confine_on};
use crate::Sandbox;

/// This kernel, and each older one that is supported.
fn kernels() -> impl Iterator<Item = Kernel> {
    let newest = Kernel::probe().unwrap().landlock as i32;
    (Kernel::OLDEST as i32..=newest).map(|version| Kernel::with_landlock(Ok(version)).unwrap())
}

/// Runs `attempt` in a child that has one thread, and returns its outcome.
fn in_child(attempt: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    const BROKEN: i32 = 255;
    // SAFETY: the child takes no lock but the allocator's, which libc resets, and the environment's
    // for reading, which no test here writes. It leaves by `_exit`.
    let Some(child) = Pid::from_raw(unsafe { libc::fork() }) else {
        let code = catch_unwind(AssertUnwindSafe(attempt)).map_or(Some(BROKEN), |outcome| {
            outcome.map_or_else(|e| e.raw_os_error(), |()| Some(0))
        });
        // SAFETY: ends the child without running the test harness's destructors.
        unsafe { libc::_exit(code.unwrap_or(BROKEN)) }
    };
    let (_, status) = waitpid(Some(child), WaitOptions::empty()).unwrap().unwrap();
    match status.exit_status() {
        Some(0) => Ok(()),
        Some(BROKEN) | None => panic!("the child broke down: {status:?}"),
        Some(errno) => Err(io::Error::from_raw_os_error(errno)),
    }
}

/// Whether `attempt` succeeds under `sandbox`. If it fails, it must be for lack of permission.
#[track_caller]
fn permits(kernel: Kernel, sandbox: &Sandbox, attempt: impl FnOnce() -> io::Result<()>) -> bool {
    let outcome = in_child(|| {
        confine_on(kernel, sandbox, &[], &[]).unwrap();
        attempt()
    });
    match outcome {
        Ok(()) => true,
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => false,
        Err(error) => panic!("at Landlock {:?} it failed otherwise: {error}", kernel.landlock),
    }
}

#[track_caller]
fn assert_allowed(sandbox: &Sandbox, attempt: impl Fn() -> io::Result<()>) {
    for kernel in kernels() {
        assert!(permits(kernel, sandbox, &attempt), "denied at Landlock {:?}", kernel.landlock);
    }
}

#[track_caller]
fn assert_denied(sandbox: &Sandbox, attempt: impl Fn() -> io::Result<()>) {
    for kernel in kernels() {
        assert!(!permits(kernel, sandbox, &attempt), "allowed at Landlock {:?}", kernel.landlock);
    }
}

/// A system call whose arguments are all numbers or null pointers.
fn call(number: libc::c_long, [a, b, c]: [i32; 3]) -> io::Result<()> {
    // SAFETY: no argument points at memory of this process.
    let result = unsafe { libc::syscall(number, a as isize, b as isize, c as isize, 0_isize) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
