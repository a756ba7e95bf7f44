//! Reads `MANIFEST` of `toolbay.h`.
//!
//! Invariant: one bad tool never hides the others.

use std::collections::HashSet;
use std::sync::atomic::AtomicBool;

use serde::Deserialize;
use serde_json::value::RawValue;
use toolbay_plugin_api::ToolSpec;

use crate::text::{cut, one_line};

const MOST_TOOLS: usize = 1000;
/// As the settings' own limit, so that a plugin cannot ask for more than can be counted.
const MOST_CALLS: usize = 65_536;

pub(super) struct Manifest {
    pub(super) tools: Vec<Declared>,
    /// Why each of the other tools was dropped.
    pub(super) dropped: Vec<String>,
    pub(super) max_calls: Option<usize>,
    pub(super) exclusive: bool,
    pub(super) can_unload: bool,
}

pub(super) struct Declared {
    /// With the prefix on its name.
    pub(super) spec: ToolSpec,
    /// The name that the plugin knows.
    pub(super) own_name: String,
    /// Whether its last call was answered sooner than a sleeping thread could have been woken.
    pub(super) is_quick: AtomicBool,
}

#[derive(Deserialize)]
struct Sent<'a> {
    #[serde(borrow)]
    tools: Vec<&'a RawValue>,
    #[serde(default)]
    requires: Vec<String>,
    max_calls: Option<usize>,
    #[serde(default)]
    exclusive: bool,
    #[serde(default)]
    can_unload: bool,
}

impl Manifest {
    /// An error reads after the plugin's file name.
    pub(super) fn parse(json: &[u8], prefix: &str) -> Result<Self, String> {
        let Sent { tools: sent, requires, max_calls, exclusive, can_unload } = object(json)
            .map_err(|cause| {
                format!("sent a malformed manifest: {cause}; see MANIFEST in toolbay.h")
            })?;
        if let Some(feature) = requires.first() {
            let feature = one_line(feature, 80);
            return Err(format!("requires \"{feature}\", which this host lacks; upgrade toolbay"));
        }
        if sent.len() > MOST_TOOLS {
            let count = sent.len();
            return Err(format!(
                "has {count} tools, and the limit is {MOST_TOOLS}; split the plugin"
            ));
        }
        if max_calls == Some(0) {
            return Err("has \"max_calls\": 0 in its manifest; make it 1 or more".into());
        }

        let (mut tools, mut dropped, mut names) = (Vec::new(), Vec::new(), HashSet::new());
        for (index, tool) in sent.into_iter().enumerate() {
            let label = || label(index, tool);
            match object::<ToolSpec>(tool.get().as_bytes()) {
                Err(cause) => dropped.push(format!("{} is dropped: {cause}", label())),
                Ok(spec) if !names.insert(spec.name.clone()) => {
                    dropped.push(format!("{} is declared twice, and the first is kept", label()));
                }
                Ok(mut spec) => {
                    let own_name = spec.name.clone();
                    spec.name.insert_str(0, prefix);
                    tools.push(Declared { spec, own_name, is_quick: AtomicBool::new(false) });
                }
            }
        }
        let max_calls = max_calls.map(|calls| calls.min(MOST_CALLS));
        Ok(Self { tools, dropped, max_calls, exclusive, can_unload })
    }
}

impl Declared {
    /// Such a tool has no timeout, and takes none of the slots that the settings give.
    pub(super) fn only_waits(&self) -> bool {
        self.spec.passive || self.spec.subscription
    }
}

fn object<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, String> {
    // serde would read an array as the fields in their order.
    if !json.trim_ascii_start().starts_with(b"{") {
        return Err("it is not a JSON object".into());
    }
    serde_json::from_slice(json).map_err(|cause| cut(&cause.to_string(), 300).into_owned())
}

fn label(index: usize, tool: &RawValue) -> String {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    match object(tool.get().as_bytes()) {
        Ok(Named { name }) => format!("tool {:?}", cut(&name, 80)),
        Err(_) => format!("tool number {}", index + 1),
    }
}
