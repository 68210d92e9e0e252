//! Lets a host's telemetry see the messages that pass no middleware: notifications, and asks.

use crate::Revision;
use crate::jsonrpc::RpcError;
use crate::server::{Caller, Server};

/// Attach one to a server. It is called as each such message begins.
#[doc(hidden)]
#[derive(Debug, Clone, Copy)]
pub struct Observer(pub fn(Observed<'_>) -> Option<Observation>);

/// Called at the end, with the client's error if it answered with one. For an ask that is given up, it is dropped.
#[doc(hidden)]
pub type Observation = Box<dyn FnOnce(Option<&RpcError>) + Send>;

#[doc(hidden)]
#[derive(Debug)]
pub struct Observed<'a> {
    /// `None` if the client made it up.
    pub method: Option<&'a str>,
    /// Whether it is ours, and not the peer's.
    pub is_sent: bool,
    pub revision: Revision,
    pub transport: &'static str,
    pub session_id: Option<&'a str>,
}

impl Server {
    pub(in crate::server) fn observe(
        &self,
        method: Option<&str>,
        is_sent: bool,
        caller: &Caller,
    ) -> Option<Observation> {
        self.attachments().get::<Observer>()?.0(Observed {
            method,
            is_sent,
            revision: caller.session.as_ref().map_or(Revision::LATEST, |session| session.revision),
            transport: caller.transport(),
            session_id: caller.session_id.as_deref().filter(|_| !caller.connected),
        })
    }
}
