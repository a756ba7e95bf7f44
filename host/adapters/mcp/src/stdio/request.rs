//! Recognises, in one pass, a `tools/call` that needs nothing from rmcp.
//!
//! Invariant: what is in any doubt is not recognised, so every refusal is still rmcp's.

use rmcp::model::{
    CallToolResult, ClientCapabilities, JsonObject, JsonRpcVersion2_0, ProtocolVersion, RequestId,
    ServerResult,
};
use serde::Deserialize;
use serde::de::IgnoredAny;

/// A call that wants no progress.
pub(super) struct PlainCall {
    pub(super) id: RequestId,
    pub(super) tool: String,
    pub(super) arguments: JsonObject,
    pub(super) era: Era,
}

#[derive(Clone, Copy)]
pub(super) enum Era {
    /// Up to 2025-11-25: the client began with `initialize`.
    Handshake,
    /// 2026-07-28: each request names its version.
    Stateless,
}

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    id: RequestId,
    method: &'a str,
    #[serde(borrow)]
    params: Params<'a>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Params<'a> {
    name: String,
    arguments: Option<JsonObject>,
    #[serde(rename = "_meta", borrow, default)]
    meta: Meta<'a>,
}

#[derive(Default, Deserialize)]
struct Meta<'a> {
    #[serde(rename = "progressToken")]
    progress_token: Option<IgnoredAny>,
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: Option<&'a str>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    capabilities: Option<ClientCapabilities>,
}

impl PlainCall {
    pub(super) fn parse(line: &[u8], has_shaken_hands: bool) -> Option<Self> {
        let Request { id, method, params, .. } = serde_json::from_slice(line).ok()?;
        let Meta { progress_token, version, capabilities } = params.meta;
        let era = match (version, capabilities) {
            (None, _) if has_shaken_hands => Era::Handshake,
            (Some(version), Some(_)) if version == ProtocolVersion::V_2026_07_28.as_str() => {
                Era::Stateless
            }
            _ => return None,
        };
        let (tool, arguments) = (params.name, params.arguments.unwrap_or_default());
        (method == "tools/call" && progress_token.is_none()).then_some(Self {
            id,
            tool,
            arguments,
            era,
        })
    }
}

impl Era {
    /// Gives a result the shape that rmcp would.
    pub(super) fn shape(self, result: CallToolResult) -> ServerResult {
        let mut result = ServerResult::CallToolResult(result);
        if let Self::Handshake = self {
            result.strip_result_type_for_legacy_peer();
            result.strip_non_object_output_for_legacy_peer();
        }
        result
    }
}
