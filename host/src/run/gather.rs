//! Turns a subscription into one answer, for a caller that knows only calls.
//!
//! Invariant: the answer holds every event in order, or says where it was cut.

use bytesize::ByteSize;
use toolbay_plugin_api::{Content, Output};

use super::Outcome;
use super::line::output_weight;

const MOST_GATHERED: usize = 1 << 20;

pub(super) async fn gather(mut opened: Outcome, show: impl Fn(&Output)) -> Outcome {
    let Some(mut subscription) = opened.subscription.take() else { return opened };
    let (mut all, mut weight) = (Output::default(), 0);
    let mut next = Some((opened.output, false));
    while let Some((output, is_final)) = next {
        if !is_final {
            show(&output);
        }
        weight += output_weight(&output);
        append(&mut all, output);
        if weight > MOST_GATHERED && !is_final {
            let limit = ByteSize::b(MOST_GATHERED as u64);
            let cut = format!("[the subscription was ended after {limit} of events]");
            all.content.push(Content::text(cut));
            break;
        }
        next = subscription.next().await.map(|event| (event.output, event.is_final));
    }
    Outcome::of(Ok(all))
}

/// The last event decides whether the whole is a failure.
fn append(all: &mut Output, event: Output) {
    if event.content.is_empty() {
        all.content.extend(event.structured.map(|value| Content::text(value.to_string())));
    }
    all.content.extend(event.content);
    all.details = event.details.or(all.details.take());
    all.is_error = event.is_error;
}
