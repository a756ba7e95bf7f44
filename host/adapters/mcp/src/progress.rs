//! Turns what a tool reports while it runs into progress notifications.
//!
//! Invariant: `progress` increases with each notification, whatever numbers the tool gives.

use rmcp::model::{ProgressNotificationParam, ProgressToken};
use rmcp::{Peer, RoleServer};
use tokio::sync::mpsc::{self, Receiver, Sender};
use toolbay_host::EventKind;
use toolbay_plugin_api::Output;

const BACKLOG: usize = 256;
const LONGEST_MESSAGE: usize = 16 << 10;

/// Takes the reports of one call, whose client asked for them.
#[derive(Clone)]
pub(crate) struct Reporter(Sender<Report>);

struct Report {
    message: String,
    done: Option<f64>,
    total: Option<f64>,
}

/// The future sends the reports, and ends once the reporter is gone and all are sent.
pub(crate) fn channel(
    peer: Peer<RoleServer>,
    token: ProgressToken,
) -> (Reporter, impl Future<Output = ()>) {
    let (sender, receiver) = mpsc::channel(BACKLOG);
    (Reporter(sender), relay(receiver, peer, token))
}

impl Reporter {
    /// Reports progress or an update, unless the client is behind.
    pub(crate) fn observe(&self, event: EventKind<'_>) {
        let Ok(place) = self.0.try_reserve() else { return };
        match event {
            EventKind::Progress(text) => place.send(Report::of_text(text)),
            EventKind::Update(output) => place.send(Report::of(output)),
            _ => {}
        }
    }

    /// Reports a subscription's event, and waits if the client is behind.
    pub(crate) async fn event(&self, output: &Output) {
        let _ = self.0.send(Report::of(output)).await;
    }
}

impl Report {
    fn of_text(text: &str) -> Self {
        let kept = &text[..text.floor_char_boundary(LONGEST_MESSAGE)];
        let mark = if kept.len() < text.len() { "…" } else { "" };
        Self { message: format!("{kept}{mark}"), done: None, total: None }
    }

    fn of(output: &Output) -> Self {
        let number = |key| output.details.as_ref()?.get(key)?.as_f64();
        Self {
            done: number("progress"),
            total: number("total"),
            ..Self::of_text(&output.to_text())
        }
    }
}

async fn relay(mut reports: Receiver<Report>, peer: Peer<RoleServer>, token: ProgressToken) {
    let mut gauge = Gauge::default();
    while let Some(Report { message, done, total }) = reports.recv().await {
        let mut notification = ProgressNotificationParam::new(token.clone(), 0.0);
        (notification.progress, notification.total) = gauge.advance(done, total);
        notification.message = Some(message).filter(|message| !message.is_empty());
        if peer.notify_progress(notification).await.is_err() {
            return;
        }
    }
}

#[derive(Default)]
struct Gauge {
    last: Option<f64>,
    total: Option<f64>,
    is_measured: bool,
}

impl Gauge {
    /// The tool's own number if it is higher than the last. Otherwise a count of the reports or,
    /// once the tool has given a number, a step too small to move a progress bar.
    fn advance(&mut self, done: Option<f64>, total: Option<f64>) -> (f64, Option<f64>) {
        self.is_measured |= done.is_some();
        self.total = total.or(self.total);
        let progress = match (self.last, done) {
            (None, _) => done.unwrap_or(0.0),
            (Some(last), Some(done)) if done > last => done,
            (Some(last), _) if self.is_measured => last + last.abs().max(1.0) * 1e-9,
            (Some(last), _) => last + 1.0,
        };
        self.last = Some(progress);
        (progress, self.total.map(|total| total.max(progress)))
    }
}

#[cfg(test)]
mod tests {
    use super::Gauge;

    #[test]
    fn progress_increases_whatever_the_tool_says_and_keeps_its_numbers_where_it_can() {
        let mut gauge = Gauge::default();
        let said = [None, None, Some(0.0), Some(50.0), None, Some(50.0), Some(7.0), Some(100.0)];
        let sent = said.map(|done| gauge.advance(done, done.and(Some(100.0))));
        assert!(sent.is_sorted_by(|earlier, later| earlier.0 < later.0), "{sent:?}");
        assert_eq!(
            [sent[1], sent[3], sent[7]],
            [(1.0, None), (50.0, Some(100.0)), (100.0, Some(100.0))]
        );
        assert_eq!((sent[6].0.round(), sent[4].1), (50.0, Some(100.0)));
    }
}
