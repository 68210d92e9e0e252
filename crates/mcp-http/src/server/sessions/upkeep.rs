//! The one task of an endpoint with sessions. It ends those that have expired, and keeps alive those that have a
//! running call or an open stream here.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use mcp_core::lock;

use super::{SessionEnd, Sessions, run_hooks};

const LONGEST_TICK: Duration = Duration::from_secs(5);
const CONCURRENCY: usize = 32;

#[derive(Default)]
pub(super) struct Use {
    holders: usize,
    ticks: u128,
}

/// Keeps a session from expiring.
pub(in crate::server) struct InUse {
    sessions: Arc<Sessions>,
    id: Arc<str>,
}

impl Sessions {
    pub(in crate::server) fn hold(self: &Arc<Self>, id: &Arc<str>) -> InUse {
        self.start_upkeep();
        lock(&self.in_use).entry(id.clone()).or_default().holders += 1;
        InUse { sessions: self.clone(), id: id.clone() }
    }

    pub(super) fn start_upkeep(self: &Arc<Self>) {
        self.upkeep.start_once(|| run(Arc::downgrade(self), self.tick()));
    }

    fn tick(&self) -> Duration {
        LONGEST_TICK.min(self.options.limits.session_idle / 8)
    }

    async fn touch_those_in_use(&self) {
        let ticks_per_touch = (self.options.limits.session_idle / 4).as_nanos() / self.tick().as_nanos();
        let mut due = Vec::new();
        lock(&self.in_use).retain(|id, usage| {
            usage.ticks += 1;
            due.extend((usage.holders == 0 || usage.ticks % ticks_per_touch == 0).then(|| id.clone()));
            usage.holders > 0
        });
        let touch = |id: Arc<str>| async move {
            // The store has lost it, or we missed the news of its end.
            if let Ok(None) = self.touch(&id).await {
                let _unreachable = self.server.end_session(id).await;
            }
        };
        stream::iter(due).for_each_concurrent(CONCURRENCY, touch).await;
    }

    /// Ends the sessions that would vanish with this process.
    pub(in crate::server) async fn end_private(&self) {
        let end = |id| run_hooks(&self.options.on_end, (id, SessionEnd::Shutdown));
        stream::iter(self.private.take_all()).for_each_concurrent(CONCURRENCY, end).await;
    }

    async fn end_expired(self: Arc<Self>) {
        loop {
            let expired = self.stores.sessions.take_expired().await;
            let expired = expired.inspect_err(|error| tracing::warn!(%error, "could not look for expired sessions"));
            let Some(expired) = expired.ok().filter(|ids| !ids.is_empty()) else { return };
            stream::iter(expired).for_each_concurrent(CONCURRENCY, |id| self.ended(id, SessionEnd::Expired)).await;
        }
    }
}

/// The two jobs run side by side, so that a slow hook cannot let a busy session expire.
async fn run(sessions: Weak<Sessions>, tick: Duration) {
    let next_tick = async || {
        tokio::time::sleep(tick).await;
        sessions.upgrade()
    };
    let touching = async {
        while let Some(sessions) = next_tick().await {
            sessions.touch_those_in_use().await;
        }
    };
    let ending = async {
        while let Some(sessions) = next_tick().await {
            sessions.end_expired().await;
        }
    };
    tokio::join!(touching, ending);
}

/// A long use stays listed for one more touch, so that the idle time starts at its end.
impl Drop for InUse {
    fn drop(&mut self) {
        let mut in_use = lock(&self.sessions.in_use);
        let Some(usage) = in_use.get_mut(&self.id) else { return };
        usage.holders -= 1;
        if usage.holders == 0 && usage.ticks == 0 {
            in_use.remove(&self.id);
        }
    }
}
