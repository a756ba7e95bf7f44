//! The frames between a host and its worker. They are private: both ends compare versions first.
//!
//! A frame is a header and a payload. A worker sends `HELLO`, then the ABI's messages with their
//! own kinds. The host sends `START`, then the other orders.

use std::borrow::Cow;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use crate::library::Start;
use crate::settings::Sandbox;

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Carries the worker's `VERSION`. This one frame must never change.
pub(super) const HELLO: u32 = 100;
/// Carries a [`Job`], as JSON.
pub(super) const START: u32 = 101;
/// Has the manifest's `max_calls` in place of a call.
pub(super) const LIMIT: u32 = 102;
/// Carries a `Request`, as `SUBSCRIBE` does.
pub(super) const CALL: u32 = 103;
pub(super) const SUBSCRIBE: u32 = 104;
pub(super) const CANCEL: u32 = 105;
pub(super) const STOP: u32 = 106;

/// What a worker is to run. Paths are `OsString`s, which serde carries even if they are not UTF-8.
#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) file: OsString,
    pub(crate) data_dir: Option<OsString>,
    pub(crate) sandbox: Option<Sandbox>,
    pub(crate) start: Start,
}

impl Job {
    pub(super) fn file(&self) -> PathBuf {
        self.file.clone().into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Header {
    pub(super) len: usize,
    pub(super) kind: u32,
    pub(super) call: u64,
}

impl Header {
    pub(super) const SIZE: usize = 16;

    pub(super) fn encode(call: u64, kind: u32, payload: &[u8]) -> [u8; Self::SIZE] {
        let len = u32::try_from(payload.len()).expect("`max_message` keeps frames under 4 GiB");
        (u128::from(len) | u128::from(kind) << 32 | u128::from(call) << 64).to_le_bytes()
    }

    pub(super) fn decode(bytes: [u8; Self::SIZE]) -> Self {
        let bits = u128::from_le_bytes(bytes);
        Self { len: bits as u32 as usize, kind: (bits >> 32) as u32, call: (bits >> 64) as u64 }
    }
}

/// Reads one frame and gives it to `take`. A payload longer than `most` allows for its kind is
/// refused as `InvalidData`, unread. One that is already buffered is not copied.
pub(super) async fn read_frame<T>(
    input: &mut (impl AsyncBufRead + Unpin),
    most: impl FnOnce(u32) -> usize,
    take: impl FnOnce(Header, Cow<'_, [u8]>) -> T,
) -> io::Result<T> {
    let mut header = [0; Header::SIZE];
    input.read_exact(&mut header).await?;
    let header = Header::decode(header);
    if header.len > most(header.kind) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    if header.len == 0 {
        return Ok(take(header, Cow::Borrowed(&[])));
    }
    if let Some(payload) = input.fill_buf().await?.get(..header.len) {
        let taken = take(header, payload.into());
        input.consume(header.len);
        return Ok(taken);
    }
    let mut payload = Vec::with_capacity(header.len);
    let mut rest = input.take(header.len as u64);
    while payload.len() < header.len {
        if rest.read_buf(&mut payload).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(take(header, payload.into()))
}
