//! An agent's work on one prompt: a fixed list of tools, and the one path on which they are called.
//!
//! Invariant: a run's tools never change, and keep working until it is dropped.
//!
//! No files and no processes here: `plugins` is just another [`ToolSource`].

mod batch;
mod call;
mod confirm;
mod definitions;
mod display;
mod event;
mod execute;
mod gather;
mod line;
mod merge;
mod middleware;
mod offer;
mod portable;
mod registry;
mod schema;
mod source;
mod subscription;
mod toolbox;

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

pub use batch::Strategy;
pub use call::{Call, Outcome};
pub use confirm::{Confirm, Question};
pub use definitions::Format;
pub use display::{check_display_script, display_text};
pub use event::{Event, EventKind};
pub use middleware::{Decision, Middleware, Request};
pub use offer::{InvalidTool, Offer};
pub(crate) use offer::{Origin, check_against, check_name, check_schemas};
pub use registry::Registry;
pub(crate) use schema::PatternRoom;
pub use source::{ToolSet, ToolSource};
pub use subscription::{Subscription, SubscriptionEvent};
pub use toolbox::Toolbox;

use execute::Policy;
use merge::Merged;

/// The tools for one prompt or one request, from [`Toolbox::begin`]. Clones share them.
///
/// A run keeps the code of its tools loaded, so drop it when the work is done.
#[derive(Clone)]
pub struct Run {
    tools: Arc<Merged>,
    policy: Arc<Policy>,
    scene: Option<Arc<Scene>>,
}

/// What middleware may know of the conversation.
#[derive(Clone, Default)]
struct Scene {
    conversation: Vec<Value>,
    user_request: Option<String>,
}

impl Run {
    /// The tools on offer: the program's own in their order, then the rest by name.
    pub fn tools(&self) -> impl ExactSizeIterator<Item = &Offer> {
        self.tools.iter()
    }

    /// The tool of this name.
    pub fn tool(&self, name: &str) -> Option<&Offer> {
        self.tools.get(name)
    }

    /// Two runs of one [`Toolbox`] with the same revision have the same tools. It keys a cache of
    /// what is derived from them, and unlike a kept run holds no code loaded.
    pub fn revision(&self) -> u64 {
        self.tools.revision()
    }

    /// Calls a tool. Every failure is an [`Outcome`] that a model can read.
    ///
    /// Dropping the future cancels the call. It holds its own tool alone, not the run.
    pub fn call(&self, call: Call) -> impl Future<Output = Outcome> + Send + use<> {
        let offer = self.tool(&call.tool).cloned();
        execute::execute(offer, self.policy.clone(), self.scene.clone(), call)
    }

    /// Gives middleware the conversation so far, in whatever form the program keeps it.
    pub fn with_conversation(mut self, messages: Vec<Value>) -> Self {
        self.scene().conversation = messages;
        self
    }

    /// Gives middleware what the user asked for.
    pub fn with_user_request(mut self, text: impl Into<String>) -> Self {
        self.scene().user_request = Some(text.into());
        self
    }

    fn scene(&mut self) -> &mut Scene {
        Arc::make_mut(self.scene.get_or_insert_default())
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.tools().map(Offer::name)).finish()
    }
}
