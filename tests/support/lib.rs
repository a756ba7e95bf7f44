//! What the end-to-end tests share: real plugin libraries, and a host to put them in.

mod bay;
mod fixture;
mod log;
mod process;
mod stage;

use std::path::Path;
use std::time::{Duration, Instant};

pub use bay::Bay;
pub use fixture::{DICE, FROZEN, Fixture, compile, journal, library};
pub use log::Log;
pub use process::is_running;
pub use stage::{Case, Rule, Stage};

/// Long enough for a heavily loaded machine. Only a test that fails waits for it.
pub const DEADLINE: Duration = Duration::from_secs(120);

/// Awaits `work`, and panics if that takes until the deadline.
pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, work).await.expect("waited in vain")
}

/// Polls for what sends no event.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + DEADLINE;
    while !holds().await {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Renames a file onto another. Windows refuses that at the moment when a host reads the other.
pub fn rename(from: &Path, to: &Path) {
    let deadline = Instant::now() + DEADLINE;
    while let Err(cause) = std::fs::rename(from, to) {
        assert!(cfg!(windows) && Instant::now() < deadline, "{}: {cause}", to.display());
        std::thread::yield_now();
    }
}

/// Asserts that a text holds each of some words.
#[macro_export]
macro_rules! assert_has {
    ($text:expr, $($words:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains(&$words.to_string()), "no {:?} in: {text}", $words);)+
    }};
}
