//! Any bytes give settings or a message, and never a panic.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::{FULL, assert_says, parse};

const SCRAPS: &[&str] = &[
    "\n",
    "\r",
    "\"",
    "'",
    "'''",
    "\\",
    "[",
    "]",
    "{",
    "}",
    "=",
    ".",
    ",",
    "#",
    "-",
    "~",
    "\0",
    "é",
    "\u{feff}",
    "\u{1b}",
    "\\u001b",
    "1e999",
    "0x",
    "inf",
    "9999999999999999999999",
    "1979-05-27",
];

fn assert_sound_answer(bytes: &[u8]) {
    match parse(bytes) {
        Ok(settings) => {
            for (name, _) in settings.tables() {
                // The file was held to every rule that does not depend on the machine.
                if let Err(reason) = settings.launch(name) {
                    assert!(reason.contains("secret") || reason.contains("in-process"), "{reason}");
                }
            }
        }
        Err(error) => {
            let lines = bytes.split(|&byte| byte == b'\n').count();
            assert!(error.line().is_some_and(|line| (1..=lines).contains(&line)), "{error}");
            assert!(!error.to_string().contains(char::is_control), "{error:?}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: ProptestConfig::default().cases * 8,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_bytes_get_an_answer(bytes in vec(any::<u8>(), 0..40)) {
        assert_sound_answer(&bytes);
    }

    #[test]
    fn a_mutated_file_gets_an_answer(edits in vec((any::<Index>(), 0..4_usize, select(SCRAPS)), 1..4)) {
        let mut bytes = FULL.as_bytes().to_vec();
        for (place, length, scrap) in edits {
            let start = place.index(bytes.len());
            bytes.splice(start..bytes.len().min(start + length), scrap.bytes());
        }
        assert_sound_answer(&bytes);
    }
}

#[test]
fn a_file_saved_up_to_any_byte_gets_an_answer() {
    (0..FULL.len()).for_each(|length| assert_sound_answer(&FULL.as_bytes()[..length]));
}

#[test]
fn endless_nesting_is_refused_before_the_stack_ends() {
    for nesting in [format!("= {}", "[".repeat(50_000)), ".a".repeat(50_000) + " = 1"] {
        assert_says(parse(format!("plugin.a.config.a{nesting}")).unwrap_err(), &["toolbay.toml:1"]);
    }
}

#[test]
fn config_nested_deeper_than_a_plugin_can_read_is_refused() {
    // Keys and brackets each have a limit of the parser's, and together they multiply.
    let level = format!("{{ a{} = ", ".a".repeat(78));
    let text = format!("plugin.a.config = {}1{}", level.repeat(78), "}".repeat(78));
    assert_says(parse(text).unwrap_err(), &["toolbay.toml:1", "nested"]);
}
