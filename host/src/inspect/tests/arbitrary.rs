//! Any bytes get an answer, and what passes is safe to use.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{ID, LINUX, MACOS, Platform, WINDOWS, inspect_for, macho, pe};

fn runner() -> TestRunner {
    let config = Config { failure_persistence: None, ..Config::default() };
    TestRunner::new(Config { cases: config.cases * 16, rng_seed: RngSeed::Fixed(5), ..config })
}

fn assert_sound_answer(host: Platform, bytes: &[u8]) {
    match inspect_for(host, bytes) {
        Ok(inspection) => {
            for name in inspection.needed.iter().chain(inspection.id.iter().map(|id| &id.name)) {
                let is_bare = !name.contains(['/', '\\']) && !["", ".", ".."].contains(&&**name);
                assert!(is_bare, "{name:?} would leave a folder that it is joined to");
            }
        }
        Err(reason) => {
            assert!(reason.contains("; "), "no fix in: {reason}");
            assert!(reason.len() < 2000 && !reason.contains(char::is_control), "{reason:?}");
        }
    }
}

/// Overwrites a few places of `file` with the numbers that parsers trip over.
fn mutate(host: Platform, file: &[u8]) {
    // Most of a small library is padding, in which a change shows nothing.
    let near_data = |&at: &usize| file[at.saturating_sub(7)..=at].iter().any(|&byte| byte != 0);
    let places: Vec<_> = (0..file.len()).filter(near_data).collect();
    let edges = vec![0, 1, 0x7f, 0x80, 1 << 31, 1 << 63, u64::MAX - 7, u64::MAX, file.len() as u64];
    let number = prop_oneof![select(edges), 0..file.len() as u64, any::<u64>()];
    let edit = (any::<Index>(), select(vec![1, 2, 4, 8]), number);

    let outcome = runner().run(&vec(edit, 1..6), |edits| {
        let mut file = file.to_vec();
        for (place, width, number) in edits {
            let start = place.get(&places) / width * width;
            let bytes = number.to_le_bytes().into_iter().take(width);
            file[start..].iter_mut().zip(bytes).for_each(|(old, new)| *old = new);
        }
        assert_sound_answer(host, &file);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn any_bytes_after_any_magic_number_get_an_answer() {
    let magic: Vec<&[u8]> =
        vec![b"", b"\x7fELF\x02\x01\x01", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe\0\0\0"];
    let outcome = runner().run(&(select(magic), vec(any::<u8>(), 0..160)), |(magic, rest)| {
        for host in [LINUX, WINDOWS, MACOS] {
            assert_sound_answer(host, &[magic, &rest].concat());
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
#[cfg(all(target_os = "linux", target_pointer_width = "64", target_endian = "little"))]
fn a_mutated_elf_library_gets_an_answer() {
    mutate(Platform::HOST, &super::elf::plugin());
}

#[test]
fn a_mutated_dll_gets_an_answer() {
    mutate(WINDOWS, &pe::dll(ID));
}

#[test]
fn a_mutated_dylib_gets_an_answer() {
    mutate(MACOS, &macho::dylib(macho::ARM64, ID));
    mutate(MACOS, &macho::universal(&[(macho::X86_64, ID), (macho::ARM64, ID)]));
}
