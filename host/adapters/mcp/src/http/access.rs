//! Keeps strangers out: other hosts' names, other sites' pages, and callers without the token.
//!
//! Invariant: the token is kept only as a hash, and no request carries it past this point.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::connections::Arrival;
use super::refuse;

pub(super) struct Access {
    pub(super) token: Option<blake3::Hash>,
    pub(super) hosts: Vec<Site>,
    pub(super) origins: Vec<Site>,
}

/// A host or an origin, in the one form in which they are compared.
#[derive(PartialEq)]
pub(super) struct Site {
    scheme: Option<String>,
    name: String,
    port: Option<u16>,
}

pub(super) async fn guard(
    State(access): State<Arc<Access>>,
    mut request: Request,
    next: Next,
) -> Response {
    let local = request.extensions().get::<Arrival>().and_then(|arrival| arrival.local);
    let headers = request.headers_mut();
    let credentials = headers.remove(header::AUTHORIZATION);

    let host = text(headers.get(header::HOST));
    if !Site::of_host(host).is_some_and(|site| access.answers_to(&site, local)) {
        let why =
            format!("this server does not answer to the Host {host:?}; add it with --allow-host");
        return refuse(StatusCode::FORBIDDEN, why);
    }
    let mut invited = None;
    if let Some(origin) = headers.get(header::ORIGIN) {
        match Site::of_origin(text(Some(origin))) {
            Some(site) if access.origins.contains(&site) => invited = Some(origin.clone()),
            // Without CORS headers, a browser still keeps a page on another port from calling.
            Some(site) if site.is_loopback() => {}
            _ => {
                let why =
                    format!("the Origin {origin:?} is not allowed; add it with --allow-origin");
                return refuse(StatusCode::FORBIDDEN, why);
            }
        }
    }

    let mut response = if invited.is_some() && request.method() == Method::OPTIONS {
        preflight(request.headers())
    } else if access.admits(text(credentials.as_ref())) {
        next.run(request).await
    } else {
        let why = "the bearer token is missing or wrong; send `Authorization: Bearer TOKEN`";
        ([(header::WWW_AUTHENTICATE, "Bearer")], refuse(StatusCode::UNAUTHORIZED, why))
            .into_response()
    };
    if let Some(origin) = invited {
        let headers = response.headers_mut();
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(
            header::ACCESS_CONTROL_EXPOSE_HEADERS,
            HeaderValue::from_static("mcp-session-id"),
        );
        headers.append(header::VARY, header::ORIGIN.into());
    }
    response
}

/// Allows the headers that are asked for, because those of `Mcp-Param-*` depend on the tool.
fn preflight(headers: &HeaderMap) -> Response {
    let allowed = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"),
        (
            header::ACCESS_CONTROL_ALLOW_HEADERS,
            text(headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS)),
        ),
    ];
    (StatusCode::NO_CONTENT, allowed).into_response()
}

fn text(value: Option<&HeaderValue>) -> &str {
    value.and_then(|value| value.to_str().ok()).unwrap_or_default()
}

impl Access {
    /// A page can point a name of its own at this machine, but cannot make it one of these.
    fn answers_to(&self, host: &Site, local: Option<IpAddr>) -> bool {
        let is_allowed = |allowed: &Site| {
            allowed.name == host.name && (allowed.port.is_none() || allowed.port == host.port)
        };
        let is_own = |ip: IpAddr| local.is_some_and(|own| own.to_canonical() == ip);
        host.is_loopback() || host.ip().is_some_and(is_own) || self.hosts.iter().any(is_allowed)
    }

    fn admits(&self, credentials: &str) -> bool {
        let (scheme, token) = credentials.split_once(' ').unwrap_or_default();
        // These hashes compare in constant time, and hide the token's length too.
        self.token.is_none_or(|expected| {
            scheme.eq_ignore_ascii_case("bearer")
                && blake3::hash(token.trim().as_bytes()) == expected
        })
    }
}

impl Site {
    pub(super) fn of_host(text: &str) -> Option<Self> {
        let authority: Authority = text.parse().ok().filter(|_| !text.contains(['@', '*']))?;
        let (name, port) = (authority.host(), authority.port_u16());
        let is_whole = !name.is_empty() && (port.is_some() || name == text);
        is_whole.then(|| Self { scheme: None, name: name.to_ascii_lowercase(), port })
    }

    pub(super) fn of_origin(text: &str) -> Option<Self> {
        let (scheme, host) = text.trim_end_matches('/').split_once("://")?;
        let (scheme, site) = (scheme.to_ascii_lowercase(), Self::of_host(host)?);
        let port =
            site.port.filter(|&port| !matches!((&*scheme, port), ("http", 80) | ("https", 443)));
        Some(Self { scheme: Some(scheme), port, ..site })
    }

    fn ip(&self) -> Option<IpAddr> {
        Some(self.name.trim_matches(['[', ']']).parse::<IpAddr>().ok()?.to_canonical())
    }

    fn is_loopback(&self) -> bool {
        self.name == "localhost" || self.ip().is_some_and(|ip| ip.is_loopback())
    }
}
