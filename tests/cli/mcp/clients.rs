//! The official clients and test suites, against the real binary. See `tests/clients`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use toolbay_tests::{Fixture, library};

use super::web::serve;
use super::{ERAS, Era, names};
use crate::desk::{Desk, Finished, REPOSITORY, Running};

const BOTH_ERAS: &[&str] = &[
    "tools-list",
    "tools-call-simple-text",
    "tools-call-image",
    "tools-call-audio",
    "tools-call-embedded-resource",
    "tools-call-mixed-content",
    "tools-call-error",
    "tools-call-with-progress",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
    "json-schema-2020-12",
];
const OLD_ERA: &[&str] = &["server-initialize", "server-session-lifecycle", "ping"];
const NEW_ERA: &[&str] = &[
    "server-stateless",
    "caching",
    "http-header-validation",
    "http-custom-header-server-validation",
];

/// They need prompts, resources, or a tool that asks the client for something.
const EXPECTED_FAILURES: [&str; 5] = [
    "sep-2549-prompts-list-caching-hints",
    "sep-2549-resources-list-caching-hints",
    "sep-2549-resources-templates-list-caching-hints",
    "sep-2575-missing-capability-http-400",
    "sep-2575-server-rejects-undeclared-capability",
];
/// The suite would skip these for a server without subscriptions.
const MUST_PASS: [&str; 3] = [
    "sep-2575-server-sends-subscription-ack",
    "sep-2575-server-tags-subscription-id",
    "sep-2575-server-sends-tools-list-changed-on-subscription",
];

fn client_file(relative: &str) -> PathBuf {
    Path::new(REPOSITORY).join("tests/clients").join(relative)
}

/// Runs a client with a home folder of its own.
fn run(desk: &Desk, command: &mut Command) -> Finished {
    Running::start(command.env("HOME", desk.path(""))).finish()
}

#[test]
#[ignore = "needs Node and Python packages: run .ci/steps/mcp-clients"]
fn the_conformance_suite_passes_in_both_eras() {
    let desk = Desk::new();
    desk.put("probe", Fixture::probe("1.0.0"));
    desk.put(".spare", Fixture::puppet("spare@1.0.0", &["zz_spare"]));
    desk.write(
        "plugins/toolbay.toml",
        "schemas = 'verbatim'\nplugin.probe.config.tools = 'conformance'",
    );
    let (_server, web) = serve(&desk, "");
    let (mut passed, mut failed) = (Vec::new(), BTreeSet::new());

    for era in ERAS {
        for scenario in [BOTH_ERAS, if era == Era::Old { OLD_ERA } else { NEW_ERA }].concat() {
            let out = desk.path(format!("results/{era:?}-{scenario}"));
            let mut suite = desk.program(client_file("node_modules/.bin/conformance"), "");
            suite.args([
                "server",
                "--url",
                &format!("http://{}/mcp", web.address),
                "--scenario",
                scenario,
            ]);
            let ran = run(&desk, suite.args(["--spec-version", era.version(), "-o"]).arg(&out));

            let folder =
                out.read_dir().unwrap_or_else(|_| panic!("{ran:#?}")).next().unwrap().unwrap();
            let checks = std::fs::read(folder.path().join("checks.json")).unwrap();
            let checks: Vec<Value> = serde_json::from_slice(&checks).unwrap();
            assert!(
                checks.iter().any(|check| check["status"] == "SUCCESS"),
                "{scenario}: {ran:#?}"
            );
            for check in checks {
                let id = check["id"].as_str().unwrap().to_owned();
                match check["status"].as_str().unwrap() {
                    "SUCCESS" => passed.push(id),
                    "INFO" => {}
                    status => {
                        println!("{era:?} {scenario}: {id} {status} {}", check["errorMessage"]);
                        failed.extend((status != "SKIPPED").then_some(id));
                    }
                }
            }
        }
    }

    println!("{} checks passed", passed.len());
    assert_eq!(failed, EXPECTED_FAILURES.map(String::from).into());
    assert!(MUST_PASS.iter().all(|id| passed.contains(&(*id).into())), "{passed:#?}");
}

#[test]
#[ignore = "needs Node and Python packages: run .ci/steps/mcp-clients"]
fn each_official_sdk_hears_of_a_dropped_plugin_and_calls_it() {
    let clients = [
        ("python3", "python_sdk.py", &["legacy", "auto"][..]),
        ("node", "typescript_sdk.mjs", &["sdk", "legacy", "auto"]),
    ];
    for (program, script, modes) in clients {
        for (mode, over_http) in modes.iter().flat_map(|mode| [(mode, false), (mode, true)]) {
            let desk = Desk::with(["bash", "files", "watch"]);
            desk.put("probe", Fixture::probe("1.0.0"));
            desk.write("calculator.so", library("calculator"));
            let server = over_http.then(|| serve(&desk, ""));
            let url = server.as_ref().map(|(_, web)| format!("http://{}/mcp", web.address));

            let mut client = desk.program(program, "");
            client
                .arg(client_file(script))
                .args([mode, url.as_deref().unwrap_or(env!("CARGO_BIN_EXE_toolbay"))]);

            let era = if *mode == "auto" { Era::New } else { Era::Old };
            assert_eq!(
                run(&desk, &mut client).exits(0).stdout,
                format!("{} 42\n", era.version()),
                "{script} {mode}"
            );
        }
    }
}

#[test]
#[ignore = "needs Node and Python packages: run .ci/steps/mcp-clients"]
fn the_inspectors_strict_lint_passes_every_bundled_tool() {
    let desk = Desk::with(["bash", "calculator", "files", "watch"]);
    let (_server, web) = serve(&desk, "--meta-tools");
    let lint = || {
        let mut inspector = desk.program(client_file("node_modules/.bin/mcp-inspector"), "");
        let url = format!("http://{}/mcp", web.address);
        run(&desk, inspector.args(["--cli", &url, "--method", "tools/list", "--strict"]))
    };

    let clean = lint().exits(0);

    assert_eq!((names(&clean.json()).len(), &*clean.stderr), (12, ""));

    // The lint can fail: as declared, this schema has a bare `true`.
    let loose = serde_json::json!([{ "name": "a", "description": "", "parameters": { "type": "object", "properties": { "a": true } } }]);
    desk.put("a", Fixture::puppet("a@1.0.0", &[]).declare("tools", loose));
    web.call("toolbay_status", Value::Null).result();
    lint().exits(0);
    desk.write("plugins/toolbay.toml", "schemas = 'verbatim'");
    web.call("toolbay_status", Value::Null).result();
    assert!(!lint().status.success());
}
