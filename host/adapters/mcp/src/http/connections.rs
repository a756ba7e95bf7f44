//! Accepts a bounded number of connections, and lets go of them without losing a request.
//!
//! Invariant: a connection that the system has accepted gets its answer, even while the server is
//! closing. A balancer may retry a refused connection, but never a call that it has sent.

use std::io;
use std::net::IpAddr;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::service::Ending;

/// How long a connection may be idle, or take over a request's headers.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
/// Connections past the limit that are held, briefly, to refuse them in words or answer a probe.
const MOST_SURPLUS: usize = 64;
const SURPLUS_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a closing server waits for a request that may be on its way.
const LINGER: Duration = Duration::from_secs(1);

/// What a request knows of its connection.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub(super) local: Option<IpAddr>,
    pub(super) is_surplus: bool,
}

struct Connections<'a> {
    router: Router,
    limit: usize,
    ending: &'a Ending,
    admitted: JoinSet<()>,
    surplus: JoinSet<()>,
}

pub(super) async fn serve(
    socket: std::net::TcpListener,
    router: Router,
    limit: usize,
    ending: &Ending,
) -> io::Result<()> {
    let listener = TcpListener::from_std(socket)?;
    let (admitted, surplus) = Default::default();
    let mut connections = Connections { router, limit, ending, admitted, surplus };
    ending.closing.run_until_cancelled(connections.accept(&listener)).await;

    #[cfg(target_os = "linux")]
    if let Ok(last_handshakes) = super::linux::ignore_new_connections(&listener) {
        let _ = tokio::time::timeout(last_handshakes, connections.accept(&listener)).await;
    }
    // Closing the listener would reset those that wait in its queue.
    let listener = listener.into_std()?;
    let waiting: Vec<_> = listener.incoming().map_while(Result::ok).take(limit).collect();
    drop(listener);
    for stream in waiting {
        stream.set_nonblocking(true)?;
        connections.take(TcpStream::from_std(stream)?);
    }

    tokio::select! {
        _ = connections.admitted.join_all() => {}
        () = ending.out_of_patience() => {}
    }
    Ok(())
}

impl Connections<'_> {
    async fn accept(&mut self, listener: &TcpListener) {
        loop {
            if self.surplus.len() >= MOST_SURPLUS {
                self.surplus.join_next().await;
            }
            match listener.accept().await {
                Ok((stream, _)) => self.take(stream),
                Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(cause) => {
                    tracing::warn!(
                        "cannot accept a connection: {cause}; raise the limit on open files, or lower --max-connections"
                    );
                    sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    fn take(&mut self, stream: TcpStream) {
        while self.admitted.try_join_next().or_else(|| self.surplus.try_join_next()).is_some() {}
        let local = stream.local_addr().ok().map(|address| address.ip());
        let arrival = Arrival { local, is_surplus: self.admitted.len() >= self.limit };
        let tasks = if arrival.is_surplus { &mut self.surplus } else { &mut self.admitted };
        tasks.spawn(converse(stream, arrival, self.router.clone(), self.ending.child()));
    }
}

async fn converse(stream: TcpStream, arrival: Arrival, router: Router, ending: Ending) {
    let _ = stream.set_nodelay(true);
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request| {
        request.extensions_mut().insert(arrival);
        router.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(if arrival.is_surplus { SURPLUS_TIMEOUT } else { IDLE_TIMEOUT })
        .keep_alive(!arrival.is_surplus)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection);
    let last_call = async {
        ending.closing.cancelled().await;
        ending.overdue.run_until_cancelled(sleep(LINGER)).await;
    };
    // An error here is the client's: it left, stalled, or did not speak HTTP.
    tokio::select! {
        _ = connection.as_mut() => return,
        () = last_call => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
