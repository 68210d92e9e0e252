//! The default session store.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::{FutureExt, future};
use mcp_core::server::SessionChange;
use mcp_core::{BoxFuture, lock};
use tokio::time::Instant;

use super::{SessionRecord, SessionStore, StoreResult};

/// Keeps sessions in this process. Clones share them.
#[derive(Debug, Clone, Default)]
pub struct MemorySessionStore(Arc<Mutex<HashMap<Arc<str>, Entry>>>);

#[derive(Debug)]
struct Entry {
    record: SessionRecord,
    subscriptions: BTreeSet<String>,
    used: Instant,
    idle: Duration,
}

impl Entry {
    fn is_expired(&self, now: Instant) -> bool {
        now - self.used >= self.idle
    }

    fn apply(&mut self, change: SessionChange, max_subscriptions: usize) -> bool {
        match change {
            SessionChange::Subscribe(uri) if self.subscriptions.len() < max_subscriptions => {
                _ = self.subscriptions.insert(uri)
            }
            SessionChange::Subscribe(uri) => return self.subscriptions.contains(&uri),
            SessionChange::Unsubscribe(uri) => _ = self.subscriptions.remove(&uri),
            SessionChange::LogLevel(level) => Arc::make_mut(&mut self.record.session).log_level = Some(level),
        }
        true
    }
}

impl MemorySessionStore {
    pub(in crate::server) fn take_all(&self) -> Vec<Arc<str>> {
        lock(&self.0).drain().map(|(id, _)| id).collect()
    }
}

impl SessionStore for MemorySessionStore {
    fn create<'a>(
        &'a self,
        id: &'a Arc<str>,
        record: SessionRecord,
        idle: Duration,
        max_sessions: usize,
    ) -> BoxFuture<'a, StoreResult<bool>> {
        let mut sessions = lock(&self.0);
        let has_room = sessions.len() < max_sessions;
        if has_room {
            sessions.insert(id.clone(), Entry { record, subscriptions: BTreeSet::new(), used: Instant::now(), idle });
        }
        future::ok(has_room).boxed()
    }

    fn touch<'a>(&'a self, id: &'a str, idle: Duration) -> BoxFuture<'a, StoreResult<Option<SessionRecord>>> {
        let now = Instant::now();
        let record = lock(&self.0).get_mut(id).filter(|entry| !entry.is_expired(now)).map(|entry| {
            (entry.used, entry.idle) = (now, idle);
            entry.record.clone()
        });
        future::ok(record).boxed()
    }

    fn update<'a>(
        &'a self,
        id: &'a str,
        change: SessionChange,
        max_subscriptions: usize,
    ) -> BoxFuture<'a, StoreResult<bool>> {
        future::ok(lock(&self.0).get_mut(id).is_none_or(|entry| entry.apply(change, max_subscriptions))).boxed()
    }

    fn subscriptions<'a>(&'a self, id: &'a str) -> BoxFuture<'a, StoreResult<BTreeSet<String>>> {
        future::ok(lock(&self.0).get(id).map(|entry| entry.subscriptions.clone()).unwrap_or_default()).boxed()
    }

    fn remove<'a>(&'a self, id: &'a str) -> BoxFuture<'a, StoreResult<bool>> {
        future::ok(lock(&self.0).remove(id).is_some()).boxed()
    }

    fn take_expired(&self) -> BoxFuture<'_, StoreResult<Vec<Arc<str>>>> {
        let now = Instant::now();
        let expired = lock(&self.0).extract_if(|_, entry| entry.is_expired(now)).map(|(id, _)| id).collect();
        future::ok(expired).boxed()
    }
}
