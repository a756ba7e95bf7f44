//! Exports a [`Plugin`] over the ABI.
//!
//! Invariant: no panic crosses the ABI, and every call is answered exactly once.

mod call;
mod ffi;
mod logging;
mod reply;
mod service;

pub use ffi::table;

use crate::{Plugin, Setup, ToolError};

/// Makes this library a toolbay plugin, with the name and version of its Cargo package.
///
/// | form | for |
/// |---|---|
/// | `export!(greet, count)` | `#[tool]` functions that need nothing else |
/// | `export!(start = start)` | a `fn(&Setup) -> Result<Plugin, ToolError>`; see [`Plugin`] |
/// | `export!(id = "name@1.2.0", start = start)` | another name or version than the package's |
#[macro_export]
macro_rules! export {
    (id = $id:expr, start = $start:expr $(,)?) => {
        const _: () = {
            struct __Entry;

            impl $crate::__private::Entry for __Entry {
                const START: fn(&$crate::Setup) -> ::std::result::Result<$crate::Plugin, $crate::ToolError> =
                    $start;
            }

            #[allow(non_upper_case_globals)]
            #[unsafe(no_mangle)]
            static toolbay_plugin_id: [u8; $id.len() + 1] = $crate::__private::id_bytes($id);

            #[unsafe(no_mangle)]
            extern "C" fn toolbay_plugin_v1() -> &'static $crate::__private::abi::Plugin {
                const { &$crate::__private::table::<__Entry>() }
            }
        };
    };
    (start = $start:expr $(,)?) => {
        $crate::export!(
            id = ::std::concat!(::std::env!("CARGO_PKG_NAME"), "@", ::std::env!("CARGO_PKG_VERSION")),
            start = $start
        );
    };
    ($($tool:path),+ $(,)?) => {
        $crate::export!(start = |_| ::std::result::Result::Ok($crate::Plugin::new($crate::tools![$($tool),+])));
    };
}

type StartFn = fn(&Setup) -> Result<Plugin, ToolError>;

/// Carries the author's `start` function to the ABI's.
pub trait Entry {
    /// The author's function.
    const START: StartFn;
}

/// `id` and its NUL, as the array that the host reads from the file.
pub const fn id_bytes<const N: usize>(id: &str) -> [u8; N] {
    assert!(N <= 256, "a plugin's NAME@VERSION may have 255 bytes at most");
    let mut bytes = [0; N];
    let mut at = 0;
    while at < id.len() {
        bytes[at] = id.as_bytes()[at];
        at += 1;
    }
    bytes
}
