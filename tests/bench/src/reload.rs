//! The time from a change until its code answers.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::client::Client;
use crate::rig::Rig;
use crate::timing::{Contestant, at_most, race, time};

/// Lets the old worker, or the old server, finish leaving before the next one's turn.
const PAUSE: Duration = Duration::from_millis(20);

/// Each build has another description, so the client is told when to call.
pub fn renaming<'a>(name: &'a str, rig: &'a Rig, others: usize) -> Contestant<'a> {
    let (folder, spare) = (rig.plugins("", others, 1), rig.folder().join("next.so"));
    let (mut client, mut build) = (Client::start(rig.serve(&folder)), 0);
    client.count_tools();
    (
        name,
        Box::new(move || {
            build += 1;
            fs::write(&spare, rig.plugin(0, build)).unwrap();
            std::thread::sleep(PAUSE);
            time(|| {
                fs::rename(&spare, folder.join("0.so")).unwrap();
                client.expect("list_changed");
                client.call("build", "{}", &format!("bench-{build:08}"));
            })
        }),
    )
}

pub fn by_rename(rig: &Rig) {
    let mut server = Some(Client::start(rig.rmcp("stock")));
    let restart = move || {
        std::thread::sleep(PAUSE);
        time(|| {
            drop(server.take());
            server.insert(Client::start(rig.rmcp("stock"))).echo("echo");
        })
    };
    let [reload, restart] = race(
        "From a change until new code answers over MCP",
        100,
        0.0,
        [
            renaming("toolbay, a file renamed in", rig, 0),
            ("rmcp, stock, restarted", Box::new(restart)),
        ],
    );
    at_most("reload / restart", reload / restart, Some(5.0), Some(2.0));
}

fn cargo_build(project: &Path) -> f64 {
    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--quiet"]).current_dir(project).env_remove("CARGO_TARGET_DIR");
    time(|| assert!(cargo.status().unwrap().success()))
}

fn save(project: &Path, number: usize) {
    let source = project.join("src/lib.rs");
    let text = fs::read_to_string(&source).unwrap();
    let (before, after) = text.split_once("{name}!").unwrap();
    fs::write(
        source,
        format!("{before}{{name}}!{number}{}", after.trim_start_matches(char::is_numeric)),
    )
    .unwrap();
}

pub fn by_save(rig: &Rig) {
    let [watched, plain] = [(); 2].map(|()| rig.folder().join("hello"));
    for project in [&watched, &plain] {
        let made = rig.toolbay(&["new", project.to_str().unwrap()]).stderr(Stdio::null()).status();
        assert!(made.unwrap().success());
    }
    // The first has fetched the crates, so the second is the compiler's time alone.
    let [_, cold] = [&watched, &plain].map(|project| cargo_build(project));

    let mut dev = rig.toolbay(&["dev", watched.to_str().unwrap()]);
    dev.env_remove("CARGO_TARGET_DIR")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut dev = dev.spawn().unwrap();
    let (mut keys, mut answers) =
        (dev.stdin.take().unwrap(), BufReader::new(dev.stdout.take().unwrap()).lines());
    let (mut saves, mut builds) = (0, 0);
    let save_and_call = move || {
        saves += 1;
        let began = Instant::now();
        save(&watched, saves);
        writeln!(keys, "greet name=Ada").unwrap();
        assert_eq!(answers.next().unwrap().unwrap(), format!("Hello, Ada!{saves}"));
        let seconds = began.elapsed().as_secs_f64();
        std::thread::sleep(PAUSE);
        seconds
    };
    let save_and_build = move || {
        builds += 1;
        save(&plain, builds);
        cargo_build(&plain)
    };
    let [answer, build] = race(
        "From a save until new code answers",
        30,
        0.0,
        [("toolbay dev", Box::new(save_and_call)), ("cargo build alone", Box::new(save_and_build))],
    );
    at_most("dev / cargo build", answer / build, Some(1.2), Some(1.05));
    println!("  A new plugin's cold build took {cold:.1} s.");
    dev.wait().unwrap();
}
