//! Tools that wait for files to change and for time to pass.
