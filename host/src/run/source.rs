//! Something that is asked for tools, and the snapshot that it answers with.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use toolbay_plugin_api::Tool;

use super::Offer;

/// Something that is asked for tools, once per run.
#[async_trait::async_trait]
pub trait ToolSource: Send + Sync {
    /// The tools on offer now. Of two with one name, the earlier is kept.
    ///
    /// Return a clone of the same set while nothing changes: beginning a run then costs the same
    /// for 10 tools and for 10,000.
    async fn tools(&self) -> ToolSet;
}

#[async_trait::async_trait]
impl<T: ToolSource + ?Sized> ToolSource for Arc<T> {
    async fn tools(&self) -> ToolSet {
        T::tools(self).await
    }
}

/// A list of tools that never changes. Clones share it. Make one with `collect`.
#[derive(Clone, Debug, Default)]
pub struct ToolSet {
    /// Equal ids mean equal tools, so a merge can be remembered without holding any.
    pub(super) id: u64,
    pub(super) offers: Arc<[Offer]>,
}

impl ToolSet {
    /// The tools, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Offer> {
        self.offers.iter()
    }
}

#[async_trait::async_trait]
impl ToolSource for ToolSet {
    async fn tools(&self) -> ToolSet {
        self.clone()
    }
}

impl FromIterator<Offer> for ToolSet {
    fn from_iter<I: IntoIterator<Item = Offer>>(offers: I) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), offers: offers.into_iter().collect() }
    }
}

/// A tool with a bad name or schema is dropped, with a warning.
impl FromIterator<Arc<dyn Tool>> for ToolSet {
    fn from_iter<I: IntoIterator<Item = Arc<dyn Tool>>>(tools: I) -> Self {
        let check = |tool| Offer::linked(tool).inspect_err(|why| tracing::warn!("{why}")).ok();
        tools.into_iter().filter_map(check).collect()
    }
}
