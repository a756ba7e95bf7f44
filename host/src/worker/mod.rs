//! The child process that holds a generation.

pub(crate) mod sandbox;
