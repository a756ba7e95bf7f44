//! Real plugin libraries, as bytes.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fmt::Display;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

/// `tests/fixtures/v1/plugin.c`.
pub const FROZEN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/frozen.plugin"));
/// `examples/c/dice.c`.
pub const DICE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/dice.plugin"));
const PUPPET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/puppet.plugin"));

/// A Rust plugin of this workspace, which cargo has built beside the test.
pub fn library(name: &str) -> Vec<u8> {
    let test = std::env::current_exe().unwrap();
    let file = test.with_file_name(format!("../deps/{DLL_PREFIX}{name}{DLL_SUFFIX}"));
    std::fs::read(&file).unwrap_or_else(|cause| panic!("{}: {cause}", file.display()))
}

/// Compiles C with `toolbay.h` at hand. `flags` follow the source, so they may name libraries.
pub fn compile(source: &str, flags: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("toolbay.h"), include_str!("../fixtures/v1/toolbay.h"))
        .unwrap();
    std::fs::write(folder.path().join("in.c"), source).unwrap();
    let mut cc = Command::new("cc");
    cc.current_dir(folder.path()).args(["-fPIC", "in.c", "-o", "out"]).args(flags);
    assert!(cc.status().unwrap().success(), "{source}");
    std::fs::read(folder.path().join("out")).unwrap()
}

/// The lines that the puppets [`within`](Fixture::within) a folder have written.
pub fn journal(folder: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(folder.join("journal")).unwrap_or_default();
    text.lines().map(Into::into).collect()
}

/// A plugin whose id and script are written into its bytes.
///
/// | key of the script | meaning |
/// |---|---|
/// | `tag` | what its tools answer, by default its version |
/// | `journal` | a file to which the puppet adds a line for all that it is asked |
/// | `lock` | a file that only one puppet can hold, from its start to its stop |
/// | `many` | a number of tools to declare, in place of the manifest |
/// | `gate` | a file for which `gated` waits |
/// | `constructor`, `start`, `stop` | a fault to commit there |
#[derive(Clone)]
pub struct Fixture {
    library: Vec<u8>,
    id: String,
    script: Vec<String>,
    manifest: Value,
}

impl Fixture {
    /// `tests/fixtures/puppet.c`, as `NAME@VERSION` with these tools. A tool's name says what it does.
    pub fn puppet(id: &str, tools: &[&str]) -> Self {
        let tool = |name| json!({ "name": name, "description": "Obeys.", "parameters": { "type": "object" } });
        Self::of(PUPPET.to_vec(), id).declare("tools", tools.iter().map(tool).collect())
    }

    /// The Rust plugin in `tests/fixtures/probe`, at this version.
    pub fn probe(version: &str) -> Self {
        Self::of(library("probe"), &format!("probe@{version}"))
    }

    /// Any library with the two placeholders.
    pub fn of(library: Vec<u8>, id: &str) -> Self {
        let fixture = Self { library, id: id.into(), script: Vec::new(), manifest: json!({}) };
        fixture.set("tag", id.rsplit('@').next().unwrap())
    }

    /// Sets a key of the script.
    #[must_use]
    pub fn set(mut self, key: &str, value: impl Display) -> Self {
        self.script.insert(0, format!("{key}={value}\n"));
        self
    }

    /// Makes `journal` and `gate` the files of those names in `folder`.
    #[must_use]
    pub fn within(self, folder: &Path) -> Self {
        self.set("journal", folder.join("journal").display())
            .set("gate", folder.join("gate").display())
    }

    /// Sets a key of the puppet's manifest.
    #[must_use]
    pub fn declare(mut self, key: &str, value: Value) -> Self {
        self.manifest[key] = value;
        self
    }
}

impl From<Fixture> for Vec<u8> {
    fn from(Fixture { mut library, id, script, manifest }: Fixture) -> Self {
        let script = format!("{}manifest={manifest}\n", script.concat());
        assert!(script.len() < 128 << 10, "the script is too long");
        for (placeholder, text) in
            [("fixture-id-goes-here@0.0.0", id), ("fixture-script-goes-here", script)]
        {
            let places: Vec<_> = memchr::memmem::find_iter(&library, placeholder).collect();
            assert!(!places.is_empty(), "the library lacks {placeholder}");
            for place in places {
                library[place..][..placeholder.len()].fill(0);
                library[place..][..text.len()].copy_from_slice(text.as_bytes());
            }
        }
        library
    }
}
