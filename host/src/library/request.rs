//! A call as the plugin will see it: three strings in one buffer, each with the NUL that
//! `toolbay.h` promises. It is written once, and crosses to a worker as it is.

use std::ffi::CStr;

use bytesize::ByteSize;
use serde::Serialize;
use serde_json::{Map, Value};
use toolbay_plugin_api::{Context, ToolError};

pub(crate) struct Request(Vec<u8>);

#[derive(Serialize)]
struct CallContext<'a> {
    call_id: &'a str,
    wants_updates: bool,
    values: &'a Map<String, Value>,
}

impl Request {
    pub(crate) fn new(
        tool: &str,
        args: &Value,
        context: &Context,
        max_message: usize,
    ) -> Result<Self, ToolError> {
        let mut request = Self(Vec::with_capacity(256));
        request.0.extend(tool.as_bytes());
        request.0.push(0);
        request.append("arguments", args, max_message)?;
        let (call_id, wants_updates, values) =
            (context.call_id(), context.wants_updates(), context.values());
        let context = CallContext { call_id, wants_updates, values };
        request.append("caller's values", &context, max_message)?;
        Ok(request)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    fn append(&mut self, what: &str, json: &impl Serialize, most: usize) -> Result<(), ToolError> {
        let begin = self.0.len();
        serde_json::to_writer(&mut self.0, json)?;
        let size = self.0.len() - begin;
        if size > most {
            let [size, most] = [size, most].map(|bytes| ByteSize::b(bytes as u64));
            return Err(ToolError::invalid_args(format_args!(
                "the {what} take {size}, and the limit is {most}; send less, or raise `max_message`"
            )));
        }
        self.0.push(0);
        Ok(())
    }
}

/// The tool, the arguments and the context.
pub(super) fn split(mut request: &[u8]) -> Option<[&CStr; 3]> {
    let mut next = || {
        let part = CStr::from_bytes_until_nul(request).ok()?;
        request = &request[part.count_bytes() + 1..];
        Some(part)
    };
    Some([next()?, next()?, next()?])
}
