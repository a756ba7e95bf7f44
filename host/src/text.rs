//! Makes a plugin's text safe to show: short, and with no control over the terminal.

use std::borrow::Cow;
use std::error::Error;

/// At most `limit` bytes of `text`, with a mark if it was longer.
pub(crate) fn cut(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit)]).into()
}

/// As [`cut`], with newlines and escape codes spelled out.
pub(crate) fn one_line(text: &str, limit: usize) -> Cow<'_, str> {
    let text = cut(text, limit);
    if !text.contains(char::is_control) {
        return text;
    }
    let mut line = String::new();
    for letter in text.chars() {
        if letter.is_control() { line.extend(letter.escape_default()) } else { line.push(letter) }
    }
    line.into()
}

/// An error with its whole `source()` chain.
pub(crate) fn chain(error: &dyn Error) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
