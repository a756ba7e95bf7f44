//! A plugin's tool, as the `Tool` that a run holds.
//!
//! Invariant: a run holds code, not permission, so `deny` and `enabled` are checked at each call.

use std::sync::Arc;

use humantime::format_duration;
use parking_lot::RwLock;
use tokio::time::{Instant, timeout_at};
use toolbay_plugin_api::__private::CallFuture;
use toolbay_plugin_api::{Args, Context, ErrorKind, Output, Tool, ToolError, ToolSpec};

use super::Generation;
use super::call::Errand;
use super::manifest::Declared;
use crate::run::{Origin, PatternRoom};
use crate::settings::Access;
use crate::{Offer, Schemas};

/// What the settings allow now. All the generations of a plugin share it.
pub(in crate::plugins) struct Permit(pub(in crate::plugins) RwLock<Access>);

struct Proxy {
    generation: Arc<Generation>,
    index: usize,
    permit: Arc<Permit>,
}

impl Generation {
    /// Its tools that pass the checks, each with its own name, and why each other was dropped.
    pub(in crate::plugins) fn offers(
        self: &Arc<Self>,
        permit: &Arc<Permit>,
    ) -> (Vec<(String, Offer)>, Vec<String>) {
        let settings = &self.launch.settings;
        let origin = Arc::new(Origin {
            name: self.launch.name.clone(),
            version: self.launch.copy.id.version.to_string(),
            verbatim_schemas: settings.schemas == Schemas::Verbatim,
            pattern_room: PatternRoom::shared_by(self.declared().0),
        });
        let (mut offers, mut dropped) = (Vec::new(), self.manifest.dropped.clone());
        for (index, tool) in self.manifest.tools.iter().enumerate() {
            let proxy = Proxy { generation: self.clone(), index, permit: permit.clone() };
            match Offer::check(Arc::new(proxy), Some(origin.clone())) {
                Ok(offer) => offers.push((tool.own_name.clone(), offer)),
                Err(invalid) => dropped.push(invalid.to_string()),
            }
        }
        (offers, dropped)
    }
}

impl Proxy {
    fn tool(&self) -> &Declared {
        &self.generation.manifest.tools[self.index]
    }

    fn is_permitted(&self) -> Result<(), ToolError> {
        let (access, plugin) = (self.permit.0.read(), &self.generation.launch.name);
        let why = if !access.enabled {
            format!("plugin {plugin} is disabled by the settings")
        } else if access.deny.contains(&self.tool().own_name) {
            format!("{} is in the `deny` list of plugin {plugin}", self.spec().name)
        } else {
            return Ok(());
        };
        Err(ToolError::new(ErrorKind::Denied, why))
    }

    async fn send(&self, args: Args, context: Context) -> Result<Output, ToolError> {
        let (tool, limit) = (self.tool(), self.generation.launch.settings.timeout);
        let deadline = (!tool.only_waits()).then(|| Instant::now() + limit);
        let is_permitted = &|| self.is_permitted();
        let errand = Errand { tool, args: &args, context: &context, deadline, is_permitted };
        let answer = self.generation.call(&errand);
        match deadline {
            Some(deadline) => timeout_at(deadline, answer).await.map_err(|_| self.timed_out())?,
            None => answer.await,
        }
    }

    fn timed_out(&self) -> ToolError {
        let (tool, launch) = (&self.spec().name, &self.generation.launch);
        let limit = format_duration(launch.settings.timeout);
        let fault =
            format!("{tool} timed out after {limit} in {launch}; ask for less, or raise `timeout`");
        launch.report(&fault);
        ToolError::new(ErrorKind::TimedOut, fault)
    }
}

impl Tool for Proxy {
    fn spec(&self) -> &ToolSpec {
        &self.tool().spec
    }

    fn validate(&self, _: &Args) -> Result<(), ToolError> {
        self.is_permitted()
    }

    // Written out, so that an inline call is spared the large future of the others.
    fn call<'a: 'b, 'b>(&'a self, args: Args, context: Context) -> CallFuture<'b> {
        match self.generation.call_inline(self.tool(), &args, &context) {
            Some(answer) => Box::pin(std::future::ready(answer)),
            None => Box::pin(self.send(args, context)),
        }
    }
}
