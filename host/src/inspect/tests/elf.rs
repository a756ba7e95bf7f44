//! ELF libraries, as the C compiler builds them and as tools then alter them.

use std::fs;
use std::process::Command;

use super::{Platform, assert_every_cut_is_incomplete, assert_refused, id_on, put};
use crate::inspect::inspect;

const ID: &str = r#"const char toolbay_plugin_id[] = "greet@1.2.3";"#;
const ENTRY: &str = "void *toolbay_plugin_v1(void) { return 0; }";

fn compile(source: &[&str], flags: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("plugin.c"), source.join("\n")).unwrap();
    let mut cc = Command::new("cc");
    cc.current_dir(&folder).args(["-fPIC", "-o", "out", "plugin.c"]).args(flags);
    let output = cc.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    fs::read(folder.path().join("out")).unwrap()
}

fn library(source: &[&str]) -> Vec<u8> {
    compile(source, &["-shared"])
}

pub(super) fn plugin() -> Vec<u8> {
    const USES_LIBC: &str = "int puts(const char *); void greet(void) { puts(\"hello\"); }";
    library(&[ID, ENTRY, USES_LIBC])
}

/// As `sstrip` leaves it: the file ends with its last segment.
fn without_section_headers(mut file: Vec<u8>) -> Vec<u8> {
    use object::read::elf::{FileHeader, ProgramHeader};
    use object::{LittleEndian as LE, elf};

    let header = elf::FileHeader64::<LE>::parse(file.as_slice()).unwrap();
    let segments = header.program_headers(LE, file.as_slice()).unwrap();
    let end = segments.iter().map(|s| s.p_offset(LE) + s.p_filesz(LE)).max().unwrap();
    file.truncate(end as usize);
    put(&mut file, 0x28, &[0; 8]);
    put(&mut file, 0x3a, &[0; 6]);
    file
}

#[test]
fn the_id_is_read_however_the_library_was_linked() {
    for flags in [
        &["-g"][..],
        &["-s"],
        &["-O2", "-flto"],
        &["-Wl,--hash-style=sysv"],
        &["-Wl,--hash-style=gnu"],
        &["-nostdlib"],
        &["-fdata-sections", "-Wl,--gc-sections"],
    ] {
        let file = compile(&[ID, ENTRY], &[flags, &["-shared"]].concat());
        assert_eq!(id_on(Platform::HOST, &file), "greet@1.2.3", "with {flags:?}");
    }
}

#[test]
fn the_id_is_read_without_section_headers() {
    assert_eq!(id_on(Platform::HOST, &without_section_headers(plugin())), "greet@1.2.3");
}

#[test]
fn an_id_may_have_padding_a_prerelease_and_build_data() {
    let id = r#"const char toolbay_plugin_id[300] = "my-tool_2@1.0.0-rc.1+abc";"#;
    assert_eq!(id_on(Platform::HOST, &library(&[id, ENTRY])), "my-tool_2@1.0.0-rc.1+abc");
}

#[test]
fn a_library_cut_anywhere_is_incomplete() {
    assert_every_cut_is_incomplete(Platform::HOST, &plugin());
    assert_every_cut_is_incomplete(Platform::HOST, &without_section_headers(plugin()));
}

#[test]
fn a_file_of_full_length_that_is_still_being_filled_is_incomplete() {
    let whole = plugin();
    for filled in [2000, whole.len() / 2, whole.len() - 200] {
        let mut file = whole.clone();
        file[filled..].fill(0);
        assert_refused(inspect(&file), &["is incomplete", "zeros"]);
    }
}

#[test]
fn another_processor_is_named_with_the_target_to_build_for() {
    let here = std::env::consts::ARCH;
    for (machine, arch) in [(183_u16, "aarch64"), (62, "x86_64"), (22, "s390x"), (9999, "9999")] {
        let mut file = plugin();
        put(&mut file, 0x12, &machine.to_le_bytes());
        if arch != here {
            assert_refused(
                inspect(&file),
                &[arch, &format!("rebuild it for {here}-unknown-linux")],
            );
        }
    }
}

#[test]
fn a_32_bit_build_for_the_same_processor_is_refused() {
    let mut file = plugin();
    file[4] = 1;
    assert_refused(inspect(&file), &["was built for"]);
}

#[test]
fn executables_and_object_files_are_told_from_libraries() {
    let main = "int main(void) { return 0; }";
    for (flags, what) in [
        (&["-pie", "-rdynamic"][..], "an executable"),
        (&["-no-pie"], "an executable"),
        (&["-c"], "an object file"),
    ] {
        assert_refused(inspect(&compile(&[ID, ENTRY, main], flags)), &[what, "-shared"]);
    }
}

#[test]
fn a_library_that_only_uses_or_hides_the_entry_is_no_plugin() {
    let user = "void *toolbay_plugin_v1(void); void *use(void) { return toolbay_plugin_v1(); }";
    let lookalike = "int toolbay_plugin_v1_helper, toolbay_plugin_identity, toolbay_plugin_v01;";
    let hidden = compile(&[ID, ENTRY], &["-shared", "-fvisibility=hidden"]);
    for file in [library(&[user]), library(&[lookalike]), hidden] {
        assert_eq!(inspect(&file).unwrap().id, None);
    }
}

#[test]
fn half_of_the_two_exports_is_refused_with_the_other_half() {
    assert_refused(inspect(&library(&[ID])), &["but not toolbay_plugin_v1"]);
    assert_refused(inspect(&library(&[ENTRY])), &["but not toolbay_plugin_id"]);
}

#[test]
fn a_newer_abi_alone_names_both_versions_and_what_to_upgrade() {
    let v2 = "void *toolbay_plugin_v2(void) { return 0; }";
    for source in [&[ID, v2][..], &[v2]] {
        let words = ["toolbay_plugin_v2", "toolbay_plugin_v1", "upgrade toolbay"];
        assert_refused(inspect(&library(source)), &words);
    }
    assert_eq!(id_on(Platform::HOST, &library(&[ID, ENTRY, v2])), "greet@1.2.3");
}

#[test]
fn a_bad_id_is_refused_with_its_cause_and_the_right_definition() {
    let long = format!(r#"const char toolbay_plugin_id[] = "{}@1.0.0";"#, "n".repeat(250));
    for (definition, cause) in [
        (r#"const char *toolbay_plugin_id = "greet@1.2.3";"#, "is a pointer"),
        (r#"const char *const toolbay_plugin_id = "greet@1.2.3";"#, "is a pointer"),
        (r#"const char toolbay_plugin_id[11] = "greet@1.2.3";"#, "lacks its closing NUL"),
        (r#"const char toolbay_plugin_id[8] = "ab@1.2.3";"#, "lacks its closing NUL"),
        (&long, "no NUL in its first 256 bytes"),
        ("char toolbay_plugin_id[64];", "has no value in the file"),
        (r#"const char toolbay_plugin_id[] = "greet";"#, "not NAME@SEMVER"),
        (r#"const char toolbay_plugin_id[] = "greet@1.2";"#, "not MAJOR.MINOR.PATCH"),
        (r#"const char toolbay_plugin_id[] = "../greet@1.2.3";"#, r#"the name "../greet""#),
        (r#"const char toolbay_plugin_id[] = "\x1b[2J\n@1.2.3";"#, r#""\u{1b}[2J\n""#),
    ] {
        let words = [cause, "const char toolbay_plugin_id[] ="];
        assert_refused(inspect(&library(&[definition, ENTRY])), &words);
    }
}

#[test]
fn needed_libraries_are_listed_by_their_bare_names() {
    let folder = tempfile::tempdir().unwrap();
    let helper = folder.path().join("libhelper.so");
    fs::write(&helper, library(&["int help(void) { return 1; }"])).unwrap();
    let user = "int help(void); int use(void) { return help(); }";

    // A library with no soname is recorded by the whole path that the linker was given.
    let file = compile(&[ID, ENTRY, user], &["-shared", helper.to_str().unwrap()]);

    assert!(inspect(&file).unwrap().needed.contains(&"libhelper.so".to_owned()));
}

#[test]
fn what_cannot_be_unloaded_says_why() {
    let pinned = |file: Vec<u8>| inspect(&file).unwrap().pinned.unwrap_or("nothing");
    let unique = r#"__asm__(".data\n.globl once\n.type once, %gnu_unique_object\nonce: .long 0");"#;

    assert_eq!(pinned(plugin()), "nothing");
    assert!(pinned(compile(&[ID, ENTRY], &["-shared", "-Wl,-z,nodelete"])).contains("NODELETE"));
    assert!(pinned(library(&[ID, ENTRY, unique])).contains("unique symbols"));
    assert!(pinned(library(&[ID, ENTRY, "void _cgo_panic(void) {}"])).contains("Go"));
}

#[test]
#[cfg(target_env = "gnu")]
fn the_newest_glibc_is_found_by_number_and_not_by_spelling() {
    let source = "int puts(const char *), getentropy(void *, unsigned long);
        int use(char *text) { return puts(text) + getentropy(text, 1); }";
    let glibc = inspect(&library(&[ID, ENTRY, source])).unwrap().glibc;

    // Processors that came to glibc later have no version as old as this one.
    if cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
        assert_eq!(glibc.as_deref(), Some("GLIBC_2.25"));
    }
    assert_eq!(inspect(&compile(&[ID, ENTRY], &["-shared", "-nostdlib"])).unwrap().glibc, None);
}
