//! A tool that runs shell commands.
