//! Follows `toolbay.toml` while the host runs.
//!
//! Invariant: only a good file that has been still for [`STILL`] changes the settings, because half
//! of a TOML file is often valid.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::os::Stamp;
use crate::settings::{is_blank, read_file};
use crate::text::one_line;
use crate::{Settings, SettingsError};

const STILL: Duration = Duration::from_millis(500);

pub(in crate::plugins) struct SettingsFile {
    path: PathBuf,
    stamp: Option<Stamp>,
    changed_at: Option<Instant>,
    /// What it held when it was last read, good or bad.
    bytes: Option<Vec<u8>>,
    has_been_good: bool,
    veto: Option<String>,
}

impl SettingsFile {
    pub(in crate::plugins) fn open(
        path: PathBuf,
        is_required: bool,
    ) -> Result<(Settings, Option<Self>), SettingsError> {
        let stamp = stamp(&path);
        // A dangling link is a mistake, and ignoring it could lose a sandbox.
        let is_absent =
            path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        let bytes = (is_required || !is_absent).then(|| read_file(&path)).transpose();
        let bytes = bytes.map_err(|error| SettingsError::unreadable(&path, &error))?;
        let settings = bytes.as_ref().map(|bytes| Settings::parse(bytes, &path)).transpose()?;
        let file = Self {
            path,
            stamp,
            changed_at: None,
            bytes,
            has_been_good: settings.is_some(),
            veto: None,
        };
        Ok((settings.unwrap_or_default(), Some(file)))
    }

    pub(in crate::plugins) fn path(&self) -> &Path {
        &self.path
    }

    /// Why no plugin may start: the file has appeared, and is bad, so any sandbox in it is unknown.
    pub(super) fn veto(&self) -> Option<&str> {
        self.veto.as_deref()
    }

    /// When the change that has been noticed may be read, if there is one.
    pub(super) fn due(&self) -> Option<Instant> {
        Some(self.changed_at? + STILL)
    }

    /// Looks at the file, and returns new settings once there are some.
    pub(super) fn poll(&mut self, touched: &HashSet<OsString>, now: Instant) -> Option<Settings> {
        let stamp = stamp(&self.path);
        let is_touched = self.path.file_name().is_some_and(|name| touched.contains(name));
        if std::mem::replace(&mut self.stamp, stamp) != stamp || is_touched {
            self.changed_at = Some(now);
        }
        self.changed_at.take_if(|changed_at| *changed_at + STILL <= now)?;
        let read = self.read();
        self.has_been_good |= matches!(read, Ok(Some(_)));
        if self.has_been_good || self.stamp.is_none() {
            self.veto = None;
        }
        let complain = |fault: &String| {
            let is_blank = self.bytes.as_deref().is_some_and(is_blank);
            if !self.has_been_good && !is_blank && self.stamp.is_some() {
                self.veto = Some(format!("cannot start until the settings are mended: {fault}"));
            }
            let effect = if self.veto.is_some() {
                "no plugin starts until that is mended"
            } else {
                "the last good settings stay"
            };
            tracing::warn!("{}; {effect}", one_line(fault, 2048));
        };
        read.inspect_err(complain).ok()?
    }

    fn read(&mut self) -> Result<Option<Settings>, String> {
        let read = read_file(&self.path);
        if read.as_ref().ok() == self.bytes.as_ref() && (read.is_ok() || self.stamp.is_none()) {
            return Ok(None);
        }
        self.bytes = read.as_ref().ok().cloned();
        let bytes =
            read.map_err(|error| SettingsError::unreadable(&self.path, &error).to_string())?;
        if is_blank(&bytes) {
            return Err(format!(
                "{} is empty (a comment in it gives the defaults)",
                self.path.display()
            ));
        }
        let settings = Settings::parse(&bytes, &self.path).map_err(|error| error.to_string())?;
        tracing::info!("read the settings in {}", self.path.display());
        Ok(Some(settings))
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    path.metadata().ok().as_ref().map(Stamp::of)
}
