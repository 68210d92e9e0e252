//! A posted message: its era, its session, and the reply.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use mcp_core::Revision;
use mcp_core::json::RawJson;
use mcp_core::jsonrpc::{ErrorCode, InvalidMessage, Message, Request, RpcError};
use mcp_core::server::{Caller, Context, Exchange, Outgoing};
use mcp_core::types::{Method, method};

use super::body;
use super::call::{Call, Holds};
use super::media::Accept;
use super::route::{Answer, Route, Visitor};
use super::sessions::{self, Sessions};
use super::{Refusal, auth, mirror, sse, stateless};
use crate::headers::SESSION_ID;

impl Route {
    pub(super) async fn post(&self, visitor: Visitor, bytes: Bytes) -> Answer {
        let message = match Message::parse(bytes, self.endpoint.server.limits().message) {
            Ok(message) => message,
            Err(invalid) => return Err(self.reject(visitor, invalid)),
        };
        let id = if let Message::Request(request) = &message { Some(request.id.clone()) } else { None };
        let answer = async {
            let accept = Accept::of(&visitor.request.headers)?;
            let declared = visitor.modern_revision();
            let mut call = match message {
                message if is_modern(&message, declared) => self.start_modern(message, visitor, declared, accept)?,
                Message::Request(request) if request.method() == method::Initialize::NAME => {
                    return Box::pin(self.initialize(request, visitor, accept)).await;
                }
                message => Box::pin(self.start_legacy(message, visitor, accept)).await?,
            };
            let first = call.next().await;
            self.reply(call, first, accept)
        };
        answer.await.map_err(|refusal| refusal.answering(id))
    }

    /// An unreadable answer to an ask fails that ask, so that its call does not wait on.
    fn reject(&self, visitor: Visitor, invalid: InvalidMessage) -> Refusal {
        if let Some(id) = sessions::id_in(&visitor.request) {
            let caller = Caller::default().with_session_id(id).with_principal(visitor.principal);
            self.endpoint.server.fail_ask(&invalid, &caller);
        }
        Refusal::from(invalid.error).answering(invalid.id.filter(|_| invalid.expects_reply))
    }

    fn start_modern(
        &self,
        mut message: Message,
        mut visitor: Visitor,
        declared: Option<Revision>,
        accept: Accept,
    ) -> Result<Call, Refusal> {
        match &mut message {
            Message::Response(_) => {
                return Err(RpcError::invalid_request("Invalid request: this revision has nothing to answer").into());
            }
            Message::Request(request) if request.method() == method::SubscriptionsListen::NAME => {
                release_buffer(request, Arc::make_mut(&mut visitor.request))?;
            }
            _ => {}
        }
        let caller =
            Caller::default().with_declared_version(declared.map(Revision::as_str).or_else(|| visitor.version()));
        self.dispatch(message, visitor, caller, accept, true).map(Call::modern)
    }

    async fn start_legacy(&self, message: Message, visitor: Visitor, accept: Accept) -> Result<Call, Refusal> {
        let (endpoint, mut holds) = (&self.endpoint, Holds::default());
        let revision = sessions::legacy_revision(&endpoint.server, &visitor)?;
        let id = sessions::id_in(&visitor.request);
        holds.listener = id.map(|_| endpoint.awaiting_clients.subscribe());
        let caller = match (endpoint.stored_sessions(), id) {
            (Some(sessions), _) => {
                let (id, record) = sessions.find(id, visitor.principal.as_ref()).await?;
                holds.session = Some(sessions.hold(&id));
                sessions.caller(id, record.session, accept)
            }
            (None, Some(id)) => {
                let session = stateless::recall(id, visitor.principal.as_ref()).ok_or_else(Refusal::unknown_session)?;
                Caller::default().with_session(session).with_session_id(id)
            }
            (None, None) => {
                let session = endpoint.anonymous.iter().find(|session| session.revision == revision);
                session.cloned().into_iter().fold(Caller::default(), Caller::with_session)
            }
        };
        let exchange = self.dispatch(message, visitor, caller, accept, false)?;
        Ok(Call::legacy(exchange, endpoint.detached_calls.clone(), holds))
    }

    /// Nothing is stored, and no id is given, unless the server's middleware lets the handshake succeed.
    async fn initialize(&self, request: Request, visitor: Visitor, accept: Accept) -> Answer {
        let (stored, principal) = (self.endpoint.stored_sessions(), visitor.principal.clone());
        let session = Arc::new(self.endpoint.server.negotiate(&request)?);
        let id: Option<Arc<str>> = match stored {
            Some(_) => Some(Sessions::new_id()),
            None => stateless::describe(&session, principal.as_ref()).map(Arc::from),
        };
        let without_stream = Accept { json: true, events: false };
        let caller = match stored.zip(id.clone()) {
            Some((sessions, id)) => sessions.caller(id, session.clone(), without_stream),
            None => {
                id.clone().into_iter().fold(Caller::default().with_session(session.clone()), Caller::with_session_id)
            }
        };
        let mut call =
            Call::modern(self.dispatch(Message::Request(request), visitor, caller, without_stream, false)?);
        let first = call.next().await;
        let id = id.filter(|_| matches!(first, Some(Outgoing::Response { error: None, .. })));
        if let Some((sessions, id)) = stored.zip(id.as_ref()) {
            sessions.start(id, session, principal).await?;
        }
        let mut response = self.reply(call, first, accept)?;
        let id = id.and_then(|id| HeaderValue::from_str(&id).ok());
        response.headers_mut().extend(id.map(|id| (SESSION_ID, id)));
        Ok(response)
    }

    fn dispatch(
        &self,
        message: Message,
        visitor: Visitor,
        caller: Caller,
        accept: Accept,
        is_modern: bool,
    ) -> Result<Exchange, Refusal> {
        let mirrored = match &message {
            Message::Request(request) => mirror::check_request(request, &visitor.request.headers, is_modern),
            _ => Ok(()),
        };
        let caller = visitor.introduce(caller).with_guard(mirror::check_arguments);
        let exchange =
            self.endpoint.server.dispatch(message, if accept.events { caller } else { caller.without_stream() });
        // Nothing has run yet. The server's own refusal comes first: another revision may have other headers.
        if exchange.context().is_some() {
            mirrored?;
        }
        Ok(exchange)
    }

    /// The first message decides between plain JSON and a stream.
    fn reply(&self, call: Call, first: Option<Outgoing>, accept: Accept) -> Answer {
        let keep_alive = self.endpoint.options.limits.keep_alive;
        match first {
            Some(Outgoing::Response { frame, error }) => {
                match error.and_then(|error| self.refusal(*error, call.context())) {
                    Some(refusal) => Err(refusal),
                    None if accept.json => Ok(body::json(frame, call.into_request_headers().unwrap_or_default())),
                    None => Ok(sse::response(stream::iter([sse::message(None, frame)]), keep_alive)),
                }
            }
            Some(first) => {
                let stored =
                    self.endpoint.stored_sessions().filter(|_| call.context().is_some_and(sessions::is_resumable));
                if let Some(sessions) = stored {
                    return Ok(sessions.record(first, call));
                }
                let listener = call.context().filter(|ctx| ctx.method() == method::SubscriptionsListen::NAME).cloned();
                let events = stream::iter([first]).chain(call).map(|message| sse::message(None, message.into_frame()));
                Ok(match listener {
                    Some(ctx) => sse::lasting(events, ctx.principal(), keep_alive),
                    None => sse::response(events, keep_alive),
                })
            }
            // A request that was cancelled gets no response, and only a stream can hold none.
            None if call.context().is_some() && accept.events => Ok(sse::response(stream::empty(), keep_alive)),
            None => Ok(body::empty(StatusCode::ACCEPTED)),
        }
    }

    /// The errors that have a status of their own. The rest are answers like any other.
    fn refusal(&self, error: RpcError, ctx: Option<&Context>) -> Option<Refusal> {
        let Some(ctx) = ctx else { return Some(error.into()) };
        let is_modern = ctx.revision().is_modern();
        match error.code {
            ErrorCode::INSUFFICIENT_SCOPE => Some(self.challenge(error, ctx)),
            ErrorCode::BUSY | ErrorCode::HEADER_MISMATCH => Some(error.into()),
            ErrorCode::MISSING_CAPABILITY | ErrorCode::UNSUPPORTED_VERSION if is_modern => Some(error.into()),
            // To a legacy client, 404 means that its session is gone.
            ErrorCode::METHOD_NOT_FOUND if is_modern => Some(Refusal::of(StatusCode::NOT_FOUND, error)),
            _ => None,
        }
    }

    pub(super) fn challenge(&self, error: RpcError, ctx: &Context) -> Refusal {
        let scopes = error.data.as_ref().and_then(|data| data["requiredScopes"].as_array());
        let scopes: Vec<_> = scopes.into_iter().flatten().filter_map(|scope| scope.as_str()).collect();
        let challenge = match self.endpoint.options.authenticator.as_ref().zip(ctx.attached::<Parts>()) {
            Some((auth, request)) => auth.insufficient_scope(&request, &self.site, ctx.principal(), &scopes),
            None => auth::insufficient_scope(&scopes),
        };
        challenge.with_error(error)
    }
}

/// A request points into its connection's read buffer. One that stays for hours gets copies, and lets that go.
fn release_buffer(request: &mut Request, head: &mut Parts) -> Result<(), RpcError> {
    *request = Request::new(request.id.clone(), request.method(), &request.params.parse::<RawJson>()?)?;
    head.uri = head.uri.to_string().parse().map_err(RpcError::internal)?;
    for value in head.headers.values_mut() {
        let is_sensitive = value.is_sensitive();
        *value = HeaderValue::from_bytes(value.as_bytes()).map_err(RpcError::internal)?;
        value.set_sensitive(is_sensitive);
    }
    Ok(())
}

/// The header usually tells, which saves a look at `_meta`. The server checks that the two agree.
fn is_modern(message: &Message, declared: Option<Revision>) -> bool {
    let is_declared = declared.is_some();
    match message {
        Message::Request(request) => {
            is_declared && request.method() != method::Initialize::NAME || request.params.is_modern()
        }
        _ => is_declared,
    }
}
