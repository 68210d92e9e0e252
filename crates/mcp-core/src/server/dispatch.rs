//! The one way in, for every transport and every revision.

use std::panic::AssertUnwindSafe;

use futures_util::future::OptionFuture;
use futures_util::{FutureExt, Stream, StreamExt, future, stream};

use super::builder::NotificationHandler;
use super::change::{Happening, Observation, unreachable_replicas};
use super::scope::scoped;
use super::{Caller, Context, Exchange, Next, Outgoing, Priority, Server, ToolError, era, input};
use crate::json::{JsonObject, RawJson, excerpt};
use crate::jsonrpc::{InvalidMessage, Message, Notification, Request, Response, RpcError};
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
        let charge = match self.charge_request(&request, &caller) {
            Ok(charge) => charge,
            Err(busy) => return refuse(busy),
        };
        let target = self.catalog().target_of(&request);
        let ctx = Context::new(self.clone(), request, caller, lifted, target);
        let charge = if ctx.method() == method::SubscriptionsListen::NAME {
            // The listener takes the charge over, so that all of it can give way.
            ctx.attach(charge);
            None
        } else {
            Some(charge)
        };
        Exchange::call(ctx.clone(), Box::pin(answer(ctx)), charge)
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
        let exchange = Exchange::call(ctx, running.then(|_| future::pending()).boxed(), None);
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
        if let Some(handlers) = self.0.settings.notifications.get(method) {
            match self.charge_message(notification.params.as_str().len(), caller, Priority::Normal) {
                Ok(charge) => {
                    let start = |handler: &NotificationHandler| {
                        let started =
                            std::panic::catch_unwind(AssertUnwindSafe(|| handler(notification, self.clone())));
                        Some(AssertUnwindSafe(started.ok()??).catch_unwind())
                    };
                    let running = future::join_all(handlers.iter().filter_map(start));
                    let held = (charge, self.track());
                    work.push(running.map(|_| drop(held)).map(|()| None).boxed());
                }
                Err(busy) if caller.connected => tracing::warn!(%busy, "dropped a notification"),
                Err(busy) => work.push(future::ready(Some(Outgoing::error(None, busy))).boxed()),
            }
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
