//! A server that runs: it accepts connections, speaks HTTP on them, and drains them at shutdown.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use futures_util::FutureExt;
use futures_util::future::{self, Either};
use http::{Request, Response, Version};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tower::ServiceExt;

use super::handover::{Handover, Lent};
use super::socket::Socket;
use super::window::{self, Streams};
use crate::server::HttpLimits;
use crate::server::body::Body;
use crate::server::context::Peer;
use crate::server::route::Route;

/// Gives other connections time to close when there are no descriptors left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// About what hyper allows on HTTP/1.1. Its 16 KiB for HTTP/2 is too little for some tokens and mirrored URIs.
const MAX_HEADER_BYTES: u32 = 400 << 10;

pub(super) struct App {
    route: Arc<Route>,
    others: Router,
    protocols: auto::Builder<Streams>,
    closing: watch::Sender<()>,
}

impl App {
    pub(super) fn new(route: Arc<Route>, others: Router) -> Arc<Self> {
        let HttpLimits { header_timeout: patience, write_timeout, .. } = route.endpoint.options.limits;
        // With hyper's 200, a client's listen streams and open asks could leave no stream for its answers.
        let streams =
            u32::try_from(route.endpoint.server.limits().max_running_requests.saturating_mul(2).max(200)).ok();
        let mut protocols = auto::Builder::new(Streams { write_timeout });
        protocols.http1().timer(TokioTimer::new()).header_read_timeout(patience);
        protocols.http2().timer(TokioTimer::new()).keep_alive_interval(patience).keep_alive_timeout(patience);
        protocols.http2().max_concurrent_streams(streams).max_header_list_size(MAX_HEADER_BYTES);
        Arc::new(Self { route, others, protocols, closing: watch::Sender::new(()) })
    }

    pub(super) async fn serve(self: Arc<Self>, listener: TcpListener) {
        let (endpoint, mut connections) = (&self.route.endpoint, JoinSet::new());
        self.accept_until(&listener, &mut connections, endpoint.server.stopping()).await;
        let drain = async {
            // New requests are refused as busy by now, but a running legacy call may still need an answer.
            self.accept_until(&listener, &mut connections, endpoint.awaiting_clients.closed()).await;
            drop(listener);
            self.closing.send_replace(());
            while connections.join_next().await.is_some() {}
        };
        let _ = tokio::join!(timeout(endpoint.server.limits().shutdown_drain, drain), endpoint.shutdown());
    }

    async fn accept_until(self: &Arc<Self>, listener: &TcpListener, connections: &mut JoinSet<()>, end: impl Future) {
        let mut end = pin!(end);
        loop {
            let accepted = tokio::select! {
                biased;
                _ = &mut end => return,
                Some(_) = connections.join_next() => continue,
                accepted = listener.accept() => accepted,
            };
            match accepted {
                Ok((socket, peer)) => drop(connections.spawn(self.clone().connection(socket, peer))),
                Err(error) => {
                    tracing::warn!(%error, "could not accept a connection");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    fn connection(self: Arc<Self>, socket: TcpStream, peer: SocketAddr) -> impl Future<Output = ()> {
        let socket = Socket::new(socket, self.route.endpoint.options.limits.write_timeout);
        let (closing, handover) = (self.closing.subscribe(), Handover::default());
        let (socket, returned) = handover.lend(socket);
        // Boxed, so that a lasting stream gives its space back.
        let speaking =
            Box::pin(Connection { app: self, peer: Arc::new(Peer(peer)), handover }.speak_http(socket, closing));
        async move {
            let lasting = match future::select(speaking, returned).await {
                Either::Left(((), mut returned)) => returned.try_recv().ok(),
                Either::Right((Ok(lasting), _)) => Some(lasting),
                Either::Right((Err(_), speaking)) => speaking.map(|()| None).await,
            };
            if let Some(lasting) = lasting {
                let _client_left = lasting.send().await;
            }
        }
    }
}

/// What the requests of one connection share.
struct Connection {
    app: Arc<App>,
    peer: Arc<Peer>,
    handover: Handover,
}

impl Connection {
    async fn speak_http(self, socket: Lent, mut closing: watch::Receiver<()>) {
        let (app, peer, link) = (self.app.clone(), self.peer.0, Arc::new(self));
        let service = service_fn(move |request| link.clone().answer(request));
        let mut connection = pin!(app.protocols.serve_connection_with_upgrades(TokioIo::new(socket), service));
        let outcome = tokio::select! {
            biased;
            outcome = connection.as_mut() => outcome,
            _ = closing.changed() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        let _ = outcome.inspect_err(|error| tracing::debug!(%error, %peer, "a connection failed"));
    }

    async fn answer(self: Arc<Self>, mut request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
        let (App { route, others, .. }, version) = (&*self.app, request.version());
        let mut response = match route.doors.iter().find(|(path, _)| path == request.uri().path()) {
            Some(&(_, door)) => route.handle(request, door, Some(self.peer.clone())).await,
            None => {
                request.extensions_mut().insert(ConnectInfo(self.peer.0));
                Box::pin(others.clone().oneshot(request)).await?.map(Body::Stream)
            }
        };
        match version {
            Version::HTTP_11 => self.handover.intercept(&mut response),
            Version::HTTP_2 => response = response.map(window::in_pieces),
            _ => {}
        }
        Ok(response)
    }
}
