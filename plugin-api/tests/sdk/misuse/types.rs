use toolbay_plugin_api::{State, export, tool};

struct Plain;

/// Returns what a model cannot read.
#[tool]
fn unreadable() -> Plain {
    Plain
}

/// Needs a state, which only a `start` function can give.
#[tool]
fn stateful(_count: State<u8>) {}

export!(stateful);

fn main() {}
