//! Answers the requests that rmcp has checked, for one client or, over HTTP, one request.

use std::sync::{Arc, OnceLock};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, SubscriptionFilter, Tool,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio_util::task::AbortOnDropHandle;

use crate::progress;
use crate::service::Service;

pub(crate) struct Handler {
    service: Arc<Service>,
    /// Tells a client that began with `initialize` of each change, until its session ends.
    herald: OnceLock<AbortOnDropHandle<()>>,
}

impl Handler {
    pub(crate) fn new(service: Arc<Service>) -> Self {
        Self { service, herald: OnceLock::new() }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().enable_tool_list_changed();
        let mut info = ServerConfig::new(capabilities.build());
        info.server_info = Implementation::new("toolbay", env!("CARGO_PKG_VERSION"));
        info
    }

    /// One page, because some clients ignore `nextCursor`.
    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.service.catalog.current().await.to_vec()))
    }

    /// rmcp checks `Mcp-Param-*` headers against this.
    fn get_tool(&self, name: &str) -> Option<Tool> {
        self.service.catalog.last_seen(name)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (tool, args) =
            (request.name.into_owned(), request.arguments.unwrap_or_default().into());
        let call = async {
            let Some(token) = context.meta.get_progress_token() else {
                return self.service.call(tool, args, None).await;
            };
            let (reporter, relay) = progress::channel(context.peer.clone(), token);
            tokio::join!(self.service.call(tool, args, Some(reporter)), relay).0
        };
        match context.ct.run_until_cancelled(call).await {
            Some(result) => result.map(Into::into),
            // Nobody is there to read it, and rmcp would log an error.
            None => Ok(rmcp::model::CallToolResult::error(Vec::new()).into()),
        }
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changes = self.service.catalog.changes();
        let herald = async move {
            while changes.changed().await.is_ok() {
                // A client that missed this one may be back for the next.
                let _ = context.peer.notify_tool_list_changed().await;
            }
        };
        self.herald.get_or_init(|| AbortOnDropHandle::new(tokio::spawn(herald)));
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.service.catalog.changes();
        let herald = async {
            while changes.changed().await.is_ok() {
                // The sink refuses it if the client did not ask for this kind.
                let _ = context.sink().notify_tool_list_changed().await;
            }
        };
        tokio::select! {
            () = herald => {}
            () = context.cancelled() => {}
            () = self.service.ending.closing.cancelled() => {}
        }
        Ok(())
    }
}
