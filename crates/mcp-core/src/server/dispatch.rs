//! The one way in, for every transport and every revision.

use std::panic::AssertUnwindSafe;

use bytes::Bytes;
use futures_util::future::OptionFuture;
use futures_util::{FutureExt, Stream, StreamExt, future, stream};

use super::change::{Happening, Observation, unreachable_replicas};
use super::scope::scoped;
use super::{Caller, Context, Exchange, Next, Outgoing, Server, ToolError, era, input};
use crate::json::{JsonObject, RawJson, excerpt};
use crate::jsonrpc::{Frame, InvalidMessage, Message, Notification, Request, Response, RpcError};
use crate::types::{CancelledParams, Method, NotificationMethod, method, notification};
use crate::{BoxFuture, Revision, unguessable_id};

const CLIENT_NOTIFICATIONS: [&str; 4] = [
    notification::Cancelled::NAME,
    notification::Initialized::NAME,
    notification::Progress::NAME,
    notification::RootsListChanged::NAME,
];

impl Server {
    /// Takes one message from a client. Poll the result, and send the client what it yields.
    pub fn dispatch(&self, message: Message, caller: Caller) -> Exchange {
        match message {
            Message::Request(request) => self.request(request, caller),
            Message::Notification(notification) => self.notification(&notification, &caller),
            Message::Response(response) => self.response(response, &caller),
            Message::Batch(members) => self.batch(members, &caller),
        }
    }

    fn request(&self, request: Request, caller: Caller) -> Exchange {
        let refuse = |error| Exchange::ready(Some(Outgoing::error(Some(&request.id), error)));
        if self.refuses_requests() && caller.resumed.is_none() && !self.may_resume_a_handler(&request) {
            return refuse(RpcError::busy("The server is shutting down"));
        }
        // A resumed call has no client of its own, and whoever reads its result may speak any revision.
        let revisions = if caller.resumed.is_some() { Revision::ALL } else { self.revisions() };
        let lifted = match era::lift(&request, &caller, revisions) {
            Ok(lifted) => lifted,
            Err(error) => return refuse(error),
        };
        let target = self.catalog().target_of(&request);
        let ctx = Context::new(self.clone(), request, caller, lifted, target);
        Exchange::call(ctx.clone(), Box::pin(answer(ctx)))
    }

    /// A shutdown waits for such a handler, so its answer must get through.
    fn may_resume_a_handler(&self, request: &Request) -> bool {
        input::answers_waiting_handler(request.method(), &request.params) && !self.0.hub.input.waiting.is_empty()
    }

    /// What the [connection handlers](super::ServerBuilder::on_legacy_connection) send to a client.
    pub(super) fn attend(&self, caller: Caller) -> Option<impl Stream<Item = Outgoing> + use<>> {
        let handlers = Some(&self.0.settings.connection_handlers).filter(|handlers| !handlers.is_empty())?;
        let request = Request::new(unguessable_id(), notification::Initialized::NAME, &JsonObject::new()).ok()?;
        let lifted = era::lift(&request, &caller, self.revisions()).ok()?;
        let ctx = Context::new(self.clone(), request, caller, lifted, None);
        let running = future::join_all(handlers.iter().map(|handler| handler(ctx.clone())));
        let exchange = Exchange::call(ctx, running.then(|_| future::pending()).boxed());
        let server = self.clone();
        Some(exchange.take_until(Box::pin(async move { server.stopping().await })))
    }

    fn notification(&self, notification: &Notification, caller: &Caller) -> Exchange {
        let (method, mut work) = (notification.method(), Vec::new());
        let is_known = CLIENT_NOTIFICATIONS.contains(&method) || self.0.settings.notifications.contains_key(method);
        let observation = self.observe(is_known.then_some(method), false, caller);
        // Without a session, the id alone could be any client's.
        if notification.method() == notification::Cancelled::NAME
            && caller.session_id.is_some()
            && let Ok(CancelledParams { request_id: request, reason, .. }) = notification.params.parse_short()
        {
            tracing::debug!(id = ?excerpt(&request.to_string()), reason = ?reason.as_deref().map(excerpt), "cancelled");
            work.extend(self.route(Happening::Cancel { sender: caller.sender(), request }, caller));
        }
        for handler in self.0.settings.notifications.get(notification.method()).into_iter().flatten() {
            let started = std::panic::catch_unwind(AssertUnwindSafe(|| handler(notification, self.clone())));
            let running = started.ok().flatten().map(|running| AssertUnwindSafe(running).catch_unwind());
            let shutdown_waits = self.track();
            work.extend(running.map(|running| running.map(|_| drop(shutdown_waits)).map(|()| None).boxed()));
        }
        in_background(work, observation)
    }

    /// Fails the ask that an unreadable message was meant to answer, on any replica, so that its call does not wait on.
    #[doc(hidden)]
    pub async fn fail_ask(&self, invalid: &InvalidMessage, caller: &Caller) {
        // Only what is recognisably a response is worth a trip to the other replicas.
        let relaying = failed_answer(invalid, caller).and_then(|answer| self.route(answer, caller));
        OptionFuture::from(relaying.filter(|_| !invalid.expects_reply)).await;
    }

    /// The same for an ask of this replica. Returns whether there was one.
    pub(super) fn fail_own_ask(&self, invalid: &InvalidMessage, caller: &Caller) -> bool {
        failed_answer(invalid, caller).is_some_and(|answer| self.0.hub.deliver(answer).is_none())
    }

    fn response(&self, response: Response, caller: &Caller) -> Exchange {
        let Some(id) = response.id else { return Exchange::ready(None) };
        let answer = response.result.and_then(|result| Ok(result.parse::<RawJson>()?));
        in_background(
            Vec::from_iter(self.route(Happening::Answer { sender: caller.sender(), id, answer }, caller)),
            None,
        )
    }

    /// Hands an answer or a cancellation to its call, by way of the backplane if that is on another replica.
    fn route(&self, happening: Happening, caller: &Caller) -> Option<BoxFuture<'static, Option<Outgoing>>> {
        let elsewhere = self.0.hub.deliver(happening).filter(|_| !caller.connected)?;
        let server = self.clone();
        Some(Box::pin(async move {
            Some(Outgoing::error(None, unreachable_replicas(server.broadcast(elsewhere).await.err()?)))
        }))
    }

    fn batch(&self, members: Vec<Bytes>, caller: &Caller) -> Exchange {
        let refuse = |message: String| Exchange::ready(Some(Outgoing::error(None, RpcError::invalid_request(message))));
        if !caller.session.as_ref().is_some_and(|session| session.revision.allows_batches()) {
            return refuse("Invalid request: only revision 2025-03-26 has batches".into());
        }
        let limit = self.limits().max_running_requests;
        if members.len() > limit {
            return refuse(format!("The batch is longer than the limit of {limit} (max_running_requests)"));
        }
        let messages = stream::select_all(members.into_iter().map(|member| self.batch_member(member, caller)));
        let (mut responses, running) = (Vec::new(), self.track());
        let until_end = messages.map(Some).chain(stream::once(future::ready(None)));
        Exchange::stream(until_end.filter_map(move |message| {
            // The members have all ended before their reply is sent, and shutdown must wait for that too.
            let _running = &running;
            future::ready(match message {
                Some(Outgoing::Response { frame, .. }) => {
                    responses.push(frame);
                    None
                }
                Some(other) => Some(other),
                None if responses.is_empty() => None,
                None => Some(Outgoing::Response { frame: Frame::batch(responses.drain(..)), error: None }),
            })
        }))
    }

    fn batch_member(&self, member: Bytes, caller: &Caller) -> Exchange {
        let (id, error) = match Message::parse(member, self.limits().message) {
            Ok(Message::Batch(_)) => (None, RpcError::invalid_request("Invalid request: a batch inside a batch")),
            Ok(Message::Request(request)) if request.method() == method::Initialize::NAME => {
                (Some(request.id), RpcError::invalid_request("Invalid request: initialize cannot be in a batch"))
            }
            Ok(message) => return self.dispatch(message, caller.clone()),
            Err(invalid) if invalid.expects_reply => (invalid.id, invalid.error),
            Err(_) => return Exchange::ready(None),
        };
        Exchange::ready(Some(Outgoing::error(id.as_ref(), error)))
    }
}

async fn answer(ctx: Context) -> Outgoing {
    let reply = scoped(&ctx, async || Ok(Next::outermost(ctx.clone()).run().await?)).await;
    let reply = reply.map_err(ToolError::into_rpc_error);
    if let Err(error) = &reply {
        input::release_unrun_round(&ctx, error).await;
    }
    era::lower(&ctx, reply)
}

fn failed_answer(invalid: &InvalidMessage, caller: &Caller) -> Option<Happening> {
    Some(Happening::Answer { sender: caller.sender(), id: invalid.id.clone()?, answer: Err(invalid.error.clone()) })
}

fn in_background(work: Vec<BoxFuture<'static, Option<Outgoing>>>, observation: Option<Observation>) -> Exchange {
    let end = || observation.into_iter().for_each(|end| end(None));
    if work.is_empty() {
        end();
        return Exchange::ready(None);
    }
    let failures = future::join_all(work).inspect(|_| end());
    Exchange::stream(stream::once(failures).flat_map(|failures| stream::iter(failures.into_iter().flatten())))
}
