//! Writes to a stream that cannot be polled.
//!
//! It has a thread of its own, because a write that is stuck in Tokio's pool would keep the process from exiting.

use std::fs::File;
use std::io::{self, Write};
use std::pin::Pin;
use std::sync::mpsc;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use tokio::io::AsyncWrite;
use tokio::sync::oneshot;

/// Small enough that a slow reader is seen to be reading.
const CHUNK_BYTES: usize = 64 << 10;

pub(super) struct BlockingWriter {
    chunks: mpsc::Sender<(Vec<u8>, oneshot::Sender<io::Result<()>>)>,
    under_way: Option<oneshot::Receiver<io::Result<()>>>,
}

impl BlockingWriter {
    pub(super) fn new(mut output: File) -> Self {
        let (chunks, to_write) = mpsc::channel::<(Vec<u8>, oneshot::Sender<_>)>();
        std::thread::spawn(move || to_write.iter().try_for_each(|(chunk, done)| done.send(output.write_all(&chunk))));
        Self { chunks, under_way: None }
    }
}

impl AsyncWrite for BlockingWriter {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        ready!(self.as_mut().poll_flush(cx))?;
        let (chunk, (done, under_way)) = (&bytes[..bytes.len().min(CHUNK_BYTES)], oneshot::channel());
        self.under_way = Some(under_way);
        Poll::Ready(self.chunks.send((chunk.to_vec(), done)).map(|()| chunk.len()).map_err(io::Error::other))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(under_way) = &mut self.under_way else { return Poll::Ready(Ok(())) };
        let written = ready!(under_way.poll_unpin(cx));
        self.under_way = None;
        Poll::Ready(written.map_err(io::Error::other)?)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}
