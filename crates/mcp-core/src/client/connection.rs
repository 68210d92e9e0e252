//! The seam between the client and what carries its messages.
//!
//! A [`Transport`] is all that a two-way stream needs. These traits are for carriers that treat each request on its
//! own, as HTTP does, or that can connect again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::stream::OneStream;
use super::{Inbox, RawRequest};
use crate::jsonrpc::{Frame, RawResult, RequestId};
use crate::schema::HeaderParam;
use crate::transport::Transport;
use crate::{BoxFuture, Result};

/// What [`ClientBuilder::connect`](super::ClientBuilder::connect) takes.
///
/// `Marker` only keeps the implementations apart, and lets another crate add one for a foreign type such as `&str`.
#[diagnostic::on_unimplemented(
    message = "a client cannot connect to `{Self}`",
    note = "use a `Transport`, a `ChildProcess`, a `Command` or a `Connector`; a URL needs the `http-client` feature of `mcp`, or `use mcp_http as _;`"
)]
pub trait IntoConnector<Marker> {
    /// Checks the address. Nothing is opened yet.
    fn into_connector(self) -> Result<Box<dyn Connector>>;
}

/// The markers of [`IntoConnector`].
#[doc(hidden)]
pub mod via {
    /// For a [`Connector`](super::Connector).
    #[derive(Debug)]
    pub enum Connector {}
    /// For a [`Transport`](crate::transport::Transport).
    #[derive(Debug)]
    pub enum Transport {}
    /// For a command.
    #[derive(Debug)]
    pub enum Command {}
}

impl<C: Connector> IntoConnector<via::Connector> for C {
    fn into_connector(self) -> Result<Box<dyn Connector>> {
        Ok(Box::new(self))
    }
}

impl<T: Transport> IntoConnector<via::Transport> for T {
    fn into_connector(self) -> Result<Box<dyn Connector>> {
        Ok(Box::new(OneStream::new(self)))
    }
}

/// Opens connections to one server.
pub trait Connector: Send + Sync + 'static {
    /// Opens a connection that hands what it receives to `inbox`, within the session `session_id` if one is given.
    fn open(&self, inbox: Inbox, session_id: Option<&str>) -> Result<Arc<dyn Connection>>;

    /// Whether a connection that was lost may be replaced.
    fn reconnects(&self) -> bool;

    /// Whether the carrier is known to predate `server/discover`, so that no probe is sent.
    fn is_legacy(&self) -> bool {
        false
    }
}

impl Connector for Box<dyn Connector> {
    fn open(&self, inbox: Inbox, session_id: Option<&str>) -> Result<Arc<dyn Connection>> {
        (**self).open(inbox, session_id)
    }

    fn reconnects(&self) -> bool {
        (**self).reconnects()
    }

    fn is_legacy(&self) -> bool {
        (**self).is_legacy()
    }
}

/// Carries the messages of one process or one session. Dropping it must release all that it holds.
pub trait Connection: Send + Sync + 'static {
    /// Sends a request. Gives its result, or `None` if that will come through the inbox.
    fn request<'a>(&'a self, request: &'a Outgoing<'a>) -> BoxFuture<'a, Result<Option<RawResult>>>;

    /// Sends a notification, or a response if there is no `method`.
    fn send<'a>(&'a self, method: Option<&'a str>, frame: Frame) -> BoxFuture<'a, Result<()>>;

    /// Sends `notifications/cancelled` without waiting, unless dropping the request has said as much.
    fn cancel(&self, notification: Frame);

    /// Ends the connection, within a bounded time.
    fn close(&self) -> BoxFuture<'_, ()>;

    /// Called when a legacy handshake is complete.
    fn initialized(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// Whether a legacy server can send notifications outside of any request.
    fn hears_notifications(&self) -> bool {
        true
    }

    /// Whether this is HTTP, which mirrors arguments into headers.
    fn is_http(&self) -> bool {
        false
    }

    /// The id of the legacy session, if the server gave one.
    fn session_id(&self) -> Option<String> {
        None
    }

    /// A number that changes whenever the credentials do. Private results are cached under it.
    fn credentials_version(&self) -> u64 {
        0
    }
}

/// A request that is ready for the wire.
#[derive(Debug)]
pub struct Outgoing<'a> {
    /// The id that the response will carry.
    pub id: RequestId,
    /// The encoded message.
    pub frame: Frame,
    /// What was encoded.
    pub request: &'a RawRequest,
    /// The arguments that the called tool wants mirrored into headers.
    pub header_params: &'a [HeaderParam],
    pub(super) sent: AtomicBool,
}

impl Outgoing<'_> {
    /// Notes that the server may have the request, so that it is cancelled if the caller stops waiting.
    pub fn mark_sent(&self) {
        self.sent.store(true, Ordering::Relaxed);
    }
}
