//! The C ABI between toolbay and its plugins.
