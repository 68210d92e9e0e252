//! What a store of legacy sessions does.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mcp_core::BoxFuture;
use mcp_core::server::{Session, SessionChange};
use serde::{Deserialize, Serialize};

use super::{StoreResult, decode_versioned};

const FORMAT: u32 = 1;

/// Keeps legacy sessions until they are removed or have been idle too long.
///
/// Every request reads its session's record, so subscriptions, which may be thousands, are kept beside it and not in it.
pub trait SessionStore: Send + Sync + 'static {
    /// Stores a new session that expires after `idle`. Returns false if there are `max_sessions` already.
    /// Expired sessions may count until they have been [taken](Self::take_expired).
    fn create<'a>(
        &'a self,
        id: &'a Arc<str>,
        record: SessionRecord,
        idle: Duration,
        max_sessions: usize,
    ) -> BoxFuture<'a, StoreResult<bool>>;

    /// Reads a session that has not expired, and makes it expire `idle` from now.
    fn touch<'a>(&'a self, id: &'a str, idle: Duration) -> BoxFuture<'a, StoreResult<Option<SessionRecord>>>;

    /// Applies `change` without losing a concurrent one. A session that is gone stays gone.
    /// Returns false, and changes nothing, if the session would have more than `max_subscriptions`.
    fn update<'a>(
        &'a self,
        id: &'a str,
        change: SessionChange,
        max_subscriptions: usize,
    ) -> BoxFuture<'a, StoreResult<bool>>;

    /// The URIs that a session has subscribed to.
    fn subscriptions<'a>(&'a self, id: &'a str) -> BoxFuture<'a, StoreResult<BTreeSet<String>>>;

    /// Removes a session, and returns whether it was there. Of concurrent callers, one is told so.
    fn remove<'a>(&'a self, id: &'a str) -> BoxFuture<'a, StoreResult<bool>>;

    /// Removes some or all of the expired sessions. Each id goes to one caller.
    fn take_expired(&self) -> BoxFuture<'_, StoreResult<Vec<Arc<str>>>>;
}

/// A stored session.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionRecord {
    /// The [stored owner](mcp_core::server::Principal::stored_owner) of the principal who opened it, and who alone
    /// may use it.
    pub owner: Option<Arc<str>>,
    /// What the client has said.
    pub session: Arc<Session>,
}

impl SessionRecord {
    /// The record of `session`.
    pub fn new(owner: Option<Arc<str>>, session: impl Into<Arc<Session>>) -> Self {
        Self { owner, session: session.into() }
    }

    /// The stored form, which every later release reads.
    pub fn encode(&self) -> Bytes {
        #[derive(Serialize)]
        struct Stored<'a> {
            version: u32,
            owner: &'a Option<Arc<str>>,
            session: &'a Session,
        }
        let stored = Stored { version: FORMAT, owner: &self.owner, session: &self.session };
        serde_json::to_vec(&stored).expect("a session always encodes").into()
    }

    /// Reads what [`Self::encode`] wrote, and refuses the form of a later release.
    pub fn decode(bytes: &[u8]) -> StoreResult<Self> {
        decode_versioned("session", FORMAT, bytes)
    }
}
