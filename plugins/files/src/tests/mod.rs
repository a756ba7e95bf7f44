//! The tools, called as a model would, on real files.

mod changing;
mod finding;
mod reading;
#[cfg(unix)]
mod unix;

use std::fs;
use std::path::{MAIN_SEPARATOR, PathBuf};

use tempfile::TempDir;
use toolbay_plugin_api::testing::Harness;
use toolbay_plugin_api::{Output, ToolError, Value, json};

/// A plugin that may use one temporary folder. Paths go in and come out relative to it.
struct Site {
    plugin: Harness,
    root: TempDir,
}

impl Site {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        let config = json!({ "allowed_paths": [root.path()] });
        Self { plugin: Harness::start(crate::start, config).unwrap(), root }
    }

    fn with(path: &str, bytes: impl AsRef<[u8]>) -> Self {
        let site = Self::new();
        site.put(path, bytes);
        site
    }

    fn at(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    fn put(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.at(path).parent().unwrap()).unwrap();
        fs::write(self.at(path), bytes).unwrap();
    }

    /// Pads a file to 1 GiB with a hole, which takes no room where files can be sparse.
    fn inflate(&self, path: &str) {
        fs::File::options().write(true).open(self.at(path)).unwrap().set_len(1 << 30).unwrap();
    }

    fn get(&self, path: &str) -> String {
        fs::read_to_string(self.at(path)).unwrap()
    }

    fn call(&self, tool: &str, path: &str, mut args: Value) -> Result<Output, ToolError> {
        args["path"] = json!(self.at(path));
        self.plugin.call(tool, args)
    }

    #[track_caller]
    fn text(&self, tool: &str, path: &str, args: Value) -> String {
        self.relative(&self.call(tool, path, args).unwrap().to_text())
    }

    #[track_caller]
    fn error(&self, tool: &str, path: &str, args: Value) -> String {
        self.relative(&self.call(tool, path, args).unwrap_err().to_string())
    }

    fn relative(&self, text: &str) -> String {
        text.replace(&self.at("").display().to_string(), "").replace(MAIN_SEPARATOR, "/")
    }
}

/// Arguments that every tool accepts.
fn any_args() -> Value {
    json!({ "content": "new", "old_text": "secret", "new_text": "new", "pattern": "secret" })
}

const TOOLS: [&str; 5] = ["read_file", "write_file", "edit_file", "list_files", "search"];

#[test]
fn every_tool_refuses_a_path_outside_without_naming_the_root() {
    let (site, other) = (Site::new(), Site::with("file", "secret"));
    let mut args = any_args();
    args["path"] = json!(other.at("file"));

    for tool in TOOLS {
        let error = site.plugin.call(tool, args.clone()).unwrap_err().to_string();
        assert!(
            other.relative(&error).ends_with(" file: it is outside the allowed paths"),
            "{error}"
        );
    }
    assert_eq!(other.get("file"), "secret");
}

#[test]
fn without_allowed_paths_there_is_no_limit_and_paths_start_at_the_working_folder() {
    let site = Site { plugin: Harness::start(crate::start, json!({})).unwrap(), ..Site::new() };

    site.text("write_file", "a/b/file", json!({ "content": "far" }));
    let here = site.plugin.call("list_files", json!({ "pattern": "*.toml" })).unwrap();

    assert_eq!(site.get("a/b/file"), "far");
    assert_eq!(here.to_text(), "Cargo.toml");
}

#[test]
fn a_misspelt_key_or_a_missing_root_stops_the_plugin() {
    let refusal = |config| Harness::start(crate::start, config).err().unwrap().to_string();

    assert!(refusal(json!({ "allowed_path": ["."] })).contains("expected `allowed_paths`"));
    assert!(
        refusal(json!({ "allowed_paths": ["nowhere"] })).contains(r#""nowhere", which is not"#)
    );
}
