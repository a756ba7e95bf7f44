//! The host's side of `toolbay.h`: all of the loader's `unsafe`.
//!
//! Every argument here rests on the plugin keeping the header's promises. One that does not can
//! harm only the process that maps it, which by default is its own worker.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::ptr;

use abi_stable::abi_stability::abi_checking::{
    CheckingGlobals, check_layout_compatibility_with_globals,
};
use abi_stable::type_layout::TypeLayout;
use toolbay_abi::{self as abi, Str};

use super::Start;
use super::switchboard::Switchboard;
use crate::{os, text};

/// A library with a checked table. Dropping it leaves the library mapped.
pub(super) struct Mapped {
    library: ManuallyDrop<libloading::Library>,
    table: abi::Plugin,
}

/// A library whose `start` has returned.
pub(super) struct Started {
    mapped: Mapped,
    state: abi::State,
}

// SAFETY: toolbay.h lets any thread pass the state to `call` and `cancel`, concurrently.
unsafe impl Send for Started {}
// SAFETY: as for `Send`.
unsafe impl Sync for Started {}

impl Mapped {
    pub(super) fn open(file: &Path) -> Result<Self, String> {
        // SAFETY: running the constructors of a plugin is what loading one means.
        let library =
            unsafe { os::open_library(file) }.map_err(|error| unloadable(file, &error))?;
        let library = ManuallyDrop::new(library);
        type Entry = unsafe extern "C" fn() -> *const abi::Plugin;
        // SAFETY: toolbay.h gives the symbol this type.
        let entry = unsafe { library.get::<Entry>(c"toolbay_plugin_v1") };
        let entry = entry.map_err(|error| unloadable(file, &error))?;
        // SAFETY: the library is mapped, and returns null or a constant table.
        let table = unsafe { entry().as_ref() }.copied();
        let table = table.ok_or("returned NULL from toolbay_plugin_v1; return its table")?;
        check_layout(&table)?;
        if table.start.is_none() || table.call.is_none() {
            return Err("has NULL for `start` or `call` in its table; both are required".into());
        }
        Ok(Self { library, table })
    }

    pub(super) fn start(
        self,
        switchboard: Switchboard,
        start: &Start,
    ) -> (Started, &'static Switchboard) {
        // Never freed: only the system's loader knows whether the library is still mapped.
        let table = abi::Host { send, is_cancelled, extension };
        let host: &'static Host = Box::leak(Box::new(Host { table, switchboard }));
        let [config, context] = [&start.config, &start.context]
            .map(|json| CString::new(json.as_str()).expect("JSON holds no NUL"));
        let start = self.table.start.expect("`open` checked it");
        // SAFETY: the library is mapped, `host` begins with the table, and the strings outlive
        // the call.
        let state = unsafe { start(ptr::from_ref(host).cast(), lend(&config), lend(&context)) };
        (Started { mapped: self, state }, &host.switchboard)
    }
}

impl Started {
    pub(super) fn call(&self, id: u64, [tool, args, context]: [&CStr; 3]) {
        let Some(call) = self.mapped.table.call else { return };
        // SAFETY: the library is mapped while `self` is borrowed, and the gate keeps `stop` away.
        // The strings outlive the call, and toolbay.h forbids keeping them.
        unsafe { call(self.state, id, lend(tool), lend(args), lend(context)) };
    }

    pub(super) fn cancel(&self, id: u64) {
        let Some(cancel) = self.mapped.table.cancel else { return };
        // SAFETY: the library is mapped while `self` is borrowed, and the gate keeps `stop` away.
        unsafe { cancel(self.state, id) };
    }

    pub(super) fn stop(&self) {
        let Some(stop) = self.mapped.table.stop else { return };
        // SAFETY: the library is mapped, and the closed gate makes this the state's last use.
        unsafe { stop(self.state) };
    }

    pub(super) fn unmap(self) {
        drop(ManuallyDrop::into_inner(self.mapped.library));
    }
}

fn unloadable(file: &Path, error: &libloading::Error) -> String {
    // The private copy's place would only confuse.
    let cause = text::chain(error).replace(&format!("{}: ", file.display()), "");
    let fix = if cause.contains("GLIBC_") {
        "rebuild it on a system no newer than this one"
    } else if cause.contains("undefined symbol") {
        "link it with the library that defines that symbol"
    } else if cause.contains("os error 998") || cause.contains("os error 1114") {
        "mend its constructor, which crashed or failed"
    } else {
        "put the libraries that it needs beside it, or install them"
    };
    format!("cannot be loaded: {cause}; {fix}")
}

/// Compares a Rust plugin's idea of the ABI's structs with the host's.
fn check_layout(table: &abi::Plugin) -> Result<(), String> {
    let Some(extension) = table.extension else { return Ok(()) };
    let id = CString::new(abi::LAYOUT_EXTENSION).expect("the id holds no NUL");
    // SAFETY: this extension is null or a layout, which is constant while the library is mapped.
    // The fresh globals below keep nothing that points into it.
    let Some(layout) = (unsafe { extension(lend(&id)).0.cast::<TypeLayout>().as_ref() }) else {
        return Ok(());
    };
    check_layout_compatibility_with_globals(abi::LAYOUT, layout, &CheckingGlobals::new()).map_err(
        |faults| {
            tracing::debug!("the layouts differ: {faults}");
            "was built with a different layout of the ABI's structs; \
             rebuild it with an unmodified toolbay-abi 1.x"
                .to_owned()
        },
    )
}

fn lend(text: &CStr) -> Str {
    text.to_bytes().into()
}

#[repr(C)]
struct Host {
    table: abi::Host,
    switchboard: Switchboard,
}

unsafe extern "C" fn send(host: *const abi::Host, call: u64, kind: u32, payload: Str) -> bool {
    // SAFETY: toolbay.h has the plugin pass back the pointer that `start` gave it.
    let Some(host) = (unsafe { host.cast::<Host>().as_ref() }) else { return false };
    let payload = match payload {
        Str { len: 0, .. } => Some(&[][..]),
        Str { ptr, len } if ptr.is_null() || isize::try_from(len).is_err() => None,
        // SAFETY: toolbay.h lends `len` bytes until this function returns.
        Str { ptr, len } => Some(unsafe { std::slice::from_raw_parts(ptr, len) }),
    };
    catch_unwind(AssertUnwindSafe(|| host.switchboard.send(call, kind, payload))).unwrap_or(false)
}

unsafe extern "C" fn is_cancelled(host: *const abi::Host, call: u64) -> bool {
    // SAFETY: toolbay.h has the plugin pass back the pointer that `start` gave it.
    let host = unsafe { host.cast::<Host>().as_ref() };
    host.is_none_or(|host| host.switchboard.is_cancelled(call))
}

extern "C" fn extension(_: *const abi::Host, _: Str) -> abi::Table {
    abi::Table(ptr::null())
}
