//! The path of one call: middleware, the schema, the tool's own check, then the tool.
//!
//! Invariant: whatever panics on this path costs that call alone, and the observer hears one end.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;
use toolbay_plugin_api::__private::{Caller, Note, panic_text};
use toolbay_plugin_api::{Args, Context, ErrorKind, Output, Tool, ToolError};
use tracing::Level;

use super::event::Observer;
use super::line::Line;
use super::{Call, Event, EventKind, Middleware, Offer, Outcome, Request, Scene};
use super::{gather, middleware, schema, subscription};

/// The target of the one line that each call logs. It never holds arguments or results.
const CALL_LOG: &str = "toolbay::calls";

#[derive(Clone)]
pub(super) struct Policy {
    pub(super) middleware: Vec<Arc<dyn Middleware>>,
    pub(super) timeout: Duration,
}

impl Default for Policy {
    fn default() -> Self {
        Self { middleware: Vec::new(), timeout: Duration::from_secs(5 * 60) }
    }
}

pub(super) async fn execute(
    offer: Option<Offer>,
    policy: Arc<Policy>,
    scene: Option<Arc<Scene>>,
    call: Call,
) -> Outcome {
    let gathers = call.gathers;
    let (mut open, args, notes) = OpenCall::new(call, offer.as_ref());
    let admitted = match &offer {
        Some(offer) => admit(offer, &policy, scene.as_deref(), &open.line, args)
            .await
            .map(|args| (offer, args)),
        None => Err(ToolError::not_found(open.line.tool_name())),
    };
    let (offer, args) = match admitted {
        Ok(admitted) => admitted,
        Err(refusal) => return open.end(Outcome::of(Err(refusal))),
    };
    open.emit(EventKind::Start(args.value()));

    let work = invoke(offer.clone(), args, Context::from_caller(open.line.clone()), policy.timeout);
    let outcome = match notes {
        None => Outcome::of(work.await),
        Some(notes) if offer.spec().subscription => {
            let line = open.line.clone();
            let opened = subscription::open(work, line, notes, |note| open.show(note)).await;
            let show = |output: &Output| open.emit(EventKind::Update(output));
            if gathers { gather::gather(opened, show).await } else { opened }
        }
        Some(notes) => Outcome::of(open.relay(work, notes).await),
    };
    open.end(outcome)
}

/// Ends a call that never ran.
pub(super) fn refuse(call: Call, why: ToolError) -> Outcome {
    OpenCall::new(call, None).0.end(Outcome::of(Err(why)))
}

async fn admit(
    offer: &Offer,
    policy: &Policy,
    scene: Option<&Scene>,
    line: &Line,
    mut args: Value,
) -> Result<Args, ToolError> {
    if !policy.middleware.is_empty() {
        schema::check_shape(&args)?;
        let mut request = Request::new(offer.spec(), &Value::Null);
        request.call_id = line.call_id();
        request.plugin = offer.plugin();
        if let Some(scene) = scene {
            request.conversation = &scene.conversation;
            request.user_request = scene.user_request.as_deref();
        }
        args = middleware::pass(&policy.middleware, request, args).await?;
    }
    let check = AssertUnwindSafe(|| {
        offer.check_args(&args)?;
        let args = Args::from(args);
        offer.tool().validate(&args)?;
        Ok(args)
    });
    catch_unwind(check).unwrap_or_else(|panic| Err(panicked(offer, panic)))
}

async fn invoke(
    offer: Offer,
    args: Args,
    context: Context,
    limit: Duration,
) -> Result<Output, ToolError> {
    let (tool, spec) = (offer.tool(), offer.spec());
    let work = AssertUnwindSafe(async {
        if tool.is_blocking() && !spec.inline {
            on_blocking_thread(tool.clone(), args, context).await
        } else {
            tool.call(args, context).await
        }
    });
    let work = work.catch_unwind();
    // A plugin keeps its own time, because it must also deal with the code that overran.
    let result = if offer.plugin().is_some() || spec.inline || spec.passive || spec.subscription {
        work.await
    } else {
        tokio::time::timeout(limit, work).await.map_err(|_| {
            let (name, limit) = (&spec.name, humantime::format_duration(limit));
            ToolError::new(ErrorKind::TimedOut, format_args!("{name} timed out after {limit}"))
        })?
    };
    result.unwrap_or_else(|panic| Err(panicked(&offer, panic)))
}

async fn on_blocking_thread(
    tool: Arc<dyn Tool>,
    args: Args,
    context: Context,
) -> Result<Output, ToolError> {
    let mut work = Box::pin(async move { tool.call(args, context).await });
    match tokio::task::spawn_blocking(move || (work.as_mut().now_or_never(), work)).await {
        Ok((Some(result), _)) => result,
        Ok((None, rest)) => rest.await,
        Err(failure) => match failure.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            Err(_) => Err(ToolError::cancelled()),
        },
    }
}

fn panicked(offer: &Offer, panic: Box<dyn std::any::Any + Send>) -> ToolError {
    ToolError::failed(format_args!("{} panicked: {}", offer.name(), panic_text(panic)))
}

/// A call between its request and its end. Dropped before then, it cancels the tool.
struct OpenCall<'a> {
    line: Arc<Line>,
    offer: Option<&'a Offer>,
    observer: Option<Observer>,
    began: Option<Instant>,
    has_ended: bool,
}

impl<'a> OpenCall<'a> {
    fn new(call: Call, offer: Option<&'a Offer>) -> (Self, Value, Option<UnboundedReceiver<Note>>) {
        let Call { tool, args, id, values, observer, .. } = call;
        let mut line = Line::new(tool, id, values, observer.is_some());
        let sends = observer.is_some() || offer.is_some_and(|offer| offer.spec().subscription);
        let notes = sends.then(|| line.open_queue());
        let began = tracing::enabled!(target: CALL_LOG, Level::DEBUG).then(Instant::now);
        (Self { line: Arc::new(line), offer, observer, began, has_ended: false }, args, notes)
    }

    async fn relay<T>(
        &self,
        work: impl Future<Output = T>,
        mut notes: UnboundedReceiver<Note>,
    ) -> T {
        let mut work = pin!(work);
        let show = |note: Note| {
            self.line.took(&note);
            self.show(&note);
        };
        let result = loop {
            tokio::select! {
                // The work first, so that a flood of updates cannot hold off its timeout.
                biased;
                result = &mut work => break result,
                Some(note) = notes.recv() => show(note),
            }
        };
        notes.close();
        while let Ok(note) = notes.try_recv() {
            show(note);
        }
        result
    }

    fn show(&self, note: &Note) {
        match note {
            Note::Progress(text) => self.emit(EventKind::Progress(text)),
            Note::Update(output) => self.emit(EventKind::Update(output)),
            Note::Subscribed(_) | Note::Event(_) => {}
        }
    }

    fn emit(&self, kind: EventKind<'_>) {
        let Some(observer) = &self.observer else { return };
        let event = Event { call_id: self.line.call_id(), tool: self.line.tool_name(), kind };
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| observer(&event))) {
            tracing::warn!(
                "the observer of a call of {} panicked: {}",
                event.tool,
                panic_text(panic)
            );
        }
    }

    fn end(&mut self, outcome: Outcome) -> Outcome {
        self.has_ended = true;
        if outcome.is_error() {
            // Stops a tool that is still running, as after a timeout.
            self.line.cancellation().cancel();
        }
        self.emit(EventKind::End(&outcome));
        if let Some(began) = self.began {
            let kind = serde_json::json!(outcome.error_kind());
            tracing::debug!(
                target: CALL_LOG,
                tool = &*crate::text::one_line(self.line.tool_name(), 80),
                plugin = self.offer.and_then(Offer::plugin),
                version = self.offer.and_then(Offer::plugin_version),
                duration_ms = began.elapsed().as_micros() as f64 / 1000.0,
                outcome = kind.as_str().unwrap_or("ok"),
                "call"
            );
        }
        outcome
    }
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        if !self.has_ended {
            self.end(Outcome::of(Err(ToolError::cancelled())));
        }
    }
}
