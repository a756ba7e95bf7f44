//! A calculator: a typed, inline tool with a validation hook.

use toolbay_plugin_api::{ToolError, data, export, json, tool};

#[data]
#[serde(rename_all = "lowercase")]
enum Operation {
    Add,
    Sub,
    Mul,
    Div,
}

/// Adds, subtracts, multiplies or divides two numbers.
#[tool(
    label = "Calculator",
    inline,
    read_only,
    category = "math",
    validate = refuse_division_by_zero,
    display = r##"`${args.a} ${#{add: "+", sub: "-", mul: "*", div: "/"}[args.operation]} ${args.b}`"##,
    examples = [json!({ "operation": "add", "a": 2, "b": 3 })],
)]
fn calculator(
    /// What to do with the numbers.
    operation: Operation,
    /// The first number.
    a: f64,
    /// The second number.
    b: f64,
) -> Result<f64, ToolError> {
    let result = match operation {
        Operation::Add => a + b,
        Operation::Sub => a - b,
        Operation::Mul => a * b,
        Operation::Div => a / b,
    };
    if result.is_finite() { Ok(result) } else { Err(ToolError::failed("the result is too large")) }
}

fn refuse_division_by_zero(operation: &Operation, _a: &f64, b: &f64) -> Result<(), ToolError> {
    match operation {
        Operation::Div if *b == 0.0 => Err(ToolError::invalid_args("cannot divide by zero")),
        _ => Ok(()),
    }
}

export!(calculator);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operation_gives_its_result() {
        assert_eq!(calculator(Operation::Add, 6.0, 4.0), Ok(10.0));
        assert_eq!(calculator(Operation::Sub, 6.0, 4.0), Ok(2.0));
        assert_eq!(calculator(Operation::Mul, 6.0, 4.0), Ok(24.0));
        assert_eq!(calculator(Operation::Div, 6.0, 4.0), Ok(1.5));
    }

    #[test]
    fn an_overflow_is_an_error_and_not_infinity() {
        assert_eq!(
            calculator(Operation::Mul, 1e308, 10.0),
            Err(ToolError::failed("the result is too large"))
        );
    }
}
