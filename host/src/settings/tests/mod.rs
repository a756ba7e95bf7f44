//! The settings' tests, and what they share.

mod arbitrary;
mod faults;
mod forms;
mod resolving;
mod secrets;

use std::path::PathBuf;

use super::{Settings, SettingsError};

const FULL: &str = include_str!("full.toml");

/// Where the file is taken to lie.
fn folder() -> PathBuf {
    std::path::absolute("/etc/bay").unwrap()
}

fn parse(text: impl AsRef<[u8]>) -> Result<Settings, SettingsError> {
    Settings::parse(text.as_ref(), &folder().join("toolbay.toml"))
}

#[track_caller]
fn assert_says(message: impl ToString, words: &[&str]) {
    let message = message.to_string();
    for word in words {
        assert!(message.contains(word), "{word:?} is missing from: {message}");
    }
}
