//! Runs one call of a tool, for a plugin and for the test kit alike.
//!
//! Invariant: by the time a call has its result, the tool's future has been dropped.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use crate::panic::contain;
use crate::{Args, Context, Output, Tool, ToolError};

/// Validates the arguments, then runs the tool until it returns, panics or is cancelled.
pub(crate) async fn drive(
    tool: &dyn Tool,
    args: Args,
    context: Context,
) -> Result<Output, ToolError> {
    let name = &tool.spec().name;
    let mut cancelled = pin!(context.cancelled());
    let mut work = pin!(Some(async {
        tool.validate(&args)?;
        tool.call(args, context.clone()).await
    }));

    let result = poll_fn(|task| {
        let Some(work) = work.as_mut().as_pin_mut() else { return Poll::Pending };
        match contain(name, || work.poll(task)) {
            Ok(Poll::Pending) => {
                cancelled.as_mut().poll(task).map(|()| Err(ToolError::cancelled()))
            }
            Ok(ready) => ready,
            Err(panic) => Poll::Ready(Err(panic)),
        }
    })
    .await;
    contain(name, || work.set(None)).and(result)
}

/// The error of a tool that opens a subscription without having declared one.
pub(crate) fn undeclared_subscription(tool: &str) -> ToolError {
    ToolError::failed(format_args!("{tool} subscribed, but is not `#[tool(subscription)]`"))
}
