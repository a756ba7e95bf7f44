//! Load, hot-reload and call AI-agent tool plugins from a folder.

#[allow(dead_code)]
mod inspect;
mod run;
#[allow(dead_code)]
mod settings;
#[allow(dead_code)]
mod text;
#[allow(dead_code, unused_imports)]
mod worker;

pub use run::{
    Call, Confirm, Decision, Event, EventKind, Format, InvalidTool, Middleware, Offer, Outcome,
    Question, Registry, Request, Run, Strategy, Subscription, SubscriptionEvent, ToolSet,
    ToolSource, Toolbox, check_display_script, display_text,
};
pub use settings::{Isolation, PluginSettings, Sandbox, Schemas, Secret, Settings, SettingsError};
pub use toolbay_plugin_api as api;
