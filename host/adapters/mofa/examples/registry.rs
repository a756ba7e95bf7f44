//! Lists a folder's plugin tools through a MoFA registry or, given a tool and its input, calls it.

use std::error::Error;

use mofa_kernel::agent::AgentContext;
use mofa_kernel::agent::components::tool::ToolRegistry;
use toolbay_host::{Plugins, Toolbox};

fn main() -> Result<(), Box<dyn Error>> {
    toolbay_host::enable_workers();
    let mut args = std::env::args().skip(1);
    let folder = args.next().ok_or("usage: registry PLUGINS_FOLDER [TOOL [INPUT]]")?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let plugins = Plugins::watch(folder)?;
        let toolbox = Toolbox::new().source(plugins.clone());
        let mut registry = toolbay_mofa::Registry::new();
        toolbay_mofa::sync(&toolbox.begin().await, &mut registry)?;

        let done = match args.next() {
            Some(tool) => call(&registry, &tool, args.next().unwrap_or_default()).await,
            None => list(&registry),
        };
        plugins.shutdown().await;
        done
    })
}

fn list(registry: &impl ToolRegistry) -> Result<(), Box<dyn Error>> {
    println!("{}", serde_json::to_string_pretty(&registry.list())?);
    Ok(())
}

async fn call(registry: &impl ToolRegistry, tool: &str, raw: String) -> Result<(), Box<dyn Error>> {
    let context = AgentContext::new("example");
    let mut events = context.subscribe("*").await;
    tokio::spawn(async move {
        while let Some(event) = events.recv().await {
            eprintln!("{}: {}", event.event_type, event.data["text"]);
        }
    });
    let result = registry.execute(tool, raw.into(), &context).await?;
    if let Some(why) = result.error {
        return Err(why.into());
    }
    println!("{}", result.to_string_output());
    Ok(())
}
