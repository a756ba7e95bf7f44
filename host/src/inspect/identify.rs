//! Tells a library's format from its first bytes, or else what the file is instead.

use super::platform::Format;
use super::{cut, not_shared};

const MAGIC: &[(&[u8], Format)] = &[
    (b"\x7fELF", Format::Elf),
    (b"MZ", Format::Pe),
    (b"\xcf\xfa\xed\xfe", Format::MachO),
    (b"\xce\xfa\xed\xfe", Format::MachO),
    (b"\xca\xfe\xba\xbe", Format::MachO),
    (b"\xca\xfe\xba\xbf", Format::MachO),
];

/// Zip, gzip, xz and zstd.
const ARCHIVES: &[&[u8]] = &[b"PK\x03\x04", b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"];

pub(super) fn format(bytes: &[u8]) -> Result<Format, String> {
    match MAGIC.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        Some(&(_, format)) => Ok(format),
        None => Err(what_else(&bytes[..bytes.len().min(512)])),
    }
}

fn what_else(head: &[u8]) -> String {
    let is_text = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    let reason = if head.is_empty() {
        "is empty; let the build or the copy finish, or copy it again"
    } else if MAGIC.iter().any(|(magic, _)| magic.starts_with(head)) {
        return cut(head, "header");
    } else if head.starts_with(b"!<arch>\n") {
        return not_shared("a static library");
    } else if head.starts_with(b"version https://git-lfs.") {
        "is a Git LFS pointer, not the library itself; fetch that with `git lfs pull`"
    } else if head.starts_with(b"\0asm") {
        "is a WebAssembly module, not a native library; rebuild it for this host"
    } else if ARCHIVES.iter().any(|magic| head.starts_with(magic)) {
        "is a compressed archive, not a library; unpack it"
    } else if head.iter().all(|&byte| byte == 0) {
        "is incomplete: it begins with zeros; let the copy finish, or copy it again"
    } else if head.iter().all(is_text) {
        "is text, not a library; put the compiled library here"
    } else {
        "is not a library in any known format; put the compiled library here"
    };
    reason.to_owned()
}
