//! A sandboxed worker, and what it spawns, reach only what was granted.

use std::fs;
use std::net::{TcpListener, UdpSocket};

use serde_json::json;
use toolbay_host::{FileState, Sandbox, Settings};
use toolbay_tests::{Bay, Fixture, assert_has, library};

use crate::{ask, await_exit, greeter};

/// A bay with the folders `docs`, `out` and `private`, each with a file `note`.
async fn confined(sandbox: &str, name: &str, plugin: impl Into<Vec<u8>>) -> Bay {
    let bay = Bay::start(|root, builder| {
        for folder in ["docs", "out", "private"] {
            fs::create_dir(root.join(folder)).unwrap();
            fs::write(root.join(folder).join("note"), format!("in {folder}")).unwrap();
        }
        fs::write(root.join("toolbay.toml"), format!("sandbox = {{ {sandbox} }}")).unwrap();
        builder.settings_file(root.join("toolbay.toml"))
    });
    bay.put(name, plugin).await;
    bay
}

#[tokio::test]
async fn bash_reads_and_writes_only_within_its_roots() {
    let bay = confined("read = ['docs'], write = ['out']", "bash", library("bash")).await;
    let run = async |script: &str| {
        let command = format!("cd {} && {script}", bay.path("out").display());
        let output = bay.call("bash", json!({ "command": command })).await.output;
        (output.details.as_ref().unwrap()["exit_code"] == 0, output.to_text())
    };

    assert_has!(run("cat ../docs/note > copy && cat copy").await.1, "in docs");
    for script in [
        "cat ../private/note",
        "ln -s ../private/note link && cat link",
        "ls ..",
        "touch ../docs/new",
        "cat ../toolbay.toml",
        &format!("cat /proc/{}/environ", std::process::id()),
        &format!("kill -0 {}", std::process::id()),
    ] {
        let (has_worked, said) = run(script).await;
        assert!(!has_worked && !said.contains("in private"), "{script}: {said}");
    }
}

#[tokio::test]
async fn bash_connects_to_loopback_only_with_the_network_granted() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let command = format!("echo hi > /dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
    for network in [false, true] {
        let bay = confined(&format!("network = {network}"), "bash", library("bash")).await;

        let outcome = bay.call("bash", json!({ "command": command })).await;

        assert_eq!(outcome.output.details.unwrap()["exit_code"] == 0, network);
        assert_eq!(listener.accept().is_ok(), network);
    }
}

#[tokio::test]
async fn every_thread_is_confined_and_the_status_says_what_is_in_force() {
    let bay = confined("read = ['docs']", "probe", Fixture::probe("1.0.0")).await;
    let read = async |file| bay.call("read_text", json!({ "path": bay.path(file) })).await.text();
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    fs::write(bay.path("data/probe/own"), "its own").unwrap();

    assert_eq!([read("docs/note").await, read("data/probe/own").await], ["in docs", "its own"]);
    assert_has!(read("private/note").await, "Permission denied");
    for tool in ["send_datagram", "connect"] {
        let outcome = bay.call(tool, json!({ "port": socket.local_addr().unwrap().port() })).await;
        assert_has!(outcome.text(), "not permitted");
    }
    assert_eq!(bay.generation("probe").sandbox, Some(Sandbox::new().read(bay.path("docs"))));
    assert_has!(bay.status("probe").warnings.concat(), "wipe requires the network");
}

#[tokio::test]
async fn a_constructor_is_confined_too() {
    for (sandbox, lines) in [("", 0), ("write = ['out']", 2)] {
        let bay = confined(sandbox, "a", greeter("1.0.0")).await;

        bay.put("a", greeter("2.0.0").set("journal", bay.path("out/note").display())).await;

        assert_eq!(bay.ask("greet").await, "2.0.0");
        let journal = fs::read_to_string(bay.path("out/note")).unwrap();
        assert_eq!(
            journal
                .lines()
                .filter(|line| !line.contains("greet") && line.contains("2.0.0"))
                .count(),
            lines
        );
    }
}

#[tokio::test]
async fn endless_allocation_ends_at_the_memory_limit() {
    let bay =
        confined("memory = '64MiB'", "a", Fixture::puppet("a@1.0.0", &["hog", "greet"])).await;

    assert_has!(bay.ask("hog").await, "SIGABRT", "out of memory");
    assert_eq!(bay.ask("greet").await, "1.0.0");
}

#[tokio::test]
async fn a_sandbox_under_which_a_plugin_cannot_start_takes_its_tools_away() {
    let bay = Bay::new();
    bay.open_gate();
    bay.put("a", bay.puppet("a@1.0.0", &["greet"]).set("start", "fail_without_gate")).await;
    let (run, unconfined) = (bay.run().await, bay.pid("a"));

    bay.set(
        Settings::new()
            .sandbox(Sandbox::new())
            .plugin("a", toolbay_host::PluginSettings::new().config(json!({ "refuse": 1 }))),
    )
    .await;

    assert_eq!((bay.status("a").state, bay.tools().await), (FileState::Rejected, Vec::new()));
    assert_has!(ask(&run, "greet").await, "was stopped");
    await_exit(unconfined).await;
}

#[tokio::test]
async fn a_sandbox_that_could_lift_itself_is_refused_and_one_that_could_add_plugins_is_warned_of() {
    for (root, why) in [("cache", "the cache"), ("toolbay.toml", "the settings")] {
        let bay = confined(&format!("write = ['{root}']"), "a", greeter("1.0.0")).await;
        assert_has!(bay.status("a").reason.unwrap(), why);
    }
    let bay = confined("write = ['plugins']", "a", greeter("1.0.0")).await;
    assert_has!(bay.status("a").warnings.concat(), "the plugins folder");
    assert_eq!(bay.ask("greet").await, "1.0.0");
}
