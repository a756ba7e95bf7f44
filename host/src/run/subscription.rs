//! The events that follow a subscription tool's success.
//!
//! Invariant: events arrive in order, none is lost silently, and exactly one is final.

use std::fmt;
use std::sync::Arc;

use bytesize::ByteSize;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::task::AbortOnDropHandle;
use toolbay_plugin_api::__private::{Caller, Note};
use toolbay_plugin_api::{Output, ToolError};

use super::Outcome;
use super::line::{EVENT_BACKLOG, Line};

type Answer = Result<Output, ToolError>;

/// A stream of events from a tool. Dropping it stops the tool's producer.
///
/// It keeps no plugin loaded: when its plugin is replaced or removed, its last event says so.
pub struct Subscription {
    line: Arc<Line>,
    notes: UnboundedReceiver<Note>,
    producer: Option<AbortOnDropHandle<Answer>>,
    answer: Option<Answer>,
    count: u64,
}

/// One event of a [`Subscription`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SubscriptionEvent {
    /// Made of the call's id and a count. No other event in this process has it.
    pub id: String,
    /// What happened. If a failure ended the subscription, it has `is_error`.
    pub output: Output,
    /// Whether this is the last event.
    pub is_final: bool,
}

enum Step {
    Note(Note),
    End(Answer),
}

/// Runs a subscription tool up to its acknowledgement.
pub(super) async fn open(
    work: impl Future<Output = Answer> + Send + 'static,
    line: Arc<Line>,
    notes: UnboundedReceiver<Note>,
    show: impl Fn(&Note),
) -> Outcome {
    // A task of its own, so that it lets go of its plugin even if nobody reads the events.
    let producer = AbortOnDropHandle::new(tokio::spawn(produce(work, line.clone())));
    let mut subscription =
        Subscription { line, notes, producer: Some(producer), answer: None, count: 0 };
    let answer = loop {
        match subscription.step().await {
            Some(Step::Note(Note::Subscribed(acknowledgement))) => break Ok(acknowledgement),
            Some(Step::Note(note)) => show(&note),
            Some(Step::End(answer)) => {
                // It returned without subscribing, so an empty last event follows at once.
                subscription.answer = Some(Ok(Output::default()));
                break answer;
            }
            None => break Err(ToolError::cancelled()),
        }
    };
    let outcome = Outcome::of(answer);
    Outcome { subscription: (!outcome.is_error()).then_some(subscription), ..outcome }
}

async fn produce(work: impl Future<Output = Answer>, line: Arc<Line>) -> Answer {
    let answer = tokio::select! {
        answer = work => answer,
        () = line.cancellation().cancelled() => Err(ToolError::cancelled()),
    };
    if !line.has_overflowed() {
        return answer;
    }
    Err(ToolError::failed(format_args!(
        "the subscription ended because its reader fell more than {} behind; read faster, or send fewer events",
        ByteSize::b(EVENT_BACKLOG as u64)
    )))
}

impl Subscription {
    /// Waits for the next event. After the final one, returns `None`. No event is lost if the
    /// future is dropped.
    pub async fn next(&mut self) -> Option<SubscriptionEvent> {
        let (output, is_final) = loop {
            match self.step().await? {
                Step::Note(Note::Event(output)) => break (output, false),
                Step::Note(_) => {}
                Step::End(answer) => break (Outcome::of(answer).output, true),
            }
        };
        self.count += 1;
        let id = format!("{}-{}-{}", self.line.call_id(), self.line.serial, self.count);
        Some(SubscriptionEvent { id, output, is_final })
    }

    async fn step(&mut self) -> Option<Step> {
        let mut note = None;
        if let Some(producer) = &mut self.producer {
            tokio::select! {
                biased;
                Some(received) = self.notes.recv() => note = Some(received),
                answer = producer => {
                    self.answer = Some(answer.unwrap_or_else(|_| Err(ToolError::cancelled())));
                    self.producer = None;
                    self.notes.close();
                }
            }
        }
        match note.or_else(|| self.notes.try_recv().ok()) {
            Some(note) => {
                self.line.took(&note);
                Some(Step::Note(note))
            }
            None => self.answer.take().map(Step::End),
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.line.cancellation().cancel();
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription")
            .field("call_id", &self.line.call_id())
            .finish_non_exhaustive()
    }
}
