//! What can be read and changed.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use rustix::fs::{CWD, FileType, Mode, OFlags};

use super::{assert_allowed, assert_denied, in_child};
use crate::Sandbox;
use crate::worker::sandbox::confine;
use crate::worker::sandbox::linux::files::Grants;

/// Three folders that each hold a `file`, and a sandbox that may read `in` and write `out`.
fn scene() -> (impl Fn(&str) -> PathBuf, Sandbox) {
    let root = tempfile::tempdir().unwrap();
    let at = move |name: &str| root.path().join(name);
    for folder in ["in", "out", "private"] {
        fs::create_dir(at(folder)).unwrap();
        fs::write(at(folder).join("file"), "text").unwrap();
    }
    let sandbox = Sandbox::new().read(at("in")).write(at("out"));
    (at, sandbox)
}

#[test]
fn only_what_is_granted_can_be_read() {
    let (at, sandbox) = scene();
    symlink(at("private/file"), at("in/link")).unwrap();

    assert_allowed(&sandbox, || fs::read(at("in/file")).and(fs::read(at("out/file"))).map(drop));
    assert_denied(&sandbox, || fs::read_dir(at("private")).map(drop));
    for path in ["private/file", "in/../private/file", "in/link"] {
        assert_denied(&sandbox, || fs::read(at(path)).map(drop));
    }
}

#[test]
fn a_granted_file_does_not_open_its_folder() {
    let (at, _) = scene();
    let sandbox = Sandbox::new().write(at("out/file")).read(at("absent"));

    assert_allowed(&sandbox, || fs::write(at("out/file"), "new"));
    assert_denied(&sandbox, || fs::write(at("out/other"), "new"));
}

#[test]
fn what_may_only_be_read_cannot_be_changed() {
    let (at, sandbox) = scene();
    let file = at("in/file");

    assert_denied(&sandbox, || fs::write(&file, "new"));
    assert_denied(&sandbox, || fs::write(at("in/new"), "new"));
    assert_denied(&sandbox, || fs::remove_file(&file));
    assert_denied(&sandbox, || fs::rename(&file, at("out/moved")));
    assert_denied(
        &sandbox,
        || Ok(rustix::fs::open(&file, OFlags::TRUNC, Mode::empty()).map(drop)?),
    );
    assert_eq!(fs::read(file).unwrap(), b"text");
}

#[test]
fn a_writable_folder_takes_all_ordinary_work_but_no_device() {
    let (at, sandbox) = scene();

    assert_allowed(&sandbox, || {
        fs::create_dir(at("out/sub"))?;
        fs::copy(at("in/file"), at("out/draft"))?;
        fs::rename(at("out/draft"), at("out/sub/done"))?;
        fs::remove_dir_all(at("out/sub"))
    });
    assert_denied(&sandbox, || {
        let null = rustix::fs::makedev(1, 3);
        Ok(rustix::fs::mknodat(CWD, at("out/null"), FileType::CharacterDevice, Mode::RWXU, null)?)
    });
}

#[test]
fn a_sandbox_that_grants_no_writing_cannot_change_modes_or_times() {
    let (at, _) = scene();
    let sandbox = Sandbox::new().read(at("in"));

    assert_denied(&sandbox, || {
        fs::set_permissions(at("private/file"), Permissions::from_mode(0o777))
    });
    assert_denied(&sandbox, || {
        File::open(at("in/file")).unwrap().set_modified(std::time::UNIX_EPOCH)
    });
}

#[test]
fn a_file_that_the_host_was_left_holding_open_is_shut() {
    let (at, sandbox) = scene();
    let outcome = in_child(|| {
        let mut inherited = File::from(rustix::io::dup(File::open(at("private/file"))?)?);
        confine(&sandbox, &[], &[]).unwrap();
        assert_eq!(std::io::read_to_string(&mut inherited)?, "");
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_grant_through_a_link_that_the_plugin_could_have_made_is_refused() {
    let (at, sandbox) = scene();
    symlink(at("private"), at("out/docs")).unwrap();
    symlink(at("private"), at("in/docs")).unwrap();
    let refusal = |sandbox: Sandbox, data: &[_]| Grants::open(&sandbox, &[], data).err();

    assert!(refusal(sandbox.clone().read(at("out/docs")), &[]).unwrap().contains("out/docs"));
    assert!(refusal(Sandbox::new().read(at("out/docs/file")), &[&*at("out")]).is_some());
    assert_allowed(&sandbox.read(at("in/docs")), || fs::read(at("private/file")).map(drop));
}
