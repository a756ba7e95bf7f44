//! The real binary, run as its users run it.

mod call;
mod desk;
mod dev;
mod dev_cargo;
mod list;
mod mcp;
#[cfg(unix)]
mod pty;
mod signals;
#[cfg(unix)]
mod terminal;
