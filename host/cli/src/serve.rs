//! `toolbay serve`: the folder's tools over MCP.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use toolbay_host::Toolbox;
use toolbay_mcp::{Http, HttpError, Listener, Server};

use crate::exit;
use crate::os::Signals;
use crate::session::{Session, Signal};

const TOKEN: &str = "TOOLBAY_TOKEN";

#[derive(clap::Args)]
pub struct Args {
    /// Serve streamable HTTP at /mcp instead of stdio: HOST:PORT, or a port on 127.0.0.1. Any other
    /// host needs a bearer token in TOOLBAY_TOKEN
    #[arg(long, value_name = "ADDR", value_parser = address)]
    http: Option<SocketAddr>,

    /// Add three fixed tools that search, call and rescan, for clients that keep their first list
    #[arg(long)]
    meta_tools: bool,

    /// Also answer to this Host; repeat it for more
    #[arg(long, value_name = "HOST", requires = "http")]
    allow_host: Vec<String>,

    /// Also let in web pages of this origin; repeat it for more
    #[arg(long, value_name = "ORIGIN", requires = "http")]
    allow_origin: Vec<String>,

    /// Calls that may be open at once, running or waiting [default: 1024]
    #[arg(long, value_name = "N")]
    max_calls: Option<NonZeroUsize>,

    /// Sessions of clients that begin with `initialize` [default: 256]
    #[arg(long, value_name = "N", requires = "http")]
    max_sessions: Option<NonZeroUsize>,

    /// Open connections [default: 768]
    #[arg(long, value_name = "N", requires = "http")]
    max_connections: Option<NonZeroUsize>,

    /// How long open calls may take after SIGTERM or the end of stdin [default: 20s; on stdio 500ms]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    grace: Option<Duration>,
}

pub async fn run(args: Args, session: Session) -> anyhow::Result<ExitCode> {
    let Session { options, stdin, stdout, mut signals } = session;
    let listener = args.http.map(|address| listen(address, &args)).transpose()?;
    let plugins = options.watch()?;
    let mut server = Server::new(Toolbox::new().source(plugins.clone()), plugins.clone());
    server = server.meta_tools(args.meta_tools);
    if let Some(calls) = args.max_calls {
        server = server.max_calls(calls.get());
    }
    if let Some(grace) = args.grace {
        server = server.grace(grace);
    }

    let folders = options.folder_names();
    let result = match listener {
        Some(listener) => {
            tracing::info!("serving {folders} at http://{}/mcp", listener.address());
            until_stopped(&server, server.serve_http(listener), &mut signals).await
        }
        None => {
            tracing::info!("serving {folders} on stdio");
            until_stopped(&server, server.serve_stdio((stdin, stdout)), &mut signals).await
        }
    };
    plugins.shutdown().await;
    result
}

/// SIGTERM lets open calls finish. Ctrl-C, or a second signal, cancels them.
pub async fn until_stopped(
    server: &Server,
    serving: impl Future<Output = io::Result<()>>,
    signals: &mut Signals,
) -> anyhow::Result<ExitCode> {
    let (mut serving, mut is_stopping) = (pin!(serving), false);
    loop {
        tokio::select! {
            served = &mut serving => return served.map(|()| ExitCode::SUCCESS).context("cannot serve"),
            signal = signals.next() => {
                if std::mem::replace(&mut is_stopping, true) || signal == Signal::Interrupt {
                    server.stop_now();
                } else {
                    tracing::info!("stopping, once the open calls have ended");
                    server.stop();
                }
            }
        }
    }
}

fn listen(address: SocketAddr, args: &Args) -> anyhow::Result<Listener> {
    let mut http = args.allow_host.iter().fold(Http::new(address), Http::allow_host);
    http = args.allow_origin.iter().fold(http, Http::allow_origin);
    if let Some(token) = std::env::var_os(TOKEN) {
        http = http.token(token.to_string_lossy());
    }
    if let Some(sessions) = args.max_sessions {
        http = http.max_sessions(sessions.get());
    }
    if let Some(connections) = args.max_connections {
        http = http.max_connections(connections.get());
    }
    http.bind().map_err(|error| {
        exit::usage(match error {
            HttpError::NeedsToken(_) | HttpError::BadToken => format!("{TOKEN}: {error}"),
            HttpError::Bind(_, ref cause) => {
                format!("{error}: {cause}; give --http another address")
            }
            _ => error.to_string(),
        })
    })
}

fn address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found =
        text.to_socket_addrs().map_err(|cause| format!("{cause}; write it as 127.0.0.1:8080"))?;
    // Of a name's addresses, more clients try this kind.
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| format!("{text} has no address"))
}
