//! A request that has been let in: who sent it, and what its headers declare.

use std::sync::Arc;

use http::request::Parts;
use mcp_core::Revision;
use mcp_core::jsonrpc::RpcError;
use mcp_core::server::{Caller, Principal, Server};

use super::context::Peer;
use crate::headers::{PROTOCOL_VERSION, SESSION_ID};

#[derive(Clone)]
pub(super) struct Visitor {
    pub(super) request: Arc<Parts>,
    pub(super) principal: Option<Principal>,
    pub(super) peer: Option<Arc<Peer>>,
}

impl Visitor {
    /// Adds who and where the request is from to what the server is told.
    pub(super) fn introduce(self, caller: Caller) -> Caller {
        if let Some((peer, principal)) = self.peer.as_ref().zip(self.principal.as_ref()) {
            peer.set_owner(principal);
        }
        let caller = caller.with_principal(self.principal).attach_shared(self.request);
        self.peer.into_iter().fold(caller, Caller::attach_shared)
    }

    /// What the version header says. Of several that differ, a proxy may have believed any.
    pub(super) fn version(&self) -> Option<&str> {
        let mut values = self.request.headers.get_all(PROTOCOL_VERSION).into_iter();
        let first = values.next()?;
        let text = first.to_str().map_or("(not ASCII)", str::trim_ascii);
        Some(if values.all(|other| other == first) { text } else { "(several)" })
    }

    /// The revision that the version header names, if that is a modern one.
    pub(super) fn modern_revision(&self) -> Option<Revision> {
        self.version().and_then(Revision::parse).filter(|revision| revision.is_modern())
    }

    /// The revision that a legacy request declares. The header is younger than 2025-03-26, so none means that.
    pub(super) fn legacy_revision(&self, server: &Server) -> Result<Revision, RpcError> {
        let Some(name) = self.version() else { return Ok(Revision::V2025_03_26) };
        let revision = Revision::parse(name).filter(|revision| server.revisions().contains(revision));
        revision.ok_or_else(|| RpcError::unsupported_version(name, server.revisions()))
    }

    pub(super) fn session_id(&self) -> Option<&str> {
        let value = self.request.headers.get(SESSION_ID).filter(|value| !value.is_empty())?;
        Some(value.to_str().unwrap_or_default())
    }
}
