//! Works out what applies to one plugin: its own table, else the top of the file, else the default.
//!
//! Invariant: a second instance keeps its original's `sandbox` and `env` unless it sets its own.
//!
//! Only `launch` does I/O, to fetch the secrets.

use std::collections::BTreeSet;
use std::time::Duration;
use std::{fmt, iter};

use semver::VersionReq;
use serde_json::{Map, Value};

use super::plugin::Hidden;
use super::rules::{self, Verdict};
use super::secret::Place;
use super::{Isolation, PluginSettings, Sandbox, Schemas, Settings};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const DEFAULT_START_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_MAX_MESSAGE: usize = 8 << 20;
const DEFAULT_MAX_CALLS: usize = 64;
/// The longest chain of `from`s that is followed. A cycle is a chain that is longer.
const MAX_CHAIN: usize = 16;

/// All that is fixed for the life of a generation: a change to any of it needs a new one.
#[derive(Clone, PartialEq)]
pub(crate) struct LaunchSettings {
    pub(crate) isolation: Isolation,
    pub(crate) timeout: Duration,
    pub(crate) start_timeout: Duration,
    pub(crate) max_message: usize,
    pub(crate) max_calls: usize,
    pub(crate) schemas: Schemas,
    pub(crate) prefix: String,
    /// A JSON object, with the secrets joined.
    pub(crate) config: String,
    /// What to redact from all that the plugin says. None is empty.
    pub(crate) secret_values: Vec<String>,
    pub(crate) confinement: Confinement,
}

/// Whether a plugin and its tools are offered. A change needs no restart.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Access {
    pub(crate) enabled: bool,
    pub(crate) version: Option<VersionReq>,
    pub(crate) priority: i64,
    pub(crate) deny: BTreeSet<String>,
}

/// What a worker is kept from. A change ends the old generation at once.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Confinement {
    pub(crate) env: Option<Vec<String>>,
    pub(crate) sandbox: Option<Sandbox>,
}

impl Settings {
    /// The largest `max_message` of any plugin: a front door need not read a longer request.
    pub fn largest_message(&self) -> usize {
        let default = self.defaults.max_message.unwrap_or(DEFAULT_MAX_MESSAGE);
        let tables = self.plugins.values().filter_map(|plugin| plugin.common.max_message);
        tables.fold(default, usize::max).min(*rules::MESSAGE_BYTES.end())
    }

    /// Each table's name and, for a second instance, the name of the library that it runs.
    pub(crate) fn tables(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.plugins.keys().map(|name| (name.as_str(), self.lineage(name).skip(1).last()))
    }

    /// The variables that hold any plugin's secrets, which no worker may inherit.
    pub(crate) fn secret_variables(&self) -> Vec<String> {
        let secrets = self.plugins.values().flat_map(|plugin| plugin.secrets.values());
        let names = secrets.filter_map(|secret| match &secret.0 {
            Place::Variable(name) => Some(name.clone()),
            Place::File(_) => None,
        });
        names.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub(crate) fn access(&self, name: &str) -> Access {
        let absent = PluginSettings::new();
        let plugin = self.plugins.get(name).unwrap_or(&absent);
        Access {
            enabled: !plugin.disabled,
            version: plugin.version.clone(),
            priority: plugin.priority,
            deny: plugin.deny.clone(),
        }
    }

    pub(crate) fn confinement(&self, name: &str) -> Confinement {
        let layers = || {
            let tables = self.lineage(name).filter_map(|name| self.plugins.get(name));
            tables.map(|plugin| &plugin.common).chain([&self.defaults])
        };
        Confinement {
            env: layers().find_map(|layer| layer.env.clone()),
            sandbox: layers().find_map(|layer| layer.sandbox.clone()),
        }
    }

    /// What the plugin `name` is started with, or the reason for rejecting it.
    pub(crate) fn launch(&self, name: &str) -> Result<LaunchSettings, String> {
        let absent = PluginSettings::new();
        let plugin = self.plugins.get(name).unwrap_or(&absent);
        let (own, top) = (&plugin.common, &self.defaults);
        let (config, secret_values) = plugin.config_with_secrets()?;
        let launch = LaunchSettings {
            isolation: own.isolation.or(top.isolation).unwrap_or_default(),
            timeout: own.timeout.or(top.timeout).unwrap_or(DEFAULT_TIMEOUT),
            start_timeout: own.start_timeout.or(top.start_timeout).unwrap_or(DEFAULT_START_TIMEOUT),
            max_message: own.max_message.or(top.max_message).unwrap_or(DEFAULT_MAX_MESSAGE),
            max_calls: own.max_calls.or(top.max_calls).unwrap_or(DEFAULT_MAX_CALLS),
            schemas: own.schemas.or(top.schemas).unwrap_or_default(),
            prefix: plugin.prefix.clone(),
            config,
            secret_values,
            confinement: self.confinement(name),
        };
        // A file was held to the rules as it was read; a builder's values meet them here.
        setting("from", self.check_origin(name))?;
        setting("deny", plugin.deny.iter().try_for_each(|tool| rules::denied_tool(tool)))?;
        launch.check()?;
        Ok(launch)
    }

    /// `name`, then the plugin that it is an instance of, and so on.
    fn lineage<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        iter::successors(Some(name), |name| self.plugins.get(*name)?.from.as_deref())
            .take(MAX_CHAIN + 1)
    }

    /// Checks that following `from` leads to a library.
    pub(super) fn check_origin(&self, name: &str) -> Verdict {
        let mut chain = Vec::new();
        for link in self.lineage(name) {
            let is_repeated = chain.contains(&link);
            chain.push(link);
            if is_repeated || chain.len() > MAX_CHAIN {
                let chain = chain.join(" -> ");
                return Err(format!("reaches no library ({chain}); name the library's own plugin"));
            }
        }
        Ok(())
    }
}

impl PluginSettings {
    fn config_with_secrets(&self) -> Result<(String, Vec<String>), String> {
        let mut config = match &self.config {
            None => Map::new(),
            Some(Hidden(Value::Object(config))) => config.clone(),
            Some(_) => return Err("the setting `config` must be a JSON object".to_owned()),
        };
        let mut values = Vec::new();
        for (key, secret) in &self.secrets {
            let value = (self.check_secret_key(key).and_then(|()| secret.fetch()))
                .map_err(|cause| format!("the secret `{}` {cause}", key.escape_debug()))?;
            config.insert(key.clone(), value.clone().into());
            values.push(value);
        }
        Ok((Value::Object(config).to_string(), values))
    }

    pub(super) fn check_secret_key(&self, key: &str) -> Verdict {
        match self.config.as_ref().and_then(|config| config.0.get(key)) {
            Some(_) => Err("is a key of `config` too; remove it there".to_owned()),
            None => Ok(()),
        }
    }
}

impl LaunchSettings {
    fn check(&self) -> Verdict {
        let Confinement { env, sandbox } = &self.confinement;
        setting("timeout", rules::duration(self.timeout))?;
        setting("start_timeout", rules::duration(self.start_timeout))?;
        setting("max_message", rules::max_message(self.max_message))?;
        setting("max_calls", rules::max_calls(self.max_calls))?;
        setting("prefix", rules::prefix(&self.prefix))?;
        setting("env", env.iter().flatten().try_for_each(|name| rules::variable(name)))?;
        if let Some(sandbox) = sandbox {
            setting("sandbox.memory", sandbox.memory.map_or(Ok(()), rules::memory))?;
            // The sandbox travels to its worker as JSON.
            if let Some(path) =
                sandbox.read.iter().chain(&sandbox.write).find(|p| p.to_str().is_none())
            {
                return Err(format!(
                    "the sandbox names {path:?}, which is not UTF-8; name a link to it"
                ));
            }
        }
        if self.isolation == Isolation::InProcess && (sandbox.is_some() || env.is_some()) {
            let key = if sandbox.is_some() { "sandbox" } else { "env" };
            return Err(format!(
                "the setting `{key}` cannot be enforced in-process; \
                 set isolation = \"process\" for this plugin, or remove `{key}`"
            ));
        }
        Ok(())
    }
}

fn setting(key: &str, verdict: Verdict) -> Verdict {
    verdict.map_err(|rule| format!("the setting `{key}` {rule}"))
}

impl fmt::Debug for LaunchSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LaunchSettings")
            .field("isolation", &self.isolation)
            .field("timeout", &self.timeout)
            .field("start_timeout", &self.start_timeout)
            .field("max_message", &self.max_message)
            .field("max_calls", &self.max_calls)
            .field("schemas", &self.schemas)
            .field("prefix", &self.prefix)
            .field("confinement", &self.confinement)
            .finish_non_exhaustive()
    }
}
