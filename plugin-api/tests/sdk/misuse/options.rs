use toolbay_plugin_api::{data, tool};

/// Has a misspelt option.
#[tool(readonly)]
fn unknown() {}

/// Repeats itself.
#[tool(inline, inline)]
fn twice() {}

/// Has a name that no model accepts.
#[tool(name = "two words")]
fn spaced() {}

/// Both answers at once and waits.
#[tool(inline, passive)]
fn torn() {}

/// Cannot subscribe.
#[tool(subscription)]
fn mute() {}

/// Gives a flag a value.
#[tool(inline = true)]
fn valued() {}

/// Gives an option none.
#[tool(label, inline)]
fn bare() {}

#[data(rename_all = "lowercase")]
enum Colour {
    Red,
}

fn main() {}
