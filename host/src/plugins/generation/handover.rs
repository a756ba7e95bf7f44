//! Starts a generation, after its exclusive predecessors have made way.
//!
//! Invariant: their new calls wait, their open ones end, and they stop before the new one starts.
//! If it starts, their calls go to it from then on. If not, they serve again.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::task::TaskTracker;
use toolbay_plugin_api::ToolError;

use super::call::Errand;
use super::calls::Answer;
use super::{Generation, Launch};

/// The latest generation that took over. All its predecessors share this, so that a run which is
/// kept for long holds two generations and not a chain of them.
#[derive(Default)]
pub(in crate::plugins) struct Seat(Mutex<Option<Arc<Generation>>>);

/// `rivals` are the exclusive generations that are still held, and `running` counts the instances
/// of those and of any that are just stopping.
pub(in crate::plugins) async fn take_over(
    launch: Arc<Launch>,
    rivals: Vec<Arc<Generation>>,
    running: Vec<TaskTracker>,
    seat: Arc<Seat>,
) -> Result<Arc<Generation>, String> {
    let mut pauses = Vec::new();
    let make_way = async {
        for rival in &rivals {
            rival.farewell.send_modify(|farewell| farewell.is_handing_over = true);
            pauses.push((rival.heir.write().await, rival.restart.lock().await));
            drop(rival.instance.lock().take());
        }
        for instances in running {
            instances.wait().await;
        }
    };
    launch.ending.run_until_cancelled(make_way).await;
    // A launch that has been ended meanwhile fails here.
    let started = Generation::start(launch).await;
    if let Ok(heir) = &started {
        *seat.0.lock() = Some(heir.clone());
    }
    let mut pauses = pauses.into_iter();
    for rival in &rivals {
        let mut pause = pauses.next();
        if let (Ok(_), Some((heir, _))) = (&started, &mut pause) {
            **heir = Some(seat.clone());
        }
        rival.farewell.send_modify(|farewell| {
            (farewell.is_handing_over, farewell.has_handed_over) = (false, started.is_ok());
        });
        drop(pause);
        if started.is_err() && rival.farewell.borrow().left.is_none() {
            // Now, not at its next call: whoever uses its port does not call first.
            let _ = rival.restart().await;
        }
    }
    started
}

impl Seat {
    /// Passes on a call that was checked against an earlier generation's manifest.
    pub(super) async fn forward(&self, errand: &Errand<'_>) -> Answer {
        let gone = || ToolError::not_found(&errand.tool.spec.name);
        let heir = self.0.lock().clone().ok_or_else(gone)?;
        let is_same = |tool: &&super::manifest::Declared| tool.own_name == errand.tool.own_name;
        let tool = heir.manifest.tools.iter().find(is_same).ok_or_else(gone)?;
        if tool.spec.subscription != errand.tool.spec.subscription {
            let (name, launch) = (&tool.spec.name, &heir.launch);
            return Err(ToolError::failed(format!(
                "{name} has changed in {launch}; begin a new run"
            )));
        }
        if tool.spec.parameters != errand.tool.spec.parameters {
            crate::run::check_against(&tool.spec, errand.args.value())?;
        }
        heir.call(&Errand { tool, ..*errand }).await
    }
}
