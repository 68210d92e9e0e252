//! Serving one client over a connection that carries all of its messages.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{AbortHandle, Abortable};
use futures_util::{StreamExt, future, stream};
use serde_json::json;
use tokio::sync::{Semaphore, SetOnce};
use tokio::task::JoinSet;

use super::admission::{Admission, Slot};
use super::blocking::WORKING_THREADS;
use super::{
    Account, Caller, Context, Exchange, Limits, Outgoing, Server, Session, SessionChange, SessionKeeper, SessionStream,
};
use crate::jsonrpc::{Frame, InvalidMessage, Message, RpcError};
use crate::transport::{MessageReader, Outlet, Received, Transport, stdio};
use crate::types::{Method, NotificationMethod, meta, method, notification};
use crate::util::lock;
use crate::{BoxError, BoxFuture, Result, TransportError, unguessable_id};

/// After this many messages the reader lets their handlers run, so that a burst of quick calls is not refused.
const BURST: usize = 128;
const LEAST_PATIENCE: Duration = Duration::from_millis(100);

impl Server {
    /// Serves the program that started this one until it closes our input, and then [shuts down](Self::shutdown), so
    /// that clean-ups and tasks end before the process does. See [`stdio`].
    pub async fn serve_stdio(&self) -> Result<()> {
        let served = self.serve_as(stdio()?, Caller::local()).await;
        // After a shutdown's own drain, only the clean-up of the calls that it cut off is left.
        let Limits { shutdown_drain, end_of_input_drain, .. } = *self.limits();
        let patience = if self.is_stopping() { end_of_input_drain } else { shutdown_drain };
        self.begin_shutdown();
        let _ = tokio::time::timeout(patience, self.idle()).await;
        served
    }

    /// Serves one anonymous client until it closes the connection or the server has shut down.
    pub async fn serve(&self, transport: impl Transport) -> Result<()> {
        self.serve_as(transport, Caller::default()).await
    }

    /// Serves one client about whom `caller` says more, such as a principal.
    pub async fn serve_as(&self, transport: impl Transport, mut caller: Caller) -> Result<()> {
        let (reader, writer) = transport.split(self.limits().message.max_bytes);
        caller.connected = true;
        let turns = Arc::new(Semaphore::new(WORKING_THREADS));
        caller.connection = Some(Arc::new(SharedByCalls { turns, input_ended: SetOnce::new() }));
        let id: Arc<str> = unguessable_id().into();
        caller.session_id = Some(id.clone());
        // With no address to go by, each connection is taken to be another caller.
        if caller.anonymous_account == Account::default() && !caller.over_http {
            caller.anonymous_account = Account::named(&id);
        }
        let link =
            Arc::new(Link { outlet: Outlet::charged_to(self.charge(caller.account())), session: Mutex::default() });
        caller.keeper = Some(link.clone());
        let admission = Admission::new(self.limits());
        let connection = Connection { server: self.clone(), id, caller, link: link.clone(), admission, changes: None };

        // As tasks, the two halves wake each other without going through the thread that called `block_on`.
        let mut halves = JoinSet::new();
        let reading = halves.spawn(connection.run(reader)).id();
        let writing = link.clone();
        halves.spawn(async move { writing.outlet.write_to(writer).await });
        let first = halves.join_next_with_id().await.expect("two tasks were spawned");
        let (ended, mut result) = first.map_err(TransportError::failed)?;
        if ended == reading {
            // A peer that has stopped reading must not keep us waiting to write.
            match link.outlet.unless_stalled(self.limits().end_of_input_drain, halves.join_next()).await {
                Some(written) => result = result.and(written.and_then(Result::ok).unwrap_or(Ok(()))),
                None => tracing::warn!("dropped replies that the client does not read (end_of_input_drain)"),
            }
        }
        match result {
            Err(error) if !is_peer_gone(&error) => Err(error.into()),
            _ => Ok(()),
        }
    }
}

/// What the calls of one connection share.
pub(super) struct SharedByCalls {
    /// One for each blocking handler that is at work, or whose result has not been taken.
    pub(super) turns: Arc<Semaphore>,
    /// Set once no further request will come.
    pub(super) input_ended: SetOnce<()>,
}

/// What the tasks of one connection share.
struct Link {
    outlet: Outlet,
    session: Mutex<Option<Arc<Session>>>,
}

impl SessionKeeper for Link {
    fn update<'a>(&'a self, _: &'a Arc<str>, change: SessionChange) -> BoxFuture<'a, Result<bool, BoxError>> {
        if let Some(session) = &mut *lock(&self.session) {
            Arc::make_mut(session).apply(change);
        }
        Box::pin(future::ready(Ok(true)))
    }
}

struct Connection {
    server: Server,
    id: Arc<str>,
    caller: Caller,
    link: Arc<Link>,
    admission: Admission,
    /// Ends the task that sends change notifications to a legacy client.
    changes: Option<AbortHandle>,
}

impl Connection {
    async fn run(mut self, reader: impl MessageReader) -> std::io::Result<()> {
        let server = self.server.clone();
        // During shutdown, reading goes on so that answers and cancellations still arrive.
        let result = tokio::select! {
            result = self.read_all(reader) => result,
            _ = async { server.stopping().await; server.drained().await } => return Ok(()),
        };
        server.0.hub.each_call_of(&self.id, |ctx| ctx.signal(|state| state.hung_up = true));
        if !result.as_ref().is_err_and(|error| is_peer_gone(error) || error.kind() == ErrorKind::TimedOut) {
            self.link.outlet.unless_stalled(server.limits().end_of_input_drain, self.admission.idle()).await;
        }
        result
    }

    async fn read_all(&mut self, mut reader: impl MessageReader) -> std::io::Result<()> {
        let limits = self.server.limits().message;
        loop {
            for _ in 0..BURST {
                if self.link.outlet.is_full() {
                    self.wait_for_room(&mut reader).await?;
                }
                match reader.read().await? {
                    Some(Received::Message(bytes)) => match (bytes.len(), Message::parse(bytes, limits)) {
                        (length, Ok(message)) => self.accept(message, length, |caller| reader.introduce(caller)),
                        (_, Err(invalid)) => self.reject(invalid),
                    },
                    Some(Received::Oversized(id)) => self.reject(InvalidMessage::new(id, RpcError::too_large(limits))),
                    None => return Ok(()),
                }
            }
            tokio::task::yield_now().await;
        }
    }

    /// Nothing is read meanwhile, so the end of the input would go unseen.
    async fn wait_for_room(&self, reader: &mut impl MessageReader) -> std::io::Result<()> {
        let (outlet, patience) = (&self.link.outlet, self.server.limits().end_of_input_drain.max(LEAST_PATIENCE));
        while outlet.unless_stalled(patience, outlet.room()).await.is_none() {
            if reader.has_hung_up() {
                let problem = "stopped with input unread: the client closed it and reads no reply (end_of_input_drain)";
                return Err(std::io::Error::new(ErrorKind::TimedOut, problem));
            }
        }
        Ok(())
    }

    fn accept(&mut self, message: Message, length: usize, introduce: impl FnOnce(Caller) -> Caller) {
        if self.changes.is_none() && follows_handshake(&message) {
            self.send_changes();
        }
        let (count, id) = match &message {
            Message::Request(request) => (1, Some(&request.id)),
            Message::Batch(members) => (members.len(), None),
            Message::Notification(_) | Message::Response(_) => {
                return self.accept_one_way(message, introduce(self.caller_of(length)));
            }
        };
        let admitted = self.admission.admit(count).or_else(|busy| match &message {
            Message::Request(request) if request.method() == method::Ping::NAME => {
                self.admission.admit_spare_ping().ok_or(busy)
            }
            _ => Err(busy),
        });
        let admitted = admitted.and_then(|slot| self.initialize(&message).map(|()| slot));
        match admitted {
            Ok(slot) => self.spawn(self.server.dispatch(message, introduce(self.caller_of(length))), slot),
            Err(error) => self.link.outlet.push(Frame::error(id, &error)),
        }
    }

    /// Answers and cancellations take effect as they are dispatched, so they get through at the limit.
    fn accept_one_way(&self, message: Message, caller: Caller) {
        let exchange = self.server.dispatch(message, caller);
        if !exchange.is_empty() {
            match self.admission.admit(1) {
                Ok(slot) => self.spawn(exchange, slot),
                Err(error) => tracing::warn!(%error, "dropped a notification"),
            }
        }
    }

    fn reject(&self, invalid: InvalidMessage) {
        if !self.server.fail_own_ask(&invalid, &self.caller) && invalid.expects_reply {
            self.link.outlet.push(invalid.to_frame());
        }
    }

    /// The session starts here and not in a task, so that a request sent right behind `initialize` finds it.
    fn initialize(&mut self, message: &Message) -> Result<(), RpcError> {
        if let Message::Request(request) = message
            && request.method() == method::Initialize::NAME
            && !request.params.is_modern()
        {
            *lock(&self.link.session) = Some(Arc::new(self.server.negotiate(request)?));
            self.changes.take().inspect(AbortHandle::abort);
        }
        Ok(())
    }

    fn current_caller(&self) -> Caller {
        Caller { session: lock(&self.link.session).clone(), ..self.caller.clone() }
    }

    fn caller_of(&self, message_bytes: usize) -> Caller {
        self.current_caller().with_size(message_bytes, 0)
    }

    fn spawn(&self, mut exchange: Exchange, slot: Slot) {
        let link = self.link.clone();
        tokio::spawn(async move {
            let _slot = slot;
            while let Some(message) = link.outlet.next_of(&mut exchange).await {
                let last = matches!(message, Outgoing::Response { .. });
                let succeeded = matches!(message, Outgoing::Response { error: None, .. });
                link.outlet.push(message.into_frame());
                if last {
                    let end = exchange.context().filter(|_| succeeded).and_then(end_of_listening);
                    end.into_iter().for_each(|frame| link.outlet.push(frame));
                    break;
                }
            }
        });
    }

    fn send_changes(&mut self) {
        let Some(session) = lock(&self.link.session).clone() else { return };
        let Ok(changes) = SessionStream::open(&self.server, self.id.clone(), &session, None, self.caller.account())
        else {
            return;
        };
        let mut stream = stream::select(changes, stream::iter(self.server.attend(self.current_caller())).flatten());
        let (link, (handle, registration)) = (self.link.clone(), AbortHandle::new_pair());
        let forward = async move {
            while let Some(message) = link.outlet.next_of(&mut stream).await {
                link.outlet.push(message.into_frame());
            }
        };
        tokio::spawn(Abortable::new(forward, registration));
        self.changes = Some(handle);
    }
}

fn is_peer_gone(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset)
}

/// A connection has no stream to close, so this does it. It follows the result, which a client would otherwise ignore.
fn end_of_listening(ctx: &Context) -> Option<Frame> {
    let id = (ctx.method() == method::SubscriptionsListen::NAME).then(|| ctx.request_id())?;
    let params = json!({"requestId": id, "_meta": {meta::SUBSCRIPTION_ID: id}});
    Frame::notification(notification::Cancelled::NAME, &params).ok()
}

/// Some legacy clients go to work without sending `notifications/initialized`.
fn follows_handshake(message: &Message) -> bool {
    match message {
        Message::Request(request) => !matches!(request.method(), method::Initialize::NAME | method::Ping::NAME),
        Message::Notification(note) => note.method() == notification::Initialized::NAME,
        Message::Batch(_) => true,
        Message::Response(_) => false,
    }
}

/// However the connection ends, nothing of it keeps running.
impl Drop for Connection {
    fn drop(&mut self) {
        self.changes.take().inspect(AbortHandle::abort);
        self.server.0.hub.each_call_of(&self.id, Context::close);
        if let Some(shared) = &self.caller.connection {
            let _ = shared.input_ended.set(());
        }
        self.link.outlet.close();
    }
}
