//! Calls a WebAssembly echo through the C API of the runtime that Extism publishes on PyPI.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_void};
use std::path::Path;
use std::ptr;

use libloading::Library;

type Handle = *mut c_void;
type New =
    unsafe extern "C" fn(*const u8, u64, *const c_void, u64, bool, *mut *mut c_char) -> Handle;
type Call = unsafe extern "C" fn(Handle, *const c_char, *const u8, u64) -> i32;
type Length = unsafe extern "C" fn(Handle) -> u64;
type Data = unsafe extern "C" fn(Handle) -> *const u8;

const ECHO: &str = include_str!("../peers/echo.wat");

pub struct Extism {
    plugin: Handle,
    call: Call,
    length: Length,
    data: Data,
}

impl Extism {
    pub fn load(peers: &Path) -> Self {
        // SAFETY: the types are those of extism.h, and the library stays mapped for good.
        unsafe {
            let library = Box::leak(Box::new(Library::new(peers.join("libextism.so")).unwrap()));
            let new: New = *library.get(c"extism_plugin_new").unwrap();
            let plugin =
                new(ECHO.as_ptr(), ECHO.len() as u64, ptr::null(), 0, false, &mut ptr::null_mut());
            assert!(!plugin.is_null(), "Extism refuses the module");
            let call = *library.get(c"extism_plugin_call").unwrap();
            let length = *library.get(c"extism_plugin_output_length").unwrap();
            Self { plugin, call, length, data: *library.get(c"extism_plugin_output_data").unwrap() }
        }
    }

    pub fn echo(&mut self, text: &str) -> &[u8] {
        // SAFETY: the output is valid until the next call, which needs `self` again.
        unsafe {
            assert_eq!(
                (self.call)(self.plugin, c"echo".as_ptr(), text.as_ptr(), text.len() as u64),
                0
            );
            std::slice::from_raw_parts(
                (self.data)(self.plugin),
                (self.length)(self.plugin) as usize,
            )
        }
    }
}
