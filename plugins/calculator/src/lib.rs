//! A calculator tool.
