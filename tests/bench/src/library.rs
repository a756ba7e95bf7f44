//! Calls through the host library, with no protocol in between.

use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::json;
use tokio::runtime::Runtime;
use toolbay_host::api::Content;
use toolbay_host::{Call, Plugins, Run, Toolbox};

use crate::client::TEXT;
use crate::extism::Extism;
use crate::rig::Rig;
use crate::timing::{Contestant, at_most, race, time};

/// The argument that makes this program the far end of the bare pipe.
pub const PIPE_PEER: &str = "--bounce";
/// Steps to time together, where one takes about as long as reading the clock.
const BATCH: usize = 100;

fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

fn host(rig: &Rig, runtime: &Runtime, folder: &Path) -> (Plugins, Toolbox) {
    let _entered = runtime.enter();
    let builder = Plugins::builder().folder(folder).cache_dir(rig.folder()).data_dir(rig.folder());
    let plugins = builder.start().unwrap();
    runtime.block_on(plugins.ready());
    (plugins.clone(), Toolbox::new().source(plugins))
}

fn calling<'a>(
    name: &'a str,
    runtime: &'a Runtime,
    run: Run,
    tool: &'a str,
    batch: usize,
) -> Contestant<'a> {
    let calls = move || {
        runtime.block_on(async {
        let began = Instant::now();
        for _ in 0..batch {
            let outcome = run.call(Call::new(tool, json!({ "text": TEXT }))).await;
            assert!(matches!(&outcome.output.content[..], [Content::Text { text, .. }] if text == TEXT));
        }
        began.elapsed().as_secs_f64() / batch as f64
    })
    };
    (name, Box::new(calls))
}

pub fn worker(rig: &Rig) {
    let runtime = runtime();
    let (plugins, toolbox) = host(rig, &runtime, &rig.plugins("", 0, 0));
    let mut far_end = Command::new(std::env::current_exe().unwrap());
    let mut far_end =
        far_end.arg(PIPE_PEER).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut to, mut from) = (far_end.stdin.take().unwrap(), far_end.stdout.take().unwrap());
    let round_trip = move || {
        time(|| {
            to.write_all(TEXT.as_bytes()).unwrap();
            from.read_exact(&mut [0; TEXT.len()]).unwrap();
        })
    };
    pin(plugins.status()[0].generations[0].pid.unwrap(), &[1]);
    pin(far_end.id(), &[1]);
    pin(std::process::id(), &[0]);

    let [call, pipe] = race(
        "A library call, with the two ends on different cores",
        40,
        0.05,
        [
            calling("toolbay, in a worker", &runtime, runtime.block_on(toolbox.begin()), "echo", 1),
            ("a bare pipe, there and back", Box::new(round_trip)),
        ],
    );
    at_most("worker / pipe", call / pipe, Some(3.0), Some(1.5));
    pin(std::process::id(), &Vec::from_iter(0..1024));
    far_end.wait().unwrap();
    runtime.block_on(plugins.shutdown());
}

/// One read and one write for each message.
pub fn bounce() {
    let ((mut input, mut output), mut buffer) = (toolbay_host::claim_stdio().unwrap(), [0; 256]);
    while let Ok(length @ 1..) = input.read(&mut buffer) {
        output.write_all(&buffer[..length]).unwrap();
    }
}

/// Keeps every thread of a process, and those that they start, on these cores.
#[cfg(target_os = "linux")]
fn pin(pid: u32, cores: &[usize]) {
    let mut set = rustix::thread::CpuSet::new();
    cores.iter().for_each(|&core| set.set(core));
    for thread in std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten() {
        let thread =
            rustix::thread::Pid::from_raw(thread.file_name().to_str().unwrap().parse().unwrap());
        rustix::thread::sched_setaffinity(thread, &set).expect("the benchmark needs cores 0 and 1");
    }
}

#[cfg(not(target_os = "linux"))]
fn pin(_: u32, _: &[usize]) {
    panic!("the benchmark needs Linux");
}

pub fn inline(rig: &Rig) {
    let runtime = runtime();
    let (plugins, toolbox) = host(rig, &runtime, &rig.plugins("isolation = 'in-process'", 0, 0));
    let linked = runtime.block_on(Toolbox::new().tools(echo::linked()).begin());
    let mut extism = Extism::load(&rig.peers);
    let mut echoes =
        move || (0..BATCH).for_each(|_| assert_eq!(extism.echo(TEXT), TEXT.as_bytes()));

    let [inline, linked, wasm] = race(
        "A library call in one process, timed by the hundred",
        40,
        0.03,
        [
            calling(
                "toolbay, in-process and inline",
                &runtime,
                runtime.block_on(toolbox.begin()),
                "echo_inline",
                BATCH,
            ),
            calling("the same tool, linked in", &runtime, linked, "echo_inline", BATCH),
            ("Extism", Box::new(move || time(&mut echoes) / BATCH as f64)),
        ],
    );
    at_most("inline / linked", inline / linked, Some(2.0), Some(1.2));
    at_most("inline / Extism", inline / wasm, Some(1.0), None);
    runtime.block_on(plugins.shutdown());
}

pub fn begin(rig: &Rig) {
    let runtime = &runtime();
    let hosts = [(1, 10), (10, 1000)].map(|(plugins, aliases)| {
        let folder = rig.plugins("plugin.name-00000000.enabled = false", plugins, aliases);
        let (host, toolbox) = host(rig, runtime, &folder);
        assert_eq!(runtime.block_on(toolbox.begin()).tools().len(), plugins * aliases);
        (host, toolbox)
    });
    let beginning = |toolbox: Toolbox| {
        let runs = async move || {
            for _ in 0..BATCH {
                std::hint::black_box(toolbox.begin().await);
            }
        };
        Box::new(move || time(|| runtime.block_on(runs())) / BATCH as f64)
    };
    let [few, many] = race(
        "Beginning a run, timed by the hundred",
        20,
        0.02,
        [
            ("10 tools", beginning(hosts[0].1.clone())),
            ("10,000 tools", beginning(hosts[1].1.clone())),
        ],
    );
    at_most("10,000 / 10", many / few, Some(2.0), None);
    hosts.iter().for_each(|(host, _)| runtime.block_on(host.shutdown()));
}
