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

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::{Index, select};

    use super::*;
    use crate::run::{PatternRoom, check_schemas};
    use crate::seeded;

    const SOUND: &str = r##"{"max_calls": 2, "exclusive": true, "requires": [], "tools": [
        {"name": "a", "description": "", "parameters": {"type": "object"}, "examples": [{}]},
        {"name": "b", "description": "", "metadata": {"tags": ["t"]}, "parameters": {"type": "object",
         "properties": {"p": {"$ref": "#"}, "q": {"pattern": "^a+$", "maxLength": 3}}}}]}"##;
    const PIECES: &[&str] =
        &["", "0", "-1", "1e999", "null", "[]", "{}", "\"", "\\u0000", "a", "#/", "(", ","];

    fn assert_sound_answer(json: &[u8]) {
        match Manifest::parse(json, "p_") {
            Ok(Manifest { tools, max_calls, .. }) => {
                assert!(max_calls.is_none_or(|calls| (1..=MOST_CALLS).contains(&calls)));
                let names: HashSet<_> = tools.iter().map(|tool| &tool.spec.name).collect();
                assert_eq!(names.len(), tools.len());
                for Declared { spec, .. } in &tools {
                    let _ = check_schemas(spec, &PatternRoom::shared_by([spec]));
                }
            }
            Err(reason) => assert!(reason.contains("; ") && reason.len() < 1000, "{reason}"),
        }
    }

    #[test]
    fn a_million_brackets_cost_one_tool() {
        let deep = format!("{}{}", "[".repeat(1 << 20), "]".repeat(1 << 20));

        let manifest = Manifest::parse(SOUND.replace("[{}]", &deep).as_bytes(), "").unwrap();

        assert_eq!((manifest.tools.len(), manifest.dropped.len()), (1, 1));
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn any_bytes_get_an_answer(bytes in vec(any::<u8>(), 0..200)) {
            assert_sound_answer(&bytes);
            assert_sound_answer(&[br#"{"tools": ["#, &bytes[..]].concat());
        }

        #[test]
        fn a_damaged_manifest_gets_an_answer(edits in vec((any::<Index>(), 0..4usize, select(PIECES)), 1..4)) {
            let mut json = SOUND.as_bytes().to_vec();
            for (place, length, piece) in edits {
                let start = place.index(json.len());
                json.splice(start..json.len().min(start + length), piece.bytes());
            }
            assert_sound_answer(&json);
        }
    }
}
