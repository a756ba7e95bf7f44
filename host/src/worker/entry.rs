//! Turns this program into a worker, when that is what it was started for.

use std::sync::atomic::{AtomicBool, Ordering};

/// A worker's first argument. The second is its plugin's name, for `ps`.
pub(super) const MARKER: &str = "--toolbay-worker";

pub(super) static IS_ENABLED: AtomicBool = AtomicBool::new(false);

/// Lets this program serve as the worker of its own plugins. Call it first in `main`, before any
/// thread or runtime starts: in a worker, it never returns.
///
/// ```no_run
/// fn main() {
///     toolbay_host::enable_workers();
///     // Build a runtime, and start `Plugins` in it.
/// }
/// ```
///
/// Without it, workers are the [`worker_program`](crate::PluginsBuilder::worker_program), or else
/// the `toolbay` on the `PATH`.
#[allow(clippy::needless_doctest_main)]
pub fn enable_workers() {
    let mut args = std::env::args_os().skip(1);
    if args.next().is_some_and(|first| first == MARKER) {
        let plugin = args.next().unwrap_or_default();
        let Err(error) = super::service::serve(&plugin.to_string_lossy());
        eprintln!("{MARKER} is only for a toolbay host to pass: {error}");
        std::process::exit(2);
    }
    IS_ENABLED.store(true, Ordering::Relaxed);
}

/// Does what [`enable_workers`] does for a test binary, whose `main` is not yours. Put it once,
/// beside the tests.
///
/// ```
/// toolbay_host::enable_workers_in_tests!();
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! enable_workers_in_tests {
    () => {
        const _: () = {
            extern "C" fn before_main() {
                $crate::enable_workers();
            }

            #[used]
            #[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
            #[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
            #[cfg_attr(
                all(unix, not(target_vendor = "apple")),
                unsafe(link_section = ".init_array")
            )]
            static BEFORE_MAIN: extern "C" fn() = before_main;
        };
    };
}
