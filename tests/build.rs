//! Builds the C fixtures for the target, so that tests under Wine need no compiler.

use std::path::PathBuf;

const HEADERS: &str = "../plugin-api/abi/include";

fn main() {
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    println!("cargo:rerun-if-changed={HEADERS}");
    for (name, source) in [
        ("puppet", "fixtures/puppet.c"),
        ("frozen", "fixtures/v1/plugin.c"),
        ("dice", "../examples/c/dice.c"),
    ] {
        println!("cargo:rerun-if-changed={source}");
        let mut compiler = cc::Build::new().opt_level(0).debug(false).get_compiler().to_command();
        // A header beside the source comes before these, which is what the frozen plugin needs.
        compiler.args(["-shared", "-Wall", "-Wextra", "-Werror", "-I", HEADERS, source, "-o"]);
        let status = compiler.arg(out.join(format!("{name}.plugin"))).status();
        assert!(status.expect("the tests need a C compiler").success(), "{source} does not build");
    }
}
