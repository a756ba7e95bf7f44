//! Says what another machine must have to load a plugin.

use super::{Check, Verdict};
use crate::plugins::folder::PrivateCopy;

/// How the names begin of the libraries that every Linux, macOS or Windows has, in lower case.
const EVERYWHERE: &[&str] = &[
    "ld-linux",
    "libc.",
    "libdl.",
    "libgcc_s.so",
    "libm.",
    "libpthread.",
    "libresolv.",
    "librt.",
    "libutil.",
    "libiconv.2.dylib",
    "libsystem.",
    "advapi32.",
    "api-ms-win-",
    "bcrypt",
    "kernel32.",
    "msvcrt.",
    "ntdll.",
    "ucrtbase.",
    "user32.",
    "userenv.",
    "ws2_32.",
];

pub(super) fn check(copy: &PrivateCopy) -> Check {
    let is_usual =
        |name: &&str| EVERYWHERE.iter().any(|start| name.to_lowercase().starts_with(start));
    let (usual, unusual): (Vec<_>, Vec<_>) =
        copy.elsewhere.iter().map(String::as_str).partition(is_usual);
    let beside: Vec<_> =
        copy.companions.iter().filter_map(|file| file.file_name()?.to_str()).collect();
    let glibc = copy.glibc.iter().map(|newest| newest.replace("GLIBC_", "glibc ") + " or later");
    let glibc: Vec<_> = glibc.collect();
    let needs = [
        (
            unusual.join(", "),
            ", which not every system has; put a copy beside it, or link statically",
        ),
        (beside.join(", "), " beside it; ship them together"),
        (usual.join(", "), " from the system"),
        (glibc.concat(), ""),
    ];
    let needs = needs.into_iter().filter(|(what, _)| !what.is_empty());
    let notes: Vec<_> = needs.map(|(what, whence)| format!("it needs {what}{whence}")).collect();
    if notes.is_empty() {
        return Check::passed("libraries", "it needs none");
    }
    Check::of(
        "libraries",
        if unusual.is_empty() { Verdict::Passed } else { Verdict::Warning },
        notes,
    )
}
