//! What a legacy client said in `initialize` and since. It supplies the context that a modern request carries itself.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Server;
use crate::json::RawJson;
use crate::jsonrpc::{Request, RpcError};
use crate::types::{InitializeParams, LoggingLevel};
use crate::{BoxError, BoxFuture, Revision};

/// The record of one legacy client. It holds no connection and no task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Session {
    /// The revision that was agreed.
    pub revision: Revision,
    /// The client's capabilities, kept as text so that an idle session stays small.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capabilities: Option<RawJson>,
    /// How the client names itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_info: Option<RawJson>,
    /// The least severe log message that it wants. Until it says, it gets none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_level: Option<LoggingLevel>,
    /// The URIs that it has subscribed to.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub subscriptions: BTreeSet<String>,
}

impl Session {
    /// A client of which only the revision is known.
    pub fn new(revision: Revision) -> Self {
        Self { revision, capabilities: None, client_info: None, log_level: None, subscriptions: BTreeSet::new() }
    }

    /// Records what the client asked for.
    pub fn apply(&mut self, change: SessionChange) {
        match change {
            SessionChange::LogLevel(level) => self.log_level = Some(level),
            SessionChange::Subscribe(uri) => drop(self.subscriptions.insert(uri)),
            SessionChange::Unsubscribe(uri) => drop(self.subscriptions.remove(&uri)),
        }
    }
}

/// Something that a legacy client asked the server to remember.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SessionChange {
    /// `logging/setLevel`.
    LogLevel(LoggingLevel),
    /// `resources/subscribe`.
    Subscribe(String),
    /// `resources/unsubscribe`.
    Unsubscribe(String),
}

/// Where a transport keeps its sessions.
#[doc(hidden)]
pub trait SessionKeeper: Send + Sync + 'static {
    /// Applies `change` to the session `id`, without losing a concurrent change.
    /// Returns false if the session would have more than `max_subscriptions`.
    fn update<'a>(&'a self, id: &'a Arc<str>, change: SessionChange) -> BoxFuture<'a, Result<bool, BoxError>>;
}

impl Server {
    /// The session that an `initialize` request opens. Dispatch the request with it to get the response.
    #[doc(hidden)]
    pub fn negotiate(&self, initialize: &Request) -> Result<Session, RpcError> {
        let params: InitializeParams = initialize.params.parse_short()?;
        let mut offered = self.revisions().iter().copied().filter(|revision| !revision.is_modern());
        let requested = offered.clone().find(|revision| revision.as_str() == params.protocol_version);
        let revision = requested
            .or_else(|| offered.next())
            .ok_or_else(|| RpcError::unsupported_version(&params.protocol_version, self.revisions()))?;
        Ok(Session {
            capabilities: RawJson::new(&params.capabilities).ok(),
            client_info: RawJson::new(&params.client_info).ok(),
            ..Session::new(revision)
        })
    }
}
