//! A server that runs: it accepts connections, and winds them down at shutdown without failing a request.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper_util::rt::TokioTimer;
use hyper_util::server::conn::auto;
use mcp_core::server::Intake;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::SetOnce;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use super::activity::{Activity, LargeBuffers, Phase};
use super::bursts::{self, Bursts};
use super::connection::{Connection, LINGER};
use super::connections::Connections;
use super::descriptors;
use super::window::Streams;
use crate::server::HttpLimits;
use crate::server::context::Peer;
use crate::server::route::Route;

/// Gives other connections time to close after a connection could not be accepted.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// How often a server whose port has closed looks at its connections.
const POLL: Duration = Duration::from_millis(20);
/// About what hyper allows on HTTP/1.1. Its 16 KiB for HTTP/2 is too little for some tokens and mirrored URIs.
const MAX_HEADER_BYTES: u32 = 400 << 10;

pub(super) struct App {
    pub(super) route: Arc<Route>,
    pub(super) others: Router,
    pub(super) protocols: auto::Builder<Streams>,
    pub(super) port_closed: SetOnce<()>,
    large_buffers: LargeBuffers,
}

impl App {
    pub(super) fn new(route: Arc<Route>, others: Router) -> Arc<Self> {
        let HttpLimits { header_timeout: patience, write_timeout, .. } = route.endpoint.options.limits;
        // With hyper's 200, a client's listen streams and open asks could leave no stream for its answers.
        let streams =
            u32::try_from(route.endpoint.server.limits().max_running_requests.saturating_mul(2).max(200)).ok();
        let mut protocols = auto::Builder::new(Streams { write_timeout });
        // hyper's timeout for headers also runs between requests, where a connection must be allowed much longer.
        protocols.http1().header_read_timeout(None);
        protocols.http2().timer(TokioTimer::new()).keep_alive_interval(patience).keep_alive_timeout(patience);
        protocols.http2().max_concurrent_streams(streams).max_header_list_size(MAX_HEADER_BYTES);
        Arc::new(Self { route, others, protocols, port_closed: SetOnce::new(), large_buffers: LargeBuffers::default() })
    }

    pub(super) fn limits(&self) -> &HttpLimits {
        &self.route.endpoint.options.limits
    }

    /// Serves until the server has shut down. `delay` is how long it goes on as before once the server has retired.
    pub(super) async fn serve(self: Arc<Self>, listener: TcpListener, delay: Duration) {
        let endpoint = &self.route.endpoint;
        let server = &endpoint.server;
        let max_connections = self.limits().max_connections;
        let wanted = max_connections.saturating_add(server.limits().max_listen_streams);
        let mut connections = Connections::new(max_connections, descriptors::available(wanted));
        let intake = server.intake();
        let serving = async {
            self.accept_until(&listener, &mut connections, intake.time_to_close(delay)).await;
            self.close_port(listener, &mut connections);
            self.wind_down(&mut connections, intake).await;
        };
        let out_of_time = async {
            server.stopping().await;
            sleep(server.limits().shutdown_drain).await;
        };
        let bounded = async {
            tokio::select! {
                () = serving => {}
                () = out_of_time => {}
            }
        };
        let shutdown = async {
            server.stopping().await;
            endpoint.shutdown().await
        };
        tokio::join!(bounded, shutdown);
    }

    async fn accept_until(self: &Arc<Self>, listener: &TcpListener, connections: &mut Connections, end: impl Future) {
        let mut end = pin!(end);
        let (mut bursts, mut looks) = (Bursts::default(), interval(bursts::INTERVAL));
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let accepted = tokio::select! {
                biased;
                _ = &mut end => return,
                _ = looks.tick() => {
                    bursts.observe(&self.route.endpoint.server, connections.count());
                    continue;
                }
                Some(()) = connections.next_closed() => continue,
                () = self.large_buffers.next_multiplexed() => {
                    connections.count_multiplexed();
                    continue;
                }
                accepted = listener.accept() => accepted,
            };
            match accepted {
                Ok((socket, peer)) => {
                    connections.pace().await;
                    self.open(socket, peer, connections);
                }
                Err(error) => {
                    tracing::warn!(%error, "could not accept a connection");
                    if descriptors::have_run_out(&error) {
                        connections.free_descriptors().await;
                    }
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    fn open(self: &Arc<Self>, socket: TcpStream, peer: SocketAddr, connections: &mut Connections) {
        let peer = Arc::new(Peer::new(peer));
        let activity = Arc::new(Activity::new(self.large_buffers.clone()));
        connections.add(peer.clone(), activity.clone(), Connection::serve(self.clone(), socket, peer, activity));
    }

    /// Closing a port resets the connections that the system has accepted on our behalf, so those are taken first.
    fn close_port(self: &Arc<Self>, listener: TcpListener, connections: &mut Connections) {
        let last: Vec<_> = listener.into_std().into_iter().flat_map(accept_backlog).collect();
        let _ = self.port_closed.set(());
        for (socket, peer) in last {
            if let Ok(socket) = socket.set_nonblocking(true).and_then(|()| TcpStream::from_std(socket)) {
                self.open(socket, peer, connections);
            }
        }
    }

    async fn wind_down(&self, connections: &mut Connections, intake: Intake) {
        // The clients of listen streams reconnect as soon as those end, and a proxy must not send them back here.
        let is_reusable = |activity: &Activity| matches!(activity.phase().0, Phase::Opening | Phase::Idle);
        let _ = timeout(2 * LINGER, until_none(connections, is_reusable)).await;
        self.route.endpoint.server.begin_shutdown();
        let takes_requests = |activity: &Activity| activity.phase().0 != Phase::Listening && !activity.is_multiplexed();
        until_none(connections, takes_requests).await;
        drop(intake);
        while connections.next_closed().await.is_some() {}
    }
}

fn accept_backlog(listener: std::net::TcpListener) -> impl Iterator<Item = (std::net::TcpStream, SocketAddr)> {
    std::iter::from_fn(move || listener.accept().ok())
}

async fn until_none(connections: &mut Connections, matches: impl Fn(&Activity) -> bool) {
    while connections.activities().any(&matches) {
        let forget_closed = async { while connections.next_closed().await.is_some() {} };
        let _ = timeout(POLL, forget_closed).await;
    }
}
