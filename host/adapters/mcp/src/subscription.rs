//! Keeps a subscription's call open, and makes one result of its events.
//!
//! Invariant: a result that lacks an event says why.

use tokio_util::sync::CancellationToken;
use toolbay_host::Subscription;
use toolbay_plugin_api::{Content, Output};

use crate::convert::take_content;
use crate::progress::Reporter;

/// The acknowledgement, then each event, in at most about `room` bytes.
pub(crate) async fn collect(
    mut acknowledgement: Output,
    mut events: Subscription,
    reporter: Option<Reporter>,
    room: usize,
    closing: &CancellationToken,
) -> Output {
    let mut all = Output::default();
    let gather = async {
        report(reporter.as_ref(), &acknowledgement).await;
        all.content = take_content(&mut acknowledgement);
        let mut used = size(&all.content);
        while let Some(mut event) = events.next().await {
            if !event.is_final {
                report(reporter.as_ref(), &event.output).await;
            }
            let blocks = take_content(&mut event.output);
            used += size(&blocks);
            if used > room {
                return Err(format!(
                    "its events passed the `max_message` of {room} bytes, and later ones are missing; subscribe again for more"
                ));
            }
            all.content.extend(blocks);
            all.is_error = event.is_final && event.output.is_error;
        }
        Ok(())
    };
    let ended = tokio::select! {
        biased;
        ended = gather => ended,
        () = closing.cancelled() => Err("the server is shutting down".to_owned()),
    };
    if let Err(why) = ended {
        all.content.push(Content::text(format!("The subscription ended: {why}")));
        all.is_error = true;
    }
    all.details = acknowledgement.details;
    all
}

async fn report(reporter: Option<&Reporter>, output: &Output) {
    if let Some(reporter) = reporter {
        reporter.event(output).await;
    }
}

fn size(blocks: &[Content]) -> usize {
    serde_json::to_vec(blocks).map_or(0, |json| json.len())
}
