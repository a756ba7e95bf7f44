//! Embeds toolbay: one tool of the program's own, and whatever plugins a folder holds.
//!
//! Each line of input is a run, as a prompt would be: `TOOL JSON` calls a tool, and an empty line
//! lists them. Drop a plugin into the folder, and the next line can use it.

use std::error::Error;

use toolbay_host::{Call, Plugins, Run, Toolbox};
use toolbay_plugin_api::{Value, tool, tools};

/// Counts the words in a text.
#[tool(inline)]
fn count_words(text: String) -> usize {
    text.split_whitespace().count()
}

fn main() -> Result<(), Box<dyn Error>> {
    // Each worker is this program started again, so this comes before anything else.
    toolbay_host::enable_workers();
    serve(std::env::args().nth(1).ok_or("usage: embed PLUGINS_FOLDER")?)
}

#[tokio::main(flavor = "current_thread")]
async fn serve(folder: String) -> Result<(), Box<dyn Error>> {
    let plugins = Plugins::watch(folder)?;
    let toolbox = toolbox(&plugins);
    // On another thread, so that plugins go on reloading while nobody types.
    while let Some(line) = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await? {
        println!("{}", answer(toolbox.begin().await, &line?).await);
    }
    plugins.shutdown().await;
    Ok(())
}

fn toolbox(plugins: &Plugins) -> Toolbox {
    Toolbox::new().tools(tools![count_words]).source(plugins.clone())
}

async fn answer(run: Run, line: &str) -> String {
    let line = line.trim();
    if line.is_empty() {
        return run.tools().map(|offer| offer.name()).collect::<Vec<_>>().join(" ");
    }
    let (tool, json) = line.split_once(' ').unwrap_or((line, "{}"));
    match json.parse::<Value>() {
        Ok(args) => run.call(Call::new(tool, args).gather_events()).await.text(),
        Err(cause) => format!("the arguments are not JSON: {cause}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // A test binary has no `main` of ours, so this takes the place of `enable_workers`.
    toolbay_host::enable_workers_in_tests!();

    #[tokio::test]
    async fn a_plugin_dropped_in_answers_from_a_worker_beside_the_programs_own_tool() {
        let (folder, cache) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let plugins = Plugins::builder().folder(folder.path()).cache_dir(cache.path());
        let plugins = plugins.data_dir(cache.path().join("data")).start().unwrap();
        let toolbox = toolbox(&plugins);
        let ask = async |line| answer(toolbox.begin().await, line).await;
        assert_eq!(ask("").await, "count_words");

        let file = folder.path().join(format!("calculator{}", std::env::consts::DLL_SUFFIX));
        std::fs::write(file, toolbay_tests::library("calculator")).unwrap();
        plugins.rescan().await;

        assert_eq!(ask("").await, "count_words calculator");
        assert_eq!(ask(r#"count_words {"text": "one two"}"#).await, "2");
        assert_eq!(ask(r#"calculator {"operation": "mul", "a": 6, "b": 7}"#).await, "42");
        assert!(ask("calculator {").await.starts_with("the arguments are not JSON"));
        assert_ne!(plugins.status()[0].generations[0].pid.unwrap(), std::process::id());
        plugins.shutdown().await;
    }
}
