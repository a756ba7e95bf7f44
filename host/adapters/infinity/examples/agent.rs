//! An Infinity agent whose tools are the plugins in a folder. Its model is a stand-in that needs no
//! account: it makes the call that you name, and repeats what comes back, events included.

use std::error::Error;
use std::sync::Arc;

use infinity_agent_core::stores::{InMemoryConversationStore, InMemoryStateStore};
use infinity_agent_core::system::{AgentEvent, AgentSystemBuilder, StaticModel};
use infinity_provider_protocol::mock::{MockModelController, mock_model};
use infinity_provider_protocol::{
    Message, ModelEntry, SingleModelProvider, ToolResultContent, UserContent,
};
use serde_json::Value;
use toolbay_host::{Plugins, Toolbox};
use toolbay_infinity::Tools;

const USAGE: &str = "usage: agent PLUGINS_FOLDER TOOL JSON";

fn main() -> Result<(), Box<dyn Error>> {
    toolbay_host::enable_workers();
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [folder, tool, json] = <[String; 3]>::try_from(args).map_err(|_| USAGE)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, run(folder, tool, json.parse()?))
}

async fn run(folder: String, tool: String, args: Value) -> Result<(), Box<dyn Error>> {
    let (model, controller) = mock_model();
    let entry = ModelEntry {
        model_id: "parrot".into(),
        display_name: "Parrot".into(),
        context_window: 0,
        max_output_tokens: None,
        supports_image_input: true,
    };
    let provider = Arc::new(SingleModelProvider::new(entry.clone(), model));
    let model = StaticModel::from_entry(provider, &entry);
    let (conversations, state) = (InMemoryConversationStore::new(), InMemoryStateStore::new());
    let builder = AgentSystemBuilder::new_local(conversations, state, model);

    let plugins = Plugins::watch(folder)?;
    let toolbox = Toolbox::new().source(plugins.clone());
    let system = builder.thread_config(Tools::new(toolbox)).start();

    let mut thread = system.thread_builder().launch().await;
    thread.send_user_text(format!("Please call {tool}.")).await?;
    let show = async {
        while let Some(event) = thread.recv().await {
            if let AgentEvent::ToolCall { name, args, display_as } = event {
                println!("[{name}] {}", display_as.unwrap_or_else(|| args.to_string()));
            }
        }
    };
    eprintln!("Ctrl-C ends the agent.");
    tokio::select! {
        () = show => {}
        () = parrot(controller, &tool, args) => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    system.shutdown().await;
    plugins.shutdown().await;
    Ok(())
}

/// Plays the model, for the first thread and for those that events spawn.
async fn parrot(mut model: MockModelController, tool: &str, args: Value) {
    model.next_request().await;
    model.send_tool_call("call-1", tool, args);
    loop {
        model.finish();
        let request = model.next_request().await;
        if let Some(Message::User { content }) = request.chat_history.last()
            && let [UserContent::ToolResult(result)] = &content[..]
            && let Some(ToolResultContent::Text(text)) = result.content.first()
        {
            println!("The model reads: {text}");
        }
        model.send_text("Noted.");
    }
}
