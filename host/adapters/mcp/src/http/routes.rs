//! The four paths, and the bounds on what reaches rmcp through `/mcp`.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router};
use futures_util::StreamExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;
use tokio_util::sync::DropGuard;

use super::access::{self, Access};
use super::connections::Arrival;
use super::{refuse, refuse_for_now};
use crate::handler::Handler;
use crate::message;
use crate::service::Service;

const BODY_TIMEOUT: Duration = Duration::from_secs(60);

struct Routes {
    service: Arc<Service>,
    rmcp: StreamableHttpService<Handler, LocalSessionManager>,
    sessions: Arc<LocalSessionManager>,
    max_sessions: usize,
    _ends_sessions: DropGuard,
}

pub(super) fn router(service: Arc<Service>, access: Access, max_sessions: usize) -> Router {
    // Hosts, origins and sizes are checked here instead: on `/status` too, and by live settings.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_max_request_body_bytes(usize::MAX)
        .with_json_response(true);
    let _ends_sessions = config.cancellation_token.clone().drop_guard();
    let (sessions, shared) = (Arc::new(LocalSessionManager::default()), service.clone());
    let handler = move || Ok(Handler::new(shared.clone()));
    let rmcp = StreamableHttpService::new(handler, sessions.clone(), config);
    let routes = Arc::new(Routes { service, rmcp, sessions, max_sessions, _ends_sessions });

    Router::new()
        .route("/mcp", any(mcp))
        .route("/status", get(status))
        .fallback(async || refuse(StatusCode::NOT_FOUND, "there is no such path; MCP is at /mcp"))
        .layer(from_fn_with_state(Arc::new(access), access::guard))
        .layer(from_fn_with_state(routes.clone(), mind_connection))
        // Open to all: a prober has no token, and they tell nothing.
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .with_state(routes)
}

async fn readiness(State(routes): State<Arc<Routes>>) -> (StatusCode, &'static str) {
    if routes.service.ending.closing.is_cancelled() {
        (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n")
    } else if routes.service.plugins.is_ready() {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "loading plugins\n")
    }
}

async fn status(State(routes): State<Arc<Routes>>) -> Response {
    Json(routes.service.plugins.status()).into_response()
}

async fn mind_connection(
    State(routes): State<Arc<Routes>>,
    request: Request,
    next: Next,
) -> Response {
    if request.extensions().get::<Arrival>().is_some_and(|arrival| arrival.is_surplus) {
        return refuse_for_now(
            "the server is at its limit of connections (--max-connections); try again",
        );
    }
    let mut response = next.run(request).await;
    if routes.service.ending.closing.is_cancelled() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

async fn mcp(State(routes): State<Arc<Routes>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let is_get = head.method == Method::GET;
    let body = match routes.admit(&head.headers, body).await {
        Ok(body) => Body::from(body),
        Err(refusal) => return refusal,
    };
    let response = routes.rmcp.handle(Request::from_parts(head, body)).await.map(Body::new);
    if !is_get {
        return response;
    }
    // A session's stream of notifications has no end of its own.
    let closing = routes.service.ending.closing.clone().cancelled_owned();
    response.map(|stream| Body::from_stream(stream.into_data_stream().take_until(closing)))
}

impl Routes {
    async fn admit(&self, headers: &HeaderMap, body: Body) -> Result<Bytes, Response> {
        let reading = tokio::time::timeout(BODY_TIMEOUT, read(body, self.service.max_request()));
        let mut body = reading.await.map_err(|_| {
            refuse(StatusCode::REQUEST_TIMEOUT, "the body took over a minute to arrive")
        })??;
        if let Some(refusal) = message::too_deep(&body) {
            return Err((StatusCode::BAD_REQUEST, Json(refusal)).into_response());
        }
        if let Some(mended) = message::screen(&body).map_err(|error| Json(error).into_response())? {
            body = mended;
        }
        if headers.get("mcp-method").is_some_and(|method| method == "tools/call") {
            // rmcp checks headers against the list, and cannot wait for the first scan itself.
            self.service.catalog.current().await;
        }
        if self.sessions.sessions.read().await.len() >= self.max_sessions && is_initialize(&body) {
            return Err(refuse_for_now(format!(
                "the server is at its limit of {} sessions (--max-sessions); try again when one has ended",
                self.max_sessions
            )));
        }
        Ok(body.into())
    }
}

/// Reads on past the limit, keeping nothing: a client that is cut off never sees the refusal.
async fn read(body: Body, limit: usize) -> Result<Vec<u8>, Response> {
    let (mut chunks, mut kept) = (body.into_data_stream(), Some(Vec::new()));
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|cause| {
            refuse(StatusCode::BAD_REQUEST, format!("the body cannot be read: {cause}"))
        })?;
        kept.take_if(|kept| kept.len() + chunk.len() > limit);
        if let Some(kept) = &mut kept {
            kept.extend_from_slice(&chunk);
        }
    }
    kept.ok_or_else(|| {
        (StatusCode::PAYLOAD_TOO_LARGE, Json(message::too_large(None, limit))).into_response()
    })
}

fn is_initialize(body: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Message {
        method: String,
    }
    serde_json::from_slice::<Message>(body).is_ok_and(|message| message.method == "initialize")
}
