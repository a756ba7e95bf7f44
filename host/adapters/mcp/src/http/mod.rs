//! Serves streamable HTTP: who may connect, what they may ask for, and how it all ends.

mod access;
mod connections;
#[cfg(target_os = "linux")]
mod linux;
mod options;
mod routes;

use std::io;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use rmcp::ErrorData;
use rmcp::model::JsonRpcError;

pub use self::options::{Http, HttpError, Listener};
use crate::service::Service;

pub(crate) async fn serve(service: Arc<Service>, listener: Listener) -> io::Result<()> {
    let Listener { socket, access, max_sessions, max_connections, .. } = listener;
    let router = routes::router(service.clone(), access, max_sessions);
    connections::serve(socket, router, max_connections, &service.ending).await
}

/// A refusal in JSON-RPC's form, which is what a client shows to its user.
fn refuse(status: StatusCode, why: impl Into<String>) -> Response {
    let error = JsonRpcError::new(None, ErrorData::invalid_request(why.into(), None));
    (status, axum::Json(error)).into_response()
}

/// A refusal of what may work a moment later, or on another replica.
fn refuse_for_now(why: impl Into<String>) -> Response {
    ([("retry-after", "1")], refuse(StatusCode::SERVICE_UNAVAILABLE, why)).into_response()
}
