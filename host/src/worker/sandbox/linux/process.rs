//! The parts of a sandbox that are attributes of the process: threads, open files, powers, limits.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::{env, io};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Proof that this process has one thread. The kernel confines a thread and those that it starts
/// later; an older one would stay free, and share its memory with the plugin.
pub(super) struct Alone(());

impl Alone {
    pub(super) fn check() -> Result<Self, String> {
        match fs::read_dir("/proc/self/task").map(Iterator::count) {
            Ok(1) => Ok(Self(())),
            Ok(threads) => Err(format!(
                "the sandbox cannot be enforced: the worker already runs {threads} threads; \
                 call enable_workers() before any thread starts, and so outside #[tokio::main]"
            )),
            Err(error) => Err(format!(
                "the sandbox cannot be enforced: /proc/self/task cannot be read ({error}); \
                 mount /proc"
            )),
        }
    }

    /// Shuts the files and sockets that were left open for the host by whatever started it:
    /// Landlock checks only an `open`. The worker's own are all marked close-on-exec.
    pub(super) fn shut_inherited_descriptors(&self) -> io::Result<()> {
        let null = File::open("/dev/null")?;
        for entry in fs::read_dir("/proc/self/fd")? {
            let Ok(number @ 3..) = entry?.file_name().to_string_lossy().parse() else { continue };
            // SAFETY: both calls take numbers alone. The descriptor stays valid for any owner that
            // it has, and `self` shows that no other thread is using it.
            let failed = unsafe {
                libc::fcntl(number, libc::F_GETFD) == 0 && libc::dup2(null.as_raw_fd(), number) < 0
            };
            if failed {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(())
    }

    /// Points `TMPDIR` at `folder`, since many programs fail without a place for temporary files.
    pub(super) fn move_temp_folder(&self, folder: &Path) {
        if fs::create_dir_all(folder).is_ok() {
            // SAFETY: `self` shows that there is no other thread to read the environment.
            unsafe { env::set_var("TMPDIR", folder) };
        }
    }
}

/// Gives up root's powers, but for two that reach no further than the grants do.
///
/// Landlock sets `no_new_privs`, so no program that is run later regains any.
pub(super) fn drop_capabilities() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    const DAC_OVERRIDE: u32 = 1 << 1;
    const NET_BIND_SERVICE: u32 = 1 << 10;

    // The version, and a pid of 0 for this thread.
    let mut header = [VERSION_3, 0];
    // The effective, permitted and inheritable sets: their low words, then their high words.
    let mut sets = [[0_u32; 3]; 2];
    // SAFETY: both arrays have the layout that version 3 of the call writes, and outlive it.
    if unsafe { libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()) } < 0 {
        return Err(io::Error::last_os_error());
    }
    let kept = [sets[0].map(|set| set & (DAC_OVERRIDE | NET_BIND_SERVICE)), [0; 3]];
    // SAFETY: as above, and this call only reads the sets.
    if unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), kept.as_ptr()) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

/// Bounds private writable memory. `RLIMIT_AS` would also count the space that Go only reserves.
pub(super) fn limit_memory(bytes: u64) -> io::Result<()> {
    let limit = Some(getrlimit(Resource::Data).maximum.map_or(bytes, |hard| hard.min(bytes)));
    Ok(setrlimit(Resource::Data, Rlimit { current: limit, maximum: limit })?)
}
