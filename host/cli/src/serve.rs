//! `toolbay serve`: the folder's tools over MCP.

use std::process::ExitCode;

use crate::session::Session;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args, _: Session) -> anyhow::Result<ExitCode> {
    anyhow::bail!("this build has no MCP server")
}
