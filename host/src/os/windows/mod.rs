//! Windows.

mod child;
mod files;
mod inside;

pub(crate) use child::{Child, Receiver, Sender, describe_exit, own_program};
pub(crate) use files::{
    FileId, SearchPath, Stamp, WATCHED_EVENTS, create_private_dir, forbids_programs, open_library,
    open_without_waiting,
};
pub(crate) use inside::{WorkerProcess, take_stdio};
