//! Finds and kills what a worker spawned.
//!
//! A worker leads a session and has a unique tag in its environment. A descendant keeps the first
//! unless it becomes a daemon, and the second unless it clears its environment. Without `/proc`,
//! as on macOS, only the worker's process group is found.
#![allow(unsafe_code)]

use std::collections::HashSet;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};

use parking_lot::Mutex;
use rustix::fs::Dir;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

pub(super) const TAG_VARIABLE: &str = "TOOLBAY_WORKER";
/// Bounds the chase of processes that fork as fast as they are killed.
const MOST_ROUNDS: usize = 32;

pub(super) fn new_tag() -> String {
    format!("{}-{:016x}", std::process::id(), RandomState::new().hash_one(()))
}

pub(super) struct Family {
    leader: Pid,
    tag: Vec<u8>,
    /// Opened early, because a sandbox would refuse it later.
    processes: Mutex<Option<Dir>>,
}

impl Family {
    pub(super) fn of(leader: Pid, tag: &str) -> Self {
        let processes = File::open("/proc").ok().and_then(|folder| Dir::new(folder).ok());
        Self { leader, tag: format!("{TAG_VARIABLE}={tag}").into(), processes: processes.into() }
    }

    /// Kills every member but the leader. Returns false if they cannot be listed.
    pub(super) fn kill_others(&self) -> bool {
        let Some(processes) = &mut *self.processes.lock() else { return false };
        let mut killed = HashSet::from([self.leader]);
        for _ in 0..MOST_ROUNDS {
            let before = killed.len();
            processes.rewind();
            let pids = processes
                .map_while(Result::ok)
                .filter_map(|entry| Pid::from_raw(entry.file_name().to_str().ok()?.parse().ok()?));
            for pid in pids {
                if self.includes(pid) && killed.insert(pid) {
                    let _ = kill_process(pid, Signal::KILL);
                }
            }
            if killed.len() == before {
                break;
            }
        }
        true
    }

    /// Kills the leader's process group, with the leader.
    pub(super) fn kill_group(&self) {
        let _ = kill_process_group(self.leader, Signal::KILL);
    }

    fn includes(&self, pid: Pid) -> bool {
        // SAFETY: it takes and returns numbers. rustix's cannot return a kernel thread's session, 0.
        let session = unsafe { libc::getsid(pid.as_raw_pid()) };
        session == self.leader.as_raw_pid()
            || std::fs::read(format!("/proc/{}/environ", pid.as_raw_pid()))
                .is_ok_and(|all| all.split(|&byte| byte == 0).any(|entry| entry == self.tag))
    }
}
