//! Builds the `cdylib` packages at or below a Cargo manifest.
//!
//! Invariant: cargo gets no flag or variable that would keep it from sharing its work with the
//! author's own `cargo build`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cargo_metadata::diagnostic::DiagnosticLevel;
use cargo_metadata::{DependencyKind, Message, Metadata, MetadataCommand, PackageId, Target};
use tokio::process::Command;

use super::command::{self, Transcript};
use super::{BuildError, Built, Profile, Sources, is_library, modified};

const REMEDY: &str = "install Rust, or put cargo on the PATH";

#[derive(Default)]
pub struct Package {
    plan: Option<Plan>,
    /// What the last good build read, such as the files of `include_str!`.
    inputs: BTreeSet<PathBuf>,
}

/// What the manifests say. It is kept until one changes, since asking takes cargo a while.
struct Plan {
    plugins: Vec<PackageId>,
    /// The folders of the plugins, and of the packages that they name by path.
    folders: BTreeSet<PathBuf>,
    manifests: Vec<(PathBuf, Option<SystemTime>)>,
    target_folder: PathBuf,
}

impl Package {
    pub async fn build(
        &mut self,
        folder: &Path,
        profile: Profile,
        progress: fn(&str),
    ) -> Result<Built, BuildError> {
        let plan = match &mut self.plan {
            Some(plan) if plan.is_current() => plan,
            stale => stale.insert(Plan::read(folder).await?),
        };
        let mut cargo = cargo(folder, "build");
        cargo.args(["--lib", "--message-format=json"]);
        cargo.args(plan.plugins.iter().flat_map(|id| ["--package", &id.repr]));
        cargo.args((profile == Profile::Release).then_some("--release"));

        let mut libraries = Vec::new();
        let [mut errors, mut warnings, mut remarks] = <[Transcript; 3]>::default();
        let on_stdout = |line: &str| match serde_json::from_str(line) {
            Ok(Message::CompilerArtifact(made))
                if made.target.is_cdylib() && plan.plugins.contains(&made.package_id) =>
            {
                let files = made.filenames.into_iter().map(PathBuf::from);
                libraries.extend(files.filter(|file| is_library(file)));
            }
            Ok(Message::CompilerMessage(said)) => {
                let is_warning = said.message.level == DiagnosticLevel::Warning;
                let transcript = if is_warning { &mut warnings } else { &mut errors };
                transcript.push(said.message.to_string().trim_end());
            }
            _ => {}
        };
        let on_stderr = |line: &str| match status_word(line) {
            Some("Finished") => {}
            Some(_) => progress(line),
            None => remarks.push(line),
        };
        let status = command::run(&mut cargo, REMEDY, on_stdout, on_stderr).await?;
        if !status.success() {
            // A new member of the workspace changes no manifest that is known.
            plan.manifests.iter_mut().for_each(|(_, modified)| *modified = None);
            return Err(command::failure(&cargo, status, errors.0 + remarks.0.as_str()));
        }
        let inputs = libraries.iter().flat_map(|library| inputs_of(library));
        self.inputs = inputs.filter(|file| !file.starts_with(&plan.target_folder)).collect();
        Ok(Built { libraries, warnings: warnings.0 + remarks.0.as_str() })
    }

    pub fn sources(&self, folder: &Path) -> Sources {
        let mut sources = Sources {
            folders: [folder.to_owned()].into(),
            depth: usize::MAX,
            endings: &[".rs", "Cargo.toml"],
            files: self.inputs.clone(),
        };
        if let Some(plan) = &self.plan {
            sources.folders.extend(plan.folders.iter().cloned());
            sources.files.extend(plan.manifests.iter().map(|(file, _)| file.clone()));
        }
        sources
    }
}

impl Plan {
    async fn read(folder: &Path) -> Result<Self, BuildError> {
        let metadata = metadata(folder).await?;
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let (here, root) = (real(folder), metadata.workspace_root.as_std_path());
        let plugins: Vec<_> = (metadata.packages.iter())
            .filter(|package| package.targets.iter().any(Target::is_cdylib))
            .filter(|package| {
                real(root) == here || real(package.manifest_path.as_ref()).starts_with(&here)
            })
            .collect();
        if plugins.is_empty() {
            return Err(BuildError(format!(
                r#"no package in {} builds a shared library; add `crate-type = ["cdylib"]` under [lib] in the plugin's Cargo.toml"#,
                folder.display()
            )));
        }

        let mut folders = BTreeSet::new();
        let mut queue: Vec<_> = plugins.iter().filter_map(|it| it.manifest_path.parent()).collect();
        while let Some(next) = queue.pop() {
            let member =
                metadata.packages.iter().find(|it| it.manifest_path.parent() == Some(next));
            if let (true, Some(member)) = (folders.insert(PathBuf::from(next)), member) {
                let needed = member.dependencies.iter();
                let needed = needed.filter(|it| it.kind != DependencyKind::Development);
                queue.extend(needed.filter_map(|it| it.path.as_deref()));
            }
        }
        let manifests = folders.iter().map(PathBuf::as_path).chain([root]).map(|folder| {
            let manifest = folder.join("Cargo.toml");
            let modified = modified(&manifest);
            (manifest, modified)
        });
        Ok(Self {
            plugins: plugins.iter().map(|package| package.id.clone()).collect(),
            manifests: manifests.collect(),
            folders,
            target_folder: metadata.target_directory.clone().into(),
        })
    }

    fn is_current(&self) -> bool {
        self.manifests.iter().all(|(file, then)| then.is_some() && modified(file) == *then)
    }
}

async fn metadata(folder: &Path) -> Result<Metadata, BuildError> {
    let mut cargo = cargo(folder, "metadata");
    cargo.args(["--no-deps", "--format-version=1"]);
    let (mut json, mut errors) = (String::new(), Transcript::default());
    let on_stdout = |line: &str| line.clone_into(&mut json);
    let status = command::run(&mut cargo, REMEDY, on_stdout, |line| errors.push(line)).await?;
    if !status.success() {
        return Err(command::failure(&cargo, status, errors.0));
    }
    MetadataCommand::parse(json).map_err(|cause| BuildError(cause.to_string()))
}

fn cargo(folder: &Path, subcommand: &str) -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // From inside the folder, so that its toolchain file and its .cargo/config.toml apply.
    cargo.current_dir(folder).args([subcommand, "--color=never", "--manifest-path=Cargo.toml"]);
    // `cargo run` sets these for toolbay, and a build script that watches one would run again.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}

/// The verb of a line like "   Compiling serde", which cargo aligns to end in column 12.
fn status_word(line: &str) -> Option<&str> {
    let word = line.get(..13)?.strip_suffix(' ')?.trim_start();
    let is_verb = word.starts_with(char::is_uppercase) && word.chars().all(char::is_alphabetic);
    is_verb.then_some(word)
}

/// Reads the rule in make's syntax that cargo leaves beside a library.
fn inputs_of(library: &Path) -> Vec<PathBuf> {
    let rule = std::fs::read_to_string(library.with_extension("d")).unwrap_or_default();
    let (_, inputs) = rule.split_once(": ").unwrap_or_default();
    let inputs = inputs.replace("\\ ", "\0");
    let files = inputs.split_whitespace().map(|file| PathBuf::from(file.replace('\0', " ")));
    files.filter(|file| file.is_absolute()).collect()
}
