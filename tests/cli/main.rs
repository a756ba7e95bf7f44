//! The real binary, run as its users run it.

mod add;
mod call;
mod check;
mod desk;
mod dev;
mod dev_cargo;
#[cfg(target_os = "linux")]
mod install;
#[cfg(target_os = "linux")]
mod languages;
mod list;
mod mcp;
mod new;
#[cfg(unix)]
mod pty;
mod signals;
#[cfg(unix)]
mod terminal;
#[cfg(target_os = "linux")]
mod tutorial;
