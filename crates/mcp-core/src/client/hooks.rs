//! Where other crates join in: around each request, and around each whole call.

use std::fmt;

use super::link::Link;
use super::{Client, RawRequest};
use crate::jsonrpc::{RawResult, RequestId};
use crate::server::{Observation, Observed};
use crate::types::ClientCapabilities;
use crate::{BoxFuture, Result, Revision};

/// Wraps every request that goes on the wire, the handshake and each input round included.
///
/// A result from the cache passes no middleware, so do not use one to make a client act for several users.
pub trait ClientMiddleware: Send + Sync + 'static {
    /// Handles `request`, usually by passing it to `next`.
    fn handle<'a>(&'a self, request: RawRequest, next: Next<'a>) -> BoxFuture<'a, Result<RawResult>>;

    /// For telemetry: a notification is about to be sent. If that fails, the observation is dropped.
    #[doc(hidden)]
    fn observe(&self, _notification: Observed<'_>) -> Option<Observation> {
        None
    }
}

/// The middleware that is left, and then the wire.
pub struct Next<'a> {
    pub(super) link: &'a Link,
    pub(super) id: u64,
    pub(super) rest: &'a [Box<dyn ClientMiddleware>],
}

impl Next<'_> {
    /// Sends `request` on.
    pub async fn run(self, request: RawRequest) -> Result<RawResult> {
        match self.rest.split_first() {
            Some((middleware, rest)) => middleware.handle(request, Next { rest, ..self }).await,
            None => self.link.exchange(self.id, &request).await,
        }
    }

    /// The id that the request will have.
    pub fn id(&self) -> RequestId {
        self.id.into()
    }

    /// The revision in use, or the one that the handshake proposes.
    pub fn revision(&self) -> Revision {
        self.link.server.revision
    }

    /// `tcp` for HTTP and otherwise `pipe`, as OpenTelemetry names them.
    pub fn transport(&self) -> &'static str {
        self.link.transport()
    }

    /// The id of the legacy HTTP session, if there is one.
    pub fn session_id(&self) -> Option<String> {
        self.link.connection.session_id()
    }
}

impl fmt::Debug for Next<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Next").field("id", &self.id).finish_non_exhaustive()
    }
}

/// Adds a protocol extension to a client. [`Call::once`](super::Call::once) passes all extensions by.
pub trait ClientExtension: Send + Sync + 'static {
    /// Adds what the client declares when it speaks `revision`.
    fn declare(&self, capabilities: &mut ClientCapabilities, revision: Revision) {
        let _ = (capabilities, revision);
    }

    /// Runs once for each call, before its first request. Calls that this makes pass here too.
    fn prepare<'a>(&'a self, client: &'a Client, request: &'a mut RawRequest) -> BoxFuture<'a, Result<()>> {
        let _ = (client, request);
        Box::pin(async { Ok(()) })
    }

    /// Whether [`finish`](Self::finish) is to get this result. A result with no type counts as `complete`.
    fn claims(&self, request: &RawRequest, result_type: &str) -> bool {
        let _ = (request, result_type);
        false
    }

    /// Turns a claimed result into the call's own. No timeout runs meanwhile, and dropping the call drops this.
    fn finish<'a>(
        &'a self,
        client: &'a Client,
        request: &'a RawRequest,
        result: RawResult,
    ) -> BoxFuture<'a, Result<RawResult>> {
        let _ = (client, request);
        Box::pin(async { Ok(result) })
    }
}
