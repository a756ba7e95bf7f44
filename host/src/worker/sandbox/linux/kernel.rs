//! Asks the running kernel how much of a sandbox it can enforce.
#![allow(unsafe_code)]

use std::{io, ptr};

use landlock::ABI;

/// A kernel that can enforce a sandbox. What an older one cannot confine finely, it denies outright.
#[derive(Clone, Copy)]
pub(super) struct Kernel {
    pub(super) landlock: ABI,
}

impl Kernel {
    /// Before this version Landlock let any file be truncated.
    pub(super) const OLDEST: ABI = ABI::V3;
    /// Rights that later versions add stay unhandled until they have been thought through.
    const NEWEST: ABI = ABI::V9;

    pub(super) fn probe() -> Result<Self, String> {
        if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "riscv64")) {
            let cause = format!("there is no seccomp filter for {}", std::env::consts::ARCH);
            return Err(refusal(&cause, "use x86_64, aarch64 or riscv64"));
        }
        // SAFETY: this request takes no pointer and changes nothing.
        if unsafe { libc::prctl(libc::PR_GET_SECCOMP) } < 0 {
            return Err(refusal("this kernel lacks seccomp", "use one with CONFIG_SECCOMP_FILTER"));
        }
        Self::with_landlock(landlock_version())
    }

    pub(super) fn with_landlock(version: io::Result<i32>) -> Result<Self, String> {
        match version {
            Ok(version) if version >= Self::OLDEST as i32 => {
                Ok(Self { landlock: ABI::from(version.min(Self::NEWEST as i32)) })
            }
            Ok(version) => Err(refusal(
                &format!("this kernel has Landlock version {version}, and 3 is needed"),
                "use Linux 6.2 or later",
            )),
            Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => Err(refusal(
                "Landlock is switched off in this kernel",
                "add landlock to the boot parameter lsm=",
            )),
            Err(error) => Err(refusal(
                &format!("Landlock is not available ({error})"),
                "use Linux 6.2 or later, in a container let the landlock_* system calls through",
            )),
        }
    }

    /// Whether Landlock can tell the sandbox's own processes from the others.
    pub(super) fn scopes_signals(self) -> bool {
        self.landlock as i32 >= ABI::V6 as i32
    }

    /// Whether Landlock holds connections to Unix sockets to the granted paths.
    pub(super) fn confines_unix_sockets(self) -> bool {
        self.landlock as i32 >= ABI::V9 as i32
    }
}

fn landlock_version() -> io::Result<i32> {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the call takes a null pointer and no size, and creates nothing.
    let version = unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, ptr::null::<u8>(), 0_usize, ASK_VERSION)
    };
    if version < 0 { Err(io::Error::last_os_error()) } else { Ok(version as i32) }
}

fn refusal(cause: &str, fix: &str) -> String {
    format!(
        "the sandbox cannot be enforced: {cause}; {fix}, or remove `sandbox` if you trust the plugin"
    )
}
