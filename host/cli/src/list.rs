//! `toolbay list`: the tools on offer, for people, programs or a model provider.

use std::process::ExitCode;

use clap::ValueEnum;
use serde::Serialize;
use toolbay_host::api::ToolSpec;
use toolbay_host::{Format, Offer, Run, Toolbox};

use crate::results::Results;
use crate::session::{Session, until_signal};
use crate::{logging, text};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON, with each tool's schema and flags
    #[arg(long)]
    json: bool,

    /// Print the `tools` array of a request to this provider
    #[arg(long, value_name = "PROVIDER")]
    format: Option<Provider>,
}

#[derive(ValueEnum, Clone, Copy)]
enum Provider {
    Openai,
    Anthropic,
}

pub async fn run(args: Args, session: Session) -> anyhow::Result<ExitCode> {
    let Session { options, stdout, mut signals, .. } = session;
    let (plugins, results) = (options.load()?, Results::new(stdout));
    let work = async {
        let run = Toolbox::new().source(plugins.clone()).begin().await;
        match args.format {
            Some(Provider::Openai) => results.print_json(&run.definitions(Format::OpenAi)).await?,
            Some(Provider::Anthropic) => {
                results.print_json(&run.definitions(Format::Anthropic)).await?;
            }
            None if args.json => {
                results.print_json(&run.tools().map(Entry::of).collect::<Vec<_>>()).await?;
            }
            None if run.tools().len() == 0 => logging::say(&format!(
                "No tools in {}. Put a plugin there, or see `toolbay status`.",
                options.folder_names()
            )),
            None => results.print(table(&run)).await?,
        }
        Ok(ExitCode::SUCCESS)
    };
    until_signal(&plugins, &mut signals, work).await
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    spec: ToolSpec,
    plugin: Option<&'a str>,
    version: Option<&'a str>,
}

impl<'a> Entry<'a> {
    fn of(offer: &'a Offer) -> Self {
        let mut spec = offer.spec().clone();
        spec.parameters = offer.parameters().clone();
        spec.output_schema = offer.output_schema().cloned();
        Self { spec, plugin: offer.plugin(), version: offer.plugin_version() }
    }
}

/// The names of tools and plugins are ASCII, so their lengths are their widths.
fn table(run: &Run) -> String {
    let row = |offer: &Offer| {
        let summary = text::summary(&offer.spec().description, 80);
        [offer.name().to_owned(), offer.plugin().unwrap_or_default().to_owned(), summary]
    };
    let heading = ["TOOL", "PLUGIN", "DESCRIPTION"].map(String::from);
    let rows: Vec<_> = std::iter::once(heading).chain(run.tools().map(row)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let (tools, plugins) = (width(0), width(1));
    let line = |[tool, plugin, summary]: &[String; 3]| {
        format!("{tool:tools$}  {plugin:plugins$}  {summary}").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
