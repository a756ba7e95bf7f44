//! An exclusive plugin stops before its replacement starts, and no call notices.

use std::cell::Cell;
use std::net::{SocketAddr, TcpListener, TcpStream};

use serde_json::json;
use toolbay_host::{Call, FileState, Isolation, PluginSettings, Settings};
use toolbay_tests::{Bay, Fixture, Stage, assert_has, soon};

use crate::{MODES, ask};

/// A stage whose probe listens on a port. The address is this test's alone, as nothing else binds
/// to it while the port is free.
async fn holding_a_port(mode: Isolation, host: u8) -> (Stage, SocketAddr) {
    let host = if cfg!(target_os = "macos") { 1 } else { host };
    let address =
        TcpListener::bind(SocketAddr::from(([127, 0, 0, host], 0))).unwrap().local_addr().unwrap();
    let probe = PluginSettings::new().config(json!({ "listen": address.to_string() }));
    (Stage::with(Settings::new().isolation(mode).plugin("probe", probe)).await, address)
}

#[tokio::test]
async fn a_plugin_that_holds_a_port_is_replaced_under_calls() {
    for mode in MODES {
        let (stage, address) = holding_a_port(mode, 2).await;
        let (oldest, is_done) = (stage.run().await, Cell::new(false));
        let call_constantly = async {
            while !is_done.get() {
                assert_eq!(stage.call("version", json!({})).await.error, None);
            }
        };
        let replace = async {
            for version in ["2.0.0", "3.0.0", "4.0.0"] {
                assert_eq!(stage.put("probe", Fixture::probe(version)).await.reason, None);
                assert_eq!(
                    [stage.ask("version").await, ask(&oldest, "version").await],
                    [version; 2]
                );
            }
            is_done.set(true);
        };

        tokio::join!(call_constantly, replace);

        TcpStream::connect(address).unwrap();
    }
}

#[tokio::test]
async fn the_old_one_serves_again_if_the_new_one_fails() {
    for mode in MODES {
        let (stage, address) = holding_a_port(mode, 3).await;

        let status = stage.put("probe", Fixture::probe("2.0.0").set("start", "fail")).await;

        assert_eq!(status.state, FileState::Rejected);
        assert_has!(status.reason.unwrap(), "it was told to");
        assert_eq!(stage.ask("version").await, "1.0.0");
        toolbay_tests::until("the port is held", async || TcpStream::connect(address).is_ok())
            .await;
    }
}

#[tokio::test]
async fn open_calls_end_and_new_ones_wait_while_the_old_one_stops_and_the_new_one_starts() {
    let bay = Bay::new();
    let exclusive = |id| bay.puppet(id, &["gated", "greet"]).declare("exclusive", json!(true));
    bay.put("a", exclusive("a@1.0.0")).await;
    let run = bay.run().await;
    let open = tokio::spawn(run.call(Call::new("gated", json!({}))));
    bay.await_journal("gated 1.0.0").await;

    bay.drop_in("a", exclusive("a@2.0.0"));
    // Calls are answered until the handover begins, and the first that is not must have waited.
    let waited = async { while ask(&run, "greet").await == "1.0.0" {} };
    let is_starting = async || bay.status("a").state == FileState::Starting;
    tokio::join!(waited, async {
        toolbay_tests::until("the handover begins", is_starting).await;
        bay.open_gate();
    });

    assert_eq!(soon(open).await.unwrap().text(), "1.0.0");
    let mut journal = bay.journal();
    journal.retain(|line| line != "greet 1.0.0");
    assert_eq!(
        journal[2..],
        ["gated 1.0.0", "stop 1.0.0", "construct 2.0.0", "start 2.0.0", "greet 2.0.0"]
    );
}

#[tokio::test]
async fn waits_and_subscriptions_do_not_hold_up_a_handover() {
    let (stage, _) = holding_a_port(Isolation::Process, 4).await;
    let wait = tokio::spawn(stage.run().await.call(Call::new("linger", json!({ "name": "wait" }))));
    let feed = stage.call("feed", json!({ "count": 0, "ending": "never" })).await;
    stage.await_note("wait began").await;

    stage.put("probe", Fixture::probe("2.0.0")).await;

    assert_has!(soon(wait).await.unwrap().text(), "is being replaced");
    assert_has!(
        soon(feed.subscription.unwrap().next()).await.unwrap().output.to_text(),
        "replaced"
    );
}

#[tokio::test]
async fn a_plugin_that_is_removed_and_added_again_takes_the_port_from_an_old_run() {
    let (stage, _) = holding_a_port(Isolation::Process, 5).await;
    let old = stage.run().await;
    stage.remove("probe").await;

    assert_eq!(stage.put("probe", Fixture::probe("2.0.0")).await.reason, None);

    assert_eq!(ask(&old, "version").await, "2.0.0");
}

#[tokio::test]
async fn a_wait_does_not_keep_a_hung_worker_from_being_replaced() {
    let bay = Bay::with(Settings::new().timeout(std::time::Duration::from_millis(500)));
    let tool = |name, passive| json!({ "name": name, "description": "", "parameters": { "type": "object" }, "passive": passive });
    let tools = json!([tool("mute", true), tool("hang", false), tool("greet", true)]);
    bay.put(
        "a",
        bay.puppet("a@1.0.0", &[]).declare("tools", tools).declare("exclusive", json!(true)),
    )
    .await;
    let wait = tokio::spawn(bay.run().await.call(Call::new("mute", json!({}))));
    bay.await_journal("mute 1.0.0").await;

    assert_has!(bay.ask("hang").await, "timed out");

    assert_has!(soon(wait).await.unwrap().text(), "another call hung");
    assert_eq!(bay.ask("greet").await, "1.0.0");
}

#[tokio::test]
async fn a_handover_that_is_no_longer_wanted_lets_the_old_one_serve_on() {
    let bay = Bay::new();
    let exclusive = |id| bay.puppet(id, &["gated", "greet"]).declare("exclusive", json!(true));
    bay.put("a", exclusive("a@1.0.0")).await;
    let (worker, open) =
        (bay.pid("a"), tokio::spawn(bay.run().await.call(Call::new("gated", json!({})))));
    bay.await_journal("gated 1.0.0").await;
    bay.drop_in("a", exclusive("a@2.0.0"));
    toolbay_tests::until("the handover begins", async || {
        bay.status("a").state == FileState::Starting
    })
    .await;

    bay.put("a", exclusive("a@1.0.0")).await;

    assert_eq!((bay.ask("greet").await, bay.pid("a")), ("1.0.0".into(), worker));
    assert!(!open.is_finished());
}

#[tokio::test]
async fn a_broken_update_interrupts_the_old_one_only_four_times() {
    let bay = Bay::new();
    let exclusive = |id| bay.puppet(id, &["greet"]).declare("exclusive", json!(true));
    bay.put("a", exclusive("a@1.0.0")).await;
    let tries = || bay.journal().iter().filter(|line| *line == "start 2.0.0").count();

    bay.put("a", exclusive("a@2.0.0").set("start", "fail")).await;
    bay.log.wait_for("it is not tried again").await;

    assert_eq!((tries(), bay.ask("greet").await), (4, "1.0.0".into()));
}
