use toolbay_plugin_api::{State, tool};

#[tool]
fn undescribed() {}

/// Is generic.
#[tool]
fn generic<T>(_value: T) {}

/// Is generic in another way.
#[tool]
fn opaque(_text: impl ToString) {}

/// Changes its argument.
#[tool]
fn changing(_text: &mut String) {}

/// Borrows inside its argument.
#[tool]
fn borrowing(_text: Option<&str>) {}

/// Has an argument with no name.
#[tool]
fn unnamed((_x, _y): (u8, u8)) {}

/// Takes two states.
#[tool]
fn greedy(_one: State<u8>, _other: State<u16>) {}

/// Is no function.
#[tool]
struct Thing;

impl Thing {
    /// Is a method.
    #[tool]
    fn method(&self) {}
}

fn main() {}
