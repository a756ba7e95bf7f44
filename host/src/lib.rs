//! Load, hot-reload and call AI-agent tool plugins from a folder.
//!
//! [`Plugins`] watches a folder and is a [`ToolSource`]. A [`Toolbox`] holds sources, the program's
//! own tools and middleware, and begins a [`Run`] for each prompt. Every call goes through a run.
//!
//! ```no_run
//! use toolbay_host::api::json;
//! use toolbay_host::{Call, Plugins, Toolbox};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     toolbay_host::enable_workers();
//!     let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
//!     runtime.block_on(async {
//!         let run = Toolbox::new().source(Plugins::watch("plugins")?).begin().await;
//!         println!("{}", run.call(Call::new("greet", json!({ "name": "Ada" }))).await.text());
//!         Ok(())
//!     })
//! }
//! ```

mod in_process;
mod inspect;
mod library;
mod link;
mod os;
mod plugins;
mod run;
mod settings;
mod text;
mod worker;

pub use os::claim_stdio;
pub use plugins::{
    Changes, FileState, FileStatus, GenerationStatus, Plugins, PluginsBuilder, StartError,
};
pub use run::{
    Call, Confirm, Decision, Event, EventKind, Format, InvalidTool, Middleware, Offer, Outcome,
    Question, Registry, Request, Run, Strategy, Subscription, SubscriptionEvent, ToolSet,
    ToolSource, Toolbox, check_display_script, display_text,
};
pub use settings::{Isolation, PluginSettings, Sandbox, Schemas, Secret, Settings, SettingsError};
pub use toolbay_plugin_api as api;
pub use worker::enable_workers;

/// What the `toolbay` command needs. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::plugins::check::{Check, Depth, Report, Verdict, check};
}

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(5);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
