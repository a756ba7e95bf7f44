//! Polls pipes and sockets, which is what clients start a server with, so no message changes thread.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::pin::Pin;
use std::task::{Context, Poll};

use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

use super::{Reader, Writer, threads};

pub(super) fn reader(file: File) -> io::Result<Reader> {
    let kind = file.metadata()?.file_type();
    if kind.is_fifo() {
        Ok(Box::pin(Polled::new(file, pipe::Receiver::from_owned_fd)?))
    } else if kind.is_socket() {
        Ok(Box::pin(Polled::new(file, socket)?))
    } else {
        threads::reader(file)
    }
}

pub(super) fn writer(file: File) -> io::Result<Writer> {
    let kind = file.metadata()?.file_type();
    if kind.is_fifo() {
        // A large result then passes in fewer turns. Only what is used takes memory.
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(&file, 1 << 20);
        Ok(Box::pin(Polled::new(file, pipe::Sender::from_owned_fd)?))
    } else if kind.is_socket() {
        Ok(Box::pin(Polled::new(file, socket)?))
    } else {
        threads::writer(file)
    }
}

fn socket(descriptor: OwnedFd) -> io::Result<UnixStream> {
    UnixStream::from_std(descriptor.into())
}

/// A stream that is non-blocking until dropped. A shell may share it, and use it next.
struct Polled<S: AsFd> {
    stream: S,
    flags: OFlags,
}

impl<S: AsFd> Polled<S> {
    fn new(file: File, register: fn(OwnedFd) -> io::Result<S>) -> io::Result<Self> {
        let flags = fcntl_getfl(&file)?;
        fcntl_setfl(&file, flags | OFlags::NONBLOCK)?;
        Ok(Self { stream: register(file.into())?, flags })
    }
}

impl<S: AsFd> Drop for Polled<S> {
    fn drop(&mut self) {
        // Only the stream that set the flag clears it: stdin and stdout may be one socket.
        if !self.flags.contains(OFlags::NONBLOCK) {
            let _ = fcntl_setfl(&self.stream, self.flags);
        }
    }
}

impl<S: AsFd + AsyncRead + Unpin> AsyncRead for Polled<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl<S: AsFd + AsyncWrite + Unpin> AsyncWrite for Polled<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
