//! Stopping a server without losing replies.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use tokio::sync::Notify;

use super::Server;

#[derive(Default)]
pub(super) struct Activity {
    running: AtomicUsize,
    stopping: AtomicBool,
    /// Whoever runs out of patience first cancels the calls, and the others must not take that for an orderly end.
    overran: AtomicBool,
    changed: Notify,
}

impl Server {
    /// Refuses new requests as busy, ends listen streams gracefully, and waits for running calls and their
    /// clean-up. It returns false if some were still running after [`Limits::shutdown_drain`](super::Limits).
    pub async fn shutdown(&self) -> bool {
        self.begin_shutdown();
        self.drained().await
    }

    /// Begins [`Self::shutdown`] without waiting.
    pub fn begin_shutdown(&self) {
        let activity = &self.0.activity;
        activity.stopping.store(true, SeqCst);
        activity.changed.notify_waiters();
        self.0.hub.close_listeners();
    }

    /// Whether [`Self::shutdown`] has begun.
    pub fn is_stopping(&self) -> bool {
        self.0.activity.stopping.load(SeqCst)
    }

    /// Ends when [`Self::shutdown`] begins.
    pub async fn stopping(&self) {
        self.wait_until(|| self.is_stopping()).await;
    }

    pub(super) async fn drained(&self) -> bool {
        let activity = &self.0.activity;
        if tokio::time::timeout(self.limits().shutdown_drain, self.idle()).await.is_err() {
            activity.overran.store(true, SeqCst);
        }
        !activity.overran.load(SeqCst)
    }

    /// Ends when nothing is running, once shutdown has begun.
    pub(super) async fn idle(&self) {
        self.wait_until(|| self.0.activity.running.load(SeqCst) == 0).await;
    }

    /// Makes [`Self::shutdown`] wait for work outside any request, until the guard is dropped.
    pub fn track(&self) -> Running {
        self.0.activity.running.fetch_add(1, SeqCst);
        Running(self.clone())
    }

    async fn wait_until(&self, condition: impl Fn() -> bool) {
        loop {
            let changed = self.0.activity.changed.notified();
            if condition() {
                return;
            }
            changed.await;
        }
    }
}

/// Work that shutdown waits for. See [`Server::track`].
#[derive(Debug)]
#[must_use = "the work counts only while this is held"]
pub struct Running(Server);

impl Drop for Running {
    fn drop(&mut self) {
        let activity = &self.0.0.activity;
        if activity.running.fetch_sub(1, SeqCst) == 1 && self.0.is_stopping() {
            activity.changed.notify_waiters();
        }
    }
}
