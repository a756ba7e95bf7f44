//! Puts the SDK's sources into the binary, for `toolbay new` to copy into a project.
//!
//! In a package from a registry there are none beside it, and projects take the SDK from there too.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use toml::{Table, Value};
use walkdir::WalkDir;

/// The SDK's packages, below its own folder.
const PACKAGES: [&str; 3] = ["", "abi/", "macros/"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=build.rs");
    let root = PathBuf::from(std::env::var("CARGO_MANIFEST_DIR")?).join("../..");
    let (sdk, mut files) = (root.join("plugin-api"), String::new());
    if sdk.join("Cargo.toml").exists() {
        let workspace: Table = read(&root.join("Cargo.toml"))?.parse()?;
        for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
            writeln!(files, "({licence:?}, {:?}),", read(&root.join(licence))?)?;
        }
        for package in PACKAGES {
            let manifest = read(&sdk.join(package).join("Cargo.toml"))?.parse()?;
            let manifest = stand_alone(manifest, &workspace["workspace"]).to_string();
            writeln!(files, "(\"{package}Cargo.toml\", {manifest:?}),")?;
        }
        for folder in ["src", "abi/src", "abi/include", "macros/src"].map(|folder| sdk.join(folder))
        {
            println!("cargo:rerun-if-changed={}", folder.display());
            for entry in WalkDir::new(folder).sort_by_file_name() {
                let path = entry?.into_path();
                if path.extension().is_some_and(|ending| ending == "rs" || ending == "h") {
                    let name = path.strip_prefix(&sdk)?.to_string_lossy().replace('\\', "/");
                    writeln!(files, "({name:?}, {:?}),", read(&path)?)?;
                }
            }
        }
    }
    let out = PathBuf::from(std::env::var("OUT_DIR")?).join("sdk.rs");
    Ok(std::fs::write(out, format!("&[{files}]"))?)
}

fn read(file: &Path) -> std::io::Result<String> {
    println!("cargo:rerun-if-changed={}", file.display());
    std::fs::read_to_string(file)
}

/// Fills in what a manifest inherits from the workspace, and drops what only its tests need.
fn stand_alone(mut manifest: Table, workspace: &Value) -> Table {
    manifest.retain(|section, _| !matches!(section, "dev-dependencies" | "lints"));
    for section in ["package", "dependencies"] {
        let entries = manifest.get_mut(section).and_then(Value::as_table_mut).into_iter().flatten();
        for (key, value) in entries {
            let Some(own) = value.as_table_mut() else { continue };
            if own.remove("workspace").is_none() {
                continue;
            }
            match workspace[section][key].clone() {
                Value::Table(inherited) => inherit(own, inherited),
                version if section == "dependencies" => _ = own.insert("version".into(), version),
                inherited => *value = inherited,
            }
        }
    }
    manifest
}

fn inherit(dependency: &mut Table, inherited: Table) {
    for (key, value) in inherited {
        match (dependency.get_mut(&key), value) {
            (Some(Value::Array(features)), Value::Array(more)) => features.extend(more),
            (_, Value::String(path)) if key == "path" => {
                dependency.insert(key, path.trim_start_matches("plugin-api/").into());
            }
            (_, value) => _ = dependency.insert(key, value),
        }
    }
}
