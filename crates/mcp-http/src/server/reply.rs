//! What a call says, as an HTTP response: plain JSON, a stream, or an error status.

use std::task::{Poll, ready};

use futures_util::{Stream, StreamExt, stream};
use http::StatusCode;
use http::request::Parts;
use mcp_core::jsonrpc::{ErrorCode, Frame, RpcError};
use mcp_core::server::{Context, Outgoing};
use mcp_core::types::{Method, meta, method};
use serde_json::json;

use super::call::Call;
use super::media::Accept;
use super::route::{Answer, Route};
use super::{Refusal, auth, body, sessions, sse};

impl Route {
    /// The first message decides between plain JSON and a stream.
    pub(super) fn reply(&self, call: Call, first: Option<Outgoing>, accept: Accept) -> Answer {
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
                let (messages, event) = (stream::iter([first]).chain(call), |frame| sse::message(None, frame));
                Ok(match listener {
                    Some(ctx) => sse::lasting(until_expiry(messages, ctx).map(event), None, keep_alive),
                    None => sse::response(messages.map(Outgoing::into_frame).map(event), keep_alive),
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

/// A listen stream ends when its reader's credentials do. A result tells the client that it was not cut off.
fn until_expiry(messages: impl Stream<Item = Outgoing> + Unpin, ctx: Context) -> impl Stream<Item = Frame> + Unpin {
    let mut unanswered = Some(messages.take_until(sse::expiry(ctx.principal())));
    stream::poll_fn(move |cx| {
        let Some(messages) = &mut unanswered else { return Poll::Ready(None) };
        let message = ready!(messages.poll_next_unpin(cx));
        let has_expired = messages.take_result().is_some();
        unanswered.take_if(|_| matches!(message, None | Some(Outgoing::Response { .. })));
        Poll::Ready(if has_expired { listen_result(&ctx) } else { message.map(Outgoing::into_frame) })
    })
}

fn listen_result(ctx: &Context) -> Option<Frame> {
    let meta = json!({meta::SUBSCRIPTION_ID: ctx.request_id(), meta::SERVER_INFO: ctx.server().info()});
    Frame::result(ctx.request_id(), &json!({"resultType": "complete", "_meta": meta})).ok()
}
