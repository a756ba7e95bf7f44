//! The one task that reads requests, runs plain calls and writes every answer.
//!
//! Invariant: a client that does not read is soon not read from, so memory stays bounded.
//!
//! Invariant: a request gets one answer, or none if the client cancels it.

use std::collections::HashMap;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::{Context, Poll};

use futures_util::StreamExt;
use futures_util::future::{AbortHandle, Abortable};
use futures_util::stream::FuturesUnordered;
use rmcp::ErrorData;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
    ServerResult,
};
use tokio::sync::mpsc::{Receiver, Sender};
use tokio_util::sync::{CancellationToken, PollSender};

use super::lines::{Line, Lines};
use super::outbox::Outbox;
use super::request::PlainCall;
use super::{Reader, Writer};
use crate::message;
use crate::service::Service;

/// With this many bytes unwritten, rmcp's messages wait, and so updates are dropped.
const BACKLOG_FOR_RMCP: usize = 1 << 20;
/// With this many, no request is read. It is high because a client may write before it reads.
const BACKLOG_FOR_INPUT: usize = 32 << 20;
/// Open requests beyond the calls: lists and listeners.
const MOST_OTHER_REQUESTS: usize = 1024;
/// Lines that are read before the calls among them begin.
const BATCH: usize = 32;

struct Session<'a, F> {
    service: &'a Service,
    /// Makes the future of a plain call, whose type has no name.
    answer: fn(&'a Service, PlainCall) -> F,
    calls: FuturesUnordered<Abortable<F>>,
    /// The requests that await an answer. rmcp has those without a handle.
    open: HashMap<RequestId, Option<AbortHandle>>,
    outbox: Outbox,
    to_rmcp: PollSender<ClientJsonRpcMessage>,
    from_rmcp: Receiver<ServerJsonRpcMessage>,
    has_shaken_hands: bool,
}

/// Ends once the input has, or the server is closing, and every request has its answer.
pub(super) async fn run(
    service: &Service,
    reader: Reader,
    writer: Writer,
    to_rmcp: Sender<ClientJsonRpcMessage>,
    from_rmcp: Receiver<ServerJsonRpcMessage>,
    hung_up: CancellationToken,
) -> io::Result<()> {
    let mut session = Session {
        service,
        answer,
        calls: FuturesUnordered::new(),
        open: HashMap::new(),
        outbox: Outbox::new(writer),
        to_rmcp: PollSender::new(to_rmcp),
        from_rmcp,
        has_shaken_hands: false,
    };
    let mut input = Some(Lines::new(reader));
    let mut closing = pin!(service.ending.closing.cancelled());
    poll_fn(|cx| {
        loop {
            let may_have_more = session.read(cx, &mut input)?;
            session.gather(cx)?;
            let backlog = session.outbox.backlog();
            let is_flushed = session.outbox.poll_flush(cx)?.is_ready();
            if input.is_none() {
                hung_up.cancel();
            }
            if is_flushed
                && session.open.is_empty()
                && (input.is_none() || closing.as_mut().poll(cx).is_ready())
            {
                return Poll::Ready(Ok(()));
            }
            let has_made_room = backlog >= BACKLOG_FOR_RMCP && session.outbox.backlog() < backlog;
            if !may_have_more && !has_made_room {
                return Poll::Pending;
            }
        }
    })
    .await
}

async fn answer(service: &Service, call: PlainCall) -> ServerJsonRpcMessage {
    match service.call(call.tool, call.arguments.into(), None).await {
        Ok(result) => JsonRpcMessage::response(call.era.shape(result), call.id),
        Err(error) => JsonRpcMessage::error(error, Some(call.id)),
    }
}

impl<F: Future<Output = ServerJsonRpcMessage>> Session<'_, F> {
    /// Takes a batch of lines, and tells whether the batch was full.
    fn read(&mut self, cx: &mut Context<'_>, input: &mut Option<Lines>) -> io::Result<bool> {
        for _ in 0..BATCH {
            let Some(lines) = input else { return Ok(false) };
            if self.outbox.backlog() >= BACKLOG_FOR_INPUT
                || self.to_rmcp.poll_reserve(cx).is_pending()
            {
                return Ok(false);
            }
            match lines.poll_next(cx, || self.service.max_request())? {
                Poll::Pending => return Ok(false),
                Poll::Ready(Line::End) => *input = None,
                Poll::Ready(Line::Whole(line)) => self.take(line)?,
                Poll::Ready(Line::TooLong(id)) => {
                    self.outbox.push(&message::too_large(id, self.service.max_request()))?;
                }
            }
        }
        Ok(true)
    }

    fn take(&mut self, line: &[u8]) -> io::Result<()> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        if line.is_empty() {
            return Ok(());
        }
        if let Some(call) = PlainCall::parse(line, self.has_shaken_hands) {
            let (handle, registration) = AbortHandle::new_pair();
            if self.admit(&call.id, Some(handle))? {
                self.calls.push(Abortable::new((self.answer)(self.service, call), registration));
            }
            return Ok(());
        }
        let mended = match message::screen(line) {
            Ok(mended) => mended,
            Err(refusal) => return self.outbox.push(&refusal),
        };
        match serde_json::from_slice(mended.as_deref().unwrap_or(line)) {
            Ok(message) => self.forward(message),
            Err(_) => self.outbox.push(&message::unreadable(line)),
        }
    }

    fn forward(&mut self, message: ClientJsonRpcMessage) -> io::Result<()> {
        let is_for_rmcp = match &message {
            JsonRpcMessage::Request(request) => self.admit(&request.id, None)?,
            JsonRpcMessage::Notification(notice) => {
                if let ClientNotification::CancelledNotification(cancelled) = &notice.notification
                    && let Some(id) = &cancelled.params.request_id
                    && let Some(Some(call)) = self.open.remove(id)
                {
                    call.abort();
                }
                true
            }
            // This server asks nothing, and an answer before the handshake would end rmcp.
            _ => false,
        };
        if is_for_rmcp {
            self.to_rmcp.send_item(message).map_err(|_| rmcp_ended())?;
        }
        Ok(())
    }

    /// Notes a request as open, or refuses it.
    fn admit(&mut self, id: &RequestId, call: Option<AbortHandle>) -> io::Result<bool> {
        let why = if self.open.len() >= self.service.max_calls + MOST_OTHER_REQUESTS {
            "too many requests are open; wait for their answers"
        } else if self.open.contains_key(id) {
            "a request with this id is still open; give each its own"
        } else {
            self.open.insert(id.clone(), call);
            return Ok(true);
        };
        let error = ErrorData::invalid_request(why, None);
        self.outbox.push(&ServerJsonRpcMessage::error(error, Some(id.clone())))?;
        Ok(false)
    }

    /// Moves what is ready to the outbox.
    fn gather(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        while let Poll::Ready(Some(answer)) = self.calls.poll_next_unpin(cx) {
            if let Ok(answer) = answer {
                self.send(&answer)?;
            }
        }
        while self.outbox.backlog() < BACKLOG_FOR_RMCP
            && let Poll::Ready(message) = self.from_rmcp.poll_recv(cx)
        {
            self.send(&message.ok_or_else(rmcp_ended)?)?;
        }
        Ok(())
    }

    fn send(&mut self, message: &ServerJsonRpcMessage) -> io::Result<()> {
        let id = match message {
            JsonRpcMessage::Response(response) => {
                self.has_shaken_hands |=
                    matches!(response.result, ServerResult::InitializeResult(_));
                Some(&response.id)
            }
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        let is_awaited = id.is_none_or(|id| self.open.remove(id).is_some());
        if is_awaited { self.outbox.push(message) } else { Ok(()) }
    }
}

fn rmcp_ended() -> io::Error {
    io::Error::other("the MCP session ended unexpectedly")
}
