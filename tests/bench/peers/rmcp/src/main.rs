//! Usage: `rmcp-peer stock|tuned`

use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::transport::io::{stdio, stdio_pipes};
use rmcp::{ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use tokio::runtime::{Builder, Runtime};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Echo {
    text: String,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Bulk {
    bytes: usize,
}

/// It keeps its router, which by default is built anew for each call.
struct Peer(ToolRouter<Self>);

#[tool_router]
impl Peer {
    #[tool(description = "Answers with its text.")]
    fn echo(&self, Parameters(Echo { text }): Parameters<Echo>) -> String {
        text
    }

    #[tool(description = "Answers with this many bytes of prose.")]
    fn bulk(&self, Parameters(Bulk { bytes }): Parameters<Bulk>) -> String {
        const LINE: &str =
            "A line of ordinary text, such as a file or a log holds, of 80 bytes with its end\n";
        let mut text = LINE.repeat(bytes.div_ceil(LINE.len()));
        text.truncate(bytes);
        text
    }
}

#[tool_handler(router = self.0)]
impl ServerHandler for Peer {}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let is_tuned = std::env::args().any(|word| word == "tuned");
    let runtime = if is_tuned {
        Builder::new_current_thread().enable_all().build()?
    } else {
        Runtime::new()?
    };
    let peer = Peer(Peer::tool_router());
    runtime.block_on(async {
        let running =
            if is_tuned { peer.serve(stdio_pipes()).await? } else { peer.serve(stdio()).await? };
        running.waiting().await?;
        Ok(())
    })
}
