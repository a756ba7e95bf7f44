//! Files that are no library, or one for another system.

use super::{ID, LINUX, MACOS, WINDOWS, assert_refused, inspect_for, macho, pe};

#[test]
fn a_file_that_is_no_library_is_called_what_it_is() {
    let lfs = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n";
    let cases: &[(&[u8], &str)] = &[
        (b"", "is empty"),
        (b"\x7fEL", "is incomplete"),
        (&[0; 4096], "begins with zeros"),
        (b"<html>404 Not Found</html>\r\n", "is text"),
        ("/* für den Linker */ INPUT(libx.so.1)".as_bytes(), "is text"),
        (lfs, "git lfs pull"),
        (b"!<arch>\n/               0", "a static library"),
        (b"\0asm\x01\0\0\0", "WebAssembly"),
        (b"PK\x03\x04\x14\0", "unpack it"),
        (b"\x1f\x8b\x08\0", "unpack it"),
        (b"\x89PNG\r\n\x1a\n\0\0", "any known format"),
    ];
    for host in [LINUX, WINDOWS, MACOS] {
        for (bytes, what) in cases {
            assert_refused(inspect_for(host, bytes), &[what]);
        }
    }
}

#[test]
fn a_library_for_another_system_names_both_and_the_target_to_build_for() {
    let linux = "rebuild it for x86_64-unknown-linux-gnu";
    assert_refused(inspect_for(LINUX, &pe::dll(ID)), &["built for Windows", "Linux", linux]);
    let dylib = macho::dylib(macho::X86_64, ID);
    assert_refused(inspect_for(LINUX, &dylib), &["built for macOS", linux]);
    assert_refused(inspect_for(WINDOWS, b"\x7fELF\x02\x01"), &["built for Linux", "windows-msvc"]);
}
