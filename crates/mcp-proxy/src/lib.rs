//! A proxy between one client, the *host*, and one *upstream* server. Each may speak any revision.
//!
//! ```no_run
//! # async fn example(server: impl mcp_core::client::Connector) -> mcp_core::Result<()> {
//! mcp_proxy::Proxy::new(server)?.serve_stdio().await
//! # }
//! ```
//!
//! The host's first request opens the upstream connection, so each end is told what the other can do. The core's
//! server and client do the translating. A request is never sent again unless upstream refused it unrun.

mod calls;
mod changes;
mod flight;
mod inbox;
mod mirror;
mod opening;
mod relay;
mod session;
mod subscriptions;
mod topic;
mod upstream;

use std::fmt;

use mcp_core::client::{ClientBuilder, Connector, IntoConnector};
use mcp_core::server::{Caller, ServerBuilder};
use mcp_core::transport::{Transport, stdio};
use mcp_core::{Result, lock};

use crate::opening::Opening;
use crate::relay::Relay;
use crate::upstream::Upstream;

/// Serves another server to one host, over a connection that is that host's alone.
#[must_use]
pub struct Proxy {
    connector: Box<dyn Connector>,
    client: Adjust<ClientBuilder>,
    server: Adjust<ServerBuilder>,
}

type Adjust<Builder> = Box<dyn FnOnce(Builder) -> Builder + Send>;

impl Proxy {
    /// `upstream` is anything that [`ClientBuilder::connect`] takes. Nothing is opened yet.
    pub fn new<Marker>(upstream: impl IntoConnector<Marker>) -> Result<Self> {
        Ok(Self { connector: upstream.into_connector()?, client: Box::new(|same| same), server: Box::new(|same| same) })
    }

    /// Changes the client that faces upstream: its revision, limits or middleware.
    pub fn client(self, adjust: impl FnOnce(ClientBuilder) -> ClientBuilder + Send + 'static) -> Self {
        Self { client: Box::new(|builder| adjust((self.client)(builder))), ..self }
    }

    /// Changes the server that faces the host: its middleware, or its limits but for the size of a message.
    pub fn server(self, adjust: impl FnOnce(ServerBuilder) -> ServerBuilder + Send + 'static) -> Self {
        Self { server: Box::new(|builder| adjust((self.server)(builder))), ..self }
    }

    /// Serves the program that started this one, until it closes our input.
    pub async fn serve_stdio(self) -> Result<()> {
        self.serve_as(stdio()?, true).await
    }

    /// Serves the host at the other end of `transport`, until it closes the connection.
    ///
    /// This host may be a stranger, so why upstream cannot be reached is logged, and the host gets only an id.
    pub async fn serve(self, transport: impl Transport) -> Result<()> {
        self.serve_as(transport, false).await
    }

    async fn serve_as(self, transport: impl Transport, is_local: bool) -> Result<()> {
        let (reader, writer) = transport.split(mcp_core::MessageLimits::default().max_bytes);
        let Some(opening) = Opening::read(reader, writer).await? else { return Ok(()) };
        let upstream = match Upstream::connect(self.connector, opening.host(), self.client).await {
            Ok(upstream) => upstream,
            Err(error) => {
                opening.refuse(&relay::failure(&error, is_local)).await?;
                return Err(error);
            }
        };
        let client = upstream.client.clone();
        let caller = if is_local { Caller::local() } else { Caller::default() };
        let served = match (self.server)(Relay::server(upstream, opening.hung_up())).build() {
            Ok(server) => server.serve_as(opening, caller).await,
            Err(error) => Err(error),
        };
        client.close().await;
        served
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Proxy").finish_non_exhaustive()
    }
}
