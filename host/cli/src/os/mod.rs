//! What differs between platforms: signals, terminals, builds and private folders.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;

pub use platform::{
    C_COMPILER, C_FLAGS, ProcessTree, Signals, TerminalMode, create_private_folder,
    raise_file_limit,
};
