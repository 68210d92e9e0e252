//! One mount of an endpoint: the way from an HTTP request to whatever answers it.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{ALLOW, AUTHORIZATION};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use mcp_core::server::Principal;
use mcp_core::{BoxFuture, Error, Result};
use tower::{Layer, ServiceExt};

use super::body::Body;
use super::context::Peer;
use super::endpoint::Shared;
use super::origin::{Gate, Pass, cors};
use super::read::{RequestBody, discard, read};
use super::visitor::Visitor;
use super::{Authentication, Endpoint, Refusal, Site, Verdict, media};

pub(super) struct Route {
    pub(super) endpoint: Arc<Shared>,
    pub(super) site: Site,
    pub(super) doors: Vec<(String, Door)>,
    gate: Gate,
}

/// What a path leads to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Door {
    Endpoint,
    /// The two halves of the HTTP+SSE transport.
    LegacyStream,
    LegacyMessage,
}

pub(super) type Answer = Result<Response<Body>, Refusal>;

impl Route {
    /// The route, and the routes that its authenticator adds.
    pub(super) fn new(endpoint: Endpoint, path: &str, local_addr: Option<SocketAddr>) -> Result<(Arc<Self>, Router)> {
        if !path.starts_with('/') {
            return Err(Error::Setup(format!("the endpoint's path {path:?} must start with `/`")));
        }
        let (Endpoint(endpoint), base) = (endpoint, path.trim_end_matches('/'));
        let site = Site { path: path.into(), public_url: endpoint.public_url.clone(), local_addr };
        let mut doors = vec![(base.to_owned(), Door::Endpoint), (format!("{base}/"), Door::Endpoint)];
        doors.retain(|(path, _)| !path.is_empty());
        if endpoint.options.legacy_sse == Some(true) {
            doors.extend([
                (format!("{base}/sse"), Door::LegacyStream),
                (format!("{base}/message"), Door::LegacyMessage),
            ]);
        }
        let routes = endpoint.options.authenticator.as_ref().map(|auth| auth.routes(&site)).transpose()?;
        let gate = endpoint.gate.at(&site, &endpoint.options);
        Ok((Arc::new(Self { endpoint, site, doors, gate }), routes.unwrap_or_default()))
    }

    pub(super) async fn handle(
        self: &Arc<Self>,
        request: Request<impl RequestBody>,
        door: Door,
        peer: Option<Arc<Peer>>,
    ) -> Response<Body> {
        match self.gate.check(&request) {
            Ok(Pass::Direct) => self.answer(request, door, peer).await,
            Ok(Pass::CrossOrigin) => self.clone().answer_page(request, door, peer).await,
            Err(refusal) => {
                let (request, body) = request.into_parts();
                discard(body, &request.headers);
                refusal.into_response()
            }
        }
    }

    fn answer_page(
        self: Arc<Self>,
        request: Request<impl RequestBody>,
        door: Door,
        peer: Option<Arc<Peer>>,
    ) -> BoxFuture<'static, Response<Body>> {
        let service = tower::service_fn(move |request| {
            let (route, peer) = (self.clone(), peer.clone());
            async move { Ok::<_, Infallible>(route.answer(request, door, peer).await) }.boxed()
        });
        cors().layer(service).oneshot(request).map(|Ok(response)| response).boxed()
    }

    async fn answer(&self, request: Request<impl RequestBody>, door: Door, peer: Option<Arc<Peer>>) -> Response<Body> {
        let (mut request, mut body) = request.into_parts();
        // Handlers and authenticators get the headers, and may well log them.
        if let Some(credentials) = request.headers.get_mut(AUTHORIZATION) {
            credentials.set_sensitive(true);
        }
        let mut visitor = Visitor::new(request, peer);
        let answer = match self.admit(&mut visitor, &mut body, door).await {
            Ok(Some(message)) if door == Door::Endpoint => self.post(visitor, message).await,
            // Boxed, to keep the usual request's future small.
            Ok(message) => Box::pin(self.other(visitor, door, message)).await,
            Err(refusal) => {
                discard(body, &visitor.request.headers);
                Err(refusal)
            }
        };
        answer.unwrap_or_else(Refusal::into_response)
    }

    /// Finds out who the request is from, and reads the body if it is a POST.
    async fn admit(
        &self,
        visitor: &mut Visitor,
        body: &mut impl RequestBody,
        door: Door,
    ) -> Result<Option<Bytes>, Refusal> {
        visitor.principal = self.authenticate(&visitor.request).await?;
        if visitor.request.method != Method::POST || door == Door::LegacyStream {
            return Ok(None);
        }
        media::require_json(&visitor.request.headers)?;
        let message = read(body, visitor, &self.endpoint).await?;
        visitor.body_length = message.len();
        Ok(Some(message))
    }

    async fn authenticate(&self, request: &Parts) -> Verdict {
        let options = &self.endpoint.options;
        let principal = match (request.extensions.get::<Principal>(), &options.authenticator) {
            (None, Some(authenticator)) => match authenticator.authenticate(request, &self.site) {
                Authentication::Ready(verdict) => verdict?,
                Authentication::Pending(verdict) => verdict.await?,
            },
            (principal, _) => principal.cloned(),
        };
        Ok(match &options.tenant_claims {
            Some(names) => principal.map(|who| who.with_tenant_claims(names)),
            None => principal,
        })
    }

    async fn other(&self, visitor: Visitor, door: Door, message: Option<Bytes>) -> Answer {
        let stored = self.endpoint.stored_sessions().filter(|_| visitor.modern_revision().is_none());
        let allowed = match (door, &visitor.request.method, stored, message) {
            (Door::Endpoint, &Method::GET, Some(sessions), _) => return sessions.get(visitor).await,
            (Door::Endpoint, &Method::DELETE, Some(sessions), _) => return sessions.delete(visitor).await,
            (Door::LegacyStream, &Method::GET, ..) => {
                return self.endpoint.sessions.connect(visitor).await;
            }
            (Door::LegacyMessage, .., Some(message)) => return self.post_to_stream(visitor, message).await,
            (Door::Endpoint, _, Some(_), _) => "GET, POST, DELETE",
            (Door::Endpoint | Door::LegacyMessage, ..) => "POST",
            (Door::LegacyStream, ..) => "GET",
        };
        let refusal = Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("Method not allowed: use {allowed}"));
        Err(refusal.header(ALLOW, HeaderValue::from_static(allowed)))
    }
}
