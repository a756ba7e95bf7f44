//! A terminal chat with any OpenAI-compatible server, whose tools are the plugins in a folder.
//! Drop a plugin into the folder, and the next prompt can use it. Ctrl-C stops an answer.

use std::error::Error;
use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use tokio::sync::{Mutex, mpsc};
use toolbay_host::{Confirm, Plugins, Question, Toolbox, display_text};
use toolbay_yoagent::Tools;
use yoagent::provider::ModelConfig;
use yoagent::{Agent, AgentEvent, AgentMessage, Content, Message, StreamDelta};

const USAGE: &str = "usage: chat URL MODEL PLUGINS_FOLDER
URL is such as http://localhost:11434/v1. The key, if it needs one, is read from OPENAI_API_KEY.";

fn main() -> ExitCode {
    toolbay_host::enable_workers();
    let args: Vec<_> = std::env::args().skip(1).collect();
    let done = match &args[..] {
        [url, model, folder] => chat(url, model, folder),
        _ => Err(USAGE.into()),
    };
    done.map_err(|why| eprintln!("{why}")).map_or(ExitCode::from(2), |()| ExitCode::SUCCESS)
}

#[tokio::main(flavor = "current_thread")]
async fn chat(url: &str, model: &str, folder: &str) -> Result<(), Box<dyn Error>> {
    let keyboard = Keyboard::open();
    let asker = keyboard.clone();
    let confirm = Confirm::new(move |Question { tool, args, .. }| {
        let prompt = format!("Run {} {}? [y/N] ", tool.name, display_text(&tool, &args));
        let asker = asker.clone();
        async move { asker.ask(&prompt).await.is_some_and(|answer| answer.trim() == "y") }
    });

    let plugins = Plugins::watch(folder)?;
    let toolbox = Toolbox::new().source(plugins.clone()).middleware(confirm);
    let mut agent = Agent::from_config(ModelConfig::local(url.trim_end_matches('/'), model))
        .with_api_key(std::env::var("OPENAI_API_KEY").unwrap_or_else(|_| "none".into()))
        .with_tool_source(Tools::new(toolbox));

    while let Some(prompt) = keyboard.ask("> ").await {
        if !prompt.trim().is_empty() {
            answer(&mut agent, prompt).await;
        }
    }
    plugins.shutdown().await;
    Ok(())
}

async fn answer(agent: &mut Agent, prompt: String) {
    let mut events = agent.prompt(prompt).await;
    loop {
        tokio::select! {
            event = events.recv() => match event {
                Some(event) => show(event),
                None => break,
            },
            _ = tokio::signal::ctrl_c() => agent.abort(),
        }
    }
    agent.finish().await;
    println!();
}

fn show(event: AgentEvent) {
    match event {
        AgentEvent::MessageUpdate { delta: StreamDelta::Text { delta }, .. } => say(&delta),
        AgentEvent::MessageEnd {
            message: AgentMessage::Llm(Message::Assistant { error_message: Some(why), .. }),
        } => eprintln!("error: {why}"),
        AgentEvent::ToolExecutionStart { tool_name, args, .. } => println!("[{tool_name}] {args}"),
        AgentEvent::ProgressMessage { tool_name, text, .. } => println!("[{tool_name}] {text}"),
        AgentEvent::ToolExecutionUpdate { tool_name, partial_result: result, .. }
        | AgentEvent::ToolExecutionEnd { tool_name, result, .. } => {
            for block in result.content {
                if let Content::Text { text } = block {
                    println!("[{tool_name}] {text}");
                }
            }
        }
        _ => {}
    }
}

fn say(text: &str) {
    print!("{text}");
    std::io::stdout().flush().ok();
}

/// Standard input, for prompts and confirmations alike.
#[derive(Clone)]
struct Keyboard(Arc<Mutex<mpsc::Receiver<String>>>);

impl Keyboard {
    fn open() -> Self {
        let (sender, lines) = mpsc::channel(1);
        std::thread::spawn(move || {
            let mut typed = std::io::stdin().lines().map_while(Result::ok);
            typed.try_for_each(|line| sender.blocking_send(line))
        });
        Self(Arc::new(Mutex::new(lines)))
    }

    /// The next line, or `None` at Ctrl-C or the end of the input.
    async fn ask(&self, prompt: &str) -> Option<String> {
        let mut lines = self.0.lock().await;
        say(prompt);
        tokio::select! {
            line = lines.recv() => line,
            _ = tokio::signal::ctrl_c() => None,
        }
    }
}
