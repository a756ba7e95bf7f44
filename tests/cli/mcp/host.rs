//! What only shows in a host that has a process, and streams, of its own.

use serde_json::json;
use toolbay_tests::{Fixture, assert_has};

use super::{Client, Era};
use crate::desk::{Desk, Running};

#[test]
fn nothing_that_a_plugin_prints_or_reads_touches_the_protocol() {
    for isolation in ["process", "in-process"] {
        let desk = Desk::new();
        desk.write("plugins/toolbay.toml", format!("isolation = '{isolation}'"));
        desk.put("wild", Fixture::puppet("wild@1.0.0", &["print"]));
        let mut client = Client::start(&desk, "serve", Era::Old);

        assert_eq!(client.text("print", json!({})), "1.0.0");

        client.server.stderr.until(r"no\ninput");
        assert!(!client.server.finish().exits(0).stdout.contains("xxx"));
    }
}

#[test]
fn a_log_that_nobody_reads_stalls_no_call_and_no_exit() {
    let desk = Desk::new();
    desk.put("wild", Fixture::puppet("wild@1.0.0", &["print", "chatter", "abort"]));
    let (_unread, stderr) = std::io::pipe().unwrap();
    let mut client = Client::of(desk.command("serve").stderr(stderr), Era::Old);

    for tool in ["chatter", "print", "chatter"] {
        assert_eq!(client.text(tool, json!({})), "1.0.0");
        assert_eq!(client.call("abort", json!({}))["isError"], true);
    }

    client.server.finish().exits(0);
}

#[test]
fn requests_that_a_script_pipes_in_are_answered_before_the_exit() {
    let desk = Desk::with(["calculator"]);
    let call = json!({ "name": "calculator", "arguments": { "operation": "add", "a": 2, "b": 3 } });
    let requests = desk.write("requests", format!("{}\n", Era::New.request(1, "tools/call", call)));

    let mut server =
        Running::start(desk.command("serve").stdin(std::fs::File::open(requests).unwrap()));

    assert_has!(server.stdout.line(), r#""text":"5""#);
    server.wait().exits(0);
}

#[test]
fn after_200_loads_in_process_a_plugin_gets_a_worker() {
    let desk = Desk::new();
    desk.write("plugins/toolbay.toml", "isolation = 'in-process'");
    let mut client = Client::start(&desk, "serve --meta-tools", Era::Old);

    for load in 1..=202 {
        let version = format!("1.0.{load}");
        desk.put(
            "a",
            Fixture::puppet(&format!("a@{version}"), &["greet"]).declare("can_unload", true.into()),
        );

        let isolation = client.status("a")["generations"][0]["isolation"].take();
        assert_eq!(isolation, if load <= 200 { "in-process" } else { "process" }, "{version}");
        assert_eq!(client.text("greet", json!({})), version);
    }

    assert_eq!(client.server.finish().stderr.matches("runs in a worker").count(), 1);
}

/// Runs `script` and then the server, in namespaces of their own.
#[cfg(target_os = "linux")]
fn unshared(desk: &Desk, script: &str) -> std::process::Command {
    let mut command = desk.program("unshare", "--map-root-user --mount sh -c");
    command.arg(format!("{script} && exec \"$0\" serve --meta-tools"));
    command.arg(env!("CARGO_BIN_EXE_toolbay"));
    command
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs user namespaces: run .ci/steps/namespaces"]
fn unshared_cache_that_is_noexec_read_only_or_full_is_named() {
    let desk = Desk::new();
    desk.put("a", Fixture::puppet("a@1.0.0", &["greet"]));
    let mount = |options| {
        unshared(&desk, &format!("mkdir -p cache && mount -t tmpfs -o {options} none cache"))
    };
    for (options, why) in [("noexec", "mounted noexec"), ("ro", "Read-only")] {
        Running::start(&mut mount(options)).finish().exits(2).says(why).says("TOOLBAY_CACHE");
    }

    let mut client = Client::of(&mut mount("size=1m"), Era::Old);
    assert_eq!(client.text("greet", json!({})), "1.0.0");
    desk.put("a", [Fixture::puppet("a@2.0.0", &["greet"]).into(), vec![1; 2 << 20]].concat());

    assert_has!(client.status("a")["reason"], "No space left", "TOOLBAY_CACHE");
    assert_eq!(client.text("greet", json!({})), "1.0.0");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs user namespaces: run .ci/steps/namespaces"]
fn unshared_host_without_file_events_warns_once_and_still_reloads() {
    for limit in ["instances", "watches"] {
        let desk = Desk::new();
        // The limit is that of the new user namespace, which holds this server alone.
        let mut server = unshared(&desk, &format!("echo 0 > /proc/sys/user/max_inotify_{limit}"));
        let mut client = Client::of(&mut server, Era::Old);
        client.tools();

        desk.put("a", Fixture::puppet("a@1.0.0", &["greet"]));

        client.notification(super::LIST_CHANGED);
        assert_eq!(
            client.server.finish().stderr.matches("file events are not available").count(),
            1
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_idle_host_wakes_only_to_rescan() {
    let desk = Desk::with(["calculator"]);
    let mut client = Client::start(&desk, "serve --meta-tools", Era::Old);
    let pids = [client.worker("calculator"), client.server.child.id().into()];
    let switches = || -> u64 {
        let threads = pids
            .iter()
            .flat_map(|pid| std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten());
        let statuses: String = threads
            .filter_map(|it| std::fs::read_to_string(it.path().join("status")).ok())
            .collect();
        statuses
            .lines()
            .filter_map(|line| line.split_once("ctxt_switches:")?.1.trim().parse::<u64>().ok())
            .sum()
    };
    let (before, began) = (switches(), std::time::Instant::now());

    // Two rescans pass. Had they heard their own reads as events, they would never end.
    std::thread::sleep(std::time::Duration::from_millis(4500));

    let woken = switches().saturating_sub(before);
    assert!(woken < 10 * began.elapsed().as_secs(), "it was woken {woken} times");
}
