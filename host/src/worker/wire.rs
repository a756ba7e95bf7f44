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

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use tokio::io::BufReader;

    use super::*;
    use crate::seeded;

    const MOST: usize = 300;

    /// The frames of a stream that arrives `chunk` bytes at a time, and the error that ends it.
    fn decode(bytes: &[u8], chunk: usize) -> (Vec<(u64, u32, Vec<u8>)>, io::ErrorKind) {
        let (mut input, mut frames) = (BufReader::with_capacity(chunk, bytes), Vec::new());
        loop {
            let frame = read_frame(
                &mut input,
                |_| MOST,
                |header, payload| (header.call, header.kind, payload.into()),
            );
            match frame.now_or_never().expect("it waits for nothing") {
                Ok(frame) => frames.push(frame),
                Err(error) => return (frames, error.kind()),
            }
        }
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn frames_survive_any_split_and_any_bytes_after_them_end_in_an_error(
            frames in vec((any::<u64>(), any::<u32>(), vec(any::<u8>(), 0..=MOST)), 0..4),
            noise in vec(prop_oneof![3 => Just(0), 1 => any::<u8>()], 0..80),
            chunk in 1..400usize,
        ) {
            let encode = |(call, kind, payload): &(u64, u32, Vec<u8>)| {
                [&Header::encode(*call, *kind, payload)[..], payload].concat()
            };
            let bytes: Vec<u8> = frames.iter().flat_map(encode).chain(noise).collect();

            let (decoded, end) = decode(&bytes, chunk);

            prop_assert!(decoded.starts_with(&frames));
            prop_assert!(bytes.starts_with(&decoded.iter().flat_map(encode).collect::<Vec<_>>()));
            prop_assert!(decoded.iter().all(|(.., payload)| payload.len() <= MOST));
            prop_assert!(matches!(end, io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof));
        }
    }
}
