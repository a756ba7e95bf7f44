//! Stops a listener from taking new connections, while those that it has begun complete.

use std::io;
use std::time::Duration;

use socket2::{SockFilter, SockRef};
use tokio::net::TcpListener;

/// Drops each SYN, whose sender tries again and is then refused. Without this, a connection made
/// between the last `accept` and `close` is reset with its request sent.
///
/// Returns how long to go on accepting, for handshakes that are under way.
pub(super) fn ignore_new_connections(listener: &TcpListener) -> io::Result<Duration> {
    // Classic BPF, over the TCP header.
    const LOAD_BYTE: u16 = 0x30;
    const JUMP_IF_SET: u16 = 0x45;
    const KEEP_BYTES: u16 = 0x06;
    const FLAGS_OFFSET: u32 = 13;
    const SYN: u32 = 0x02;
    SockRef::from(listener).attach_filter(&[
        SockFilter::new(LOAD_BYTE, 0, 0, FLAGS_OFFSET),
        SockFilter::new(JUMP_IF_SET, 0, 1, SYN),
        SockFilter::new(KEEP_BYTES, 0, 0, 0),
        SockFilter::new(KEEP_BYTES, 0, 0, u32::MAX),
    ])?;
    Ok(Duration::from_millis(50))
}
