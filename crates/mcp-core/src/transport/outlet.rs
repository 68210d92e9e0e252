//! The queue in front of a connection's writer. Many tasks send; one writes them out in batches.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Poll;

use futures_util::{Stream, StreamExt};
use tokio::sync::Notify;

use super::MessageWriter;
use crate::jsonrpc::Frame;
use crate::util::lock;

/// Senders wait, and a server stops reading, while this much is unwritten.
const FULL_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Outlet {
    queue: Mutex<Queue>,
    /// Follows the queue, and is read without its lock.
    full: AtomicBool,
    filled: Notify,
    drained: Notify,
}

#[derive(Default)]
struct Queue {
    frames: Vec<Frame>,
    /// Includes the batch that is being written.
    unwritten_bytes: usize,
    closed: bool,
}

impl Outlet {
    /// Queues `frame` however full the queue is. It is dropped if the outlet has closed.
    pub(crate) fn push(&self, frame: Frame) {
        let mut queue = lock(&self.queue);
        if queue.closed {
            return;
        }
        queue.unwritten_bytes += frame.len();
        queue.frames.push(frame);
        if queue.unwritten_bytes >= FULL_BYTES {
            self.full.store(true, SeqCst);
        }
        if queue.frames.len() == 1 {
            self.filled.notify_one();
        }
    }

    /// Waits until the peer has read enough of what was queued, or the outlet has closed.
    pub(crate) async fn room(&self) {
        while self.is_full() {
            let mut drained = pin!(self.drained.notified());
            drained.as_mut().enable();
            if self.is_full() {
                drained.await;
            }
        }
    }

    /// The next of `messages`, which are not polled while the queue is full. So replies that nobody reads are not made.
    pub(crate) async fn next_of<S: Stream + Unpin>(&self, messages: &mut S) -> Option<S::Item> {
        loop {
            let unless_full =
                poll_fn(|cx| if self.is_full() { Poll::Ready(None) } else { messages.poll_next_unpin(cx).map(Some) });
            match unless_full.await {
                Some(next) => return next,
                None => Box::pin(self.room()).await,
            }
        }
    }

    /// Lets [`Self::write_to`] finish once the queue is empty.
    pub(crate) fn close(&self) {
        self.relieve(|queue| queue.closed = true);
        self.filled.notify_one();
    }

    /// Writes until the outlet is closed or the writer fails.
    pub(crate) async fn write_to(&self, mut writer: impl MessageWriter) -> io::Result<()> {
        while let Some(frames) = self.next_batch().await {
            let bytes: usize = frames.iter().map(Frame::len).sum();
            writer.write(frames).await.inspect_err(|_| self.close())?;
            self.relieve(|queue| queue.unwritten_bytes -= bytes);
        }
        writer.close().await
    }

    async fn next_batch(&self) -> Option<Vec<Frame>> {
        loop {
            {
                let mut queue = lock(&self.queue);
                if !queue.frames.is_empty() {
                    return Some(std::mem::take(&mut queue.frames));
                }
                if queue.closed {
                    return None;
                }
            }
            self.filled.notified().await;
        }
    }

    fn relieve(&self, change: impl FnOnce(&mut Queue)) {
        let mut queue = lock(&self.queue);
        change(&mut queue);
        if (queue.closed || queue.unwritten_bytes < FULL_BYTES) && self.full.swap(false, SeqCst) {
            self.drained.notify_waiters();
        }
    }

    fn is_full(&self) -> bool {
        self.full.load(SeqCst)
    }
}
