//! Reads what rmcp would refuse without a reason, or without the id that the client waits on.

use memchr::memmem;
use rmcp::ErrorData;
use rmcp::model::{JsonRpcError, RequestId};
use serde::Deserialize;
use serde_json::Value;

/// How near an end of a message its id must be to be found.
pub(crate) const ID_REACH: usize = 512;

/// Takes `"arguments": null` out of a call, and refuses arguments that are no object. Returns the
/// message to use instead, if it differs.
pub(crate) fn screen(message: &[u8]) -> Result<Option<Vec<u8>>, Box<JsonRpcError>> {
    const KEY: &[u8] = b"\"arguments\"";
    let is_suspect = memmem::find_iter(message, KEY).any(|at| {
        let value = message[at + KEY.len()..].trim_ascii_start().strip_prefix(b":");
        value.is_some_and(|value| !value.trim_ascii_start().starts_with(b"{"))
    });
    let parsed = is_suspect.then(|| serde_json::from_slice::<Value>(message).ok()).flatten();
    let Some(mut call) = parsed.filter(|call| call["method"] == "tools/call") else {
        return Ok(None);
    };
    let Some(Value::Object(params)) = call.get_mut("params") else { return Ok(None) };
    match params.remove("arguments") {
        None | Some(Value::Object(_)) => Ok(None),
        Some(Value::Null) => Ok(Some(call.to_string().into_bytes())),
        Some(_) => {
            let why = ErrorData::invalid_params("`arguments` must be a JSON object", None);
            Err(Box::new(JsonRpcError::new(RequestId::deserialize(&call["id"]).ok(), why)))
        }
    }
}

/// The answer to a message that is not a JSON-RPC message.
pub(crate) fn unreadable(message: &[u8]) -> JsonRpcError {
    let why = match serde_json::from_slice::<Value>(message) {
        Err(cause) if cause.to_string().starts_with("recursion limit") => {
            ErrorData::invalid_request(
                "the request reaches the nesting limit of 128 levels; flatten its arguments",
                None,
            )
        }
        Err(cause) => ErrorData::parse_error(format!("the message is not JSON: {cause}"), None),
        Ok(_) => ErrorData::invalid_request(
            "the message is not one JSON-RPC 2.0 request or notification",
            None,
        ),
    };
    let (head, tail) = (message.len().min(ID_REACH), message.len().saturating_sub(ID_REACH));
    JsonRpcError::new(id_near_ends(&message[..head], &message[tail..]), why)
}

/// The answer to a message that is nested too deep to read, if it is.
pub(crate) fn too_deep(message: &[u8]) -> Option<JsonRpcError> {
    const DEEPEST: usize = 128;
    memchr::memchr2_iter(b'[', b'{', message).nth(DEEPEST - 1)?;
    let cause = serde_json::from_slice::<Value>(message).err()?;
    cause.to_string().starts_with("recursion limit").then(|| unreadable(message))
}

pub(crate) fn too_large(id: Option<RequestId>, limit: usize) -> JsonRpcError {
    let why = format!(
        "the request is over {limit} bytes; send less, or raise `max_message` in the settings"
    );
    JsonRpcError::new(id, ErrorData::invalid_request(why, None))
}

/// The id of a message that cannot be parsed whole. Clients put it before the params, or after.
pub(crate) fn id_near_ends(head: &[u8], tail: &[u8]) -> Option<RequestId> {
    #[derive(Deserialize)]
    struct Identified {
        id: RequestId,
    }
    // An `id` deeper in the message leaves brackets unmatched, and so does not parse.
    let heads = memchr::memchr_iter(b',', head).map(|at| [&head[..at], b"}"].concat());
    let tails = memchr::memrchr_iter(b',', tail).map(|at| [b"{", &tail[at + 1..]].concat());
    let mut objects = heads.chain(tails).filter(|piece| piece.trim_ascii_start().starts_with(b"{"));
    objects.find_map(|object| Some(serde_json::from_slice::<Identified>(&object).ok()?.id))
}
