//! The HTTP+SSE transport of 2024-11-05: one stream carries all of our messages, and the client posts its own.
//!
//! The replica that holds the stream serves it like any connection. The others pass messages on by the backplane,
//! which may lose one, so they accept a message only once they have its receipt.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use mcp_core::json::JsonObject;
use mcp_core::jsonrpc::{Frame, Message, RpcError};
use mcp_core::server::{Caller, Listener, Principal, Session};
use mcp_core::transport::{MessageReader, MessageWriter, Received, Transport};
use mcp_core::{Revision, lock, unguessable_id};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use super::Sessions;
use crate::server::media::Accept;
use crate::server::route::{Answer, Route, Visitor};
use crate::server::{Refusal, body, sse};

const RELAYED: &str = "message";
const RECEIPT: &str = "receipt";
const SENDER: &str = "sender";
const RECEIPT_TIME: Duration = Duration::from_secs(10);
/// A backplane that tries again may deliver a message twice, and soon.
const REMEMBERED_RECEIPTS: usize = 64;

/// The way in to each stream that this replica holds.
pub(super) type Connections = Mutex<HashMap<Arc<str>, mpsc::Sender<Posted>>>;

/// A message runs with the credentials that it was posted with, which need not be those that opened the stream.
type Posted = (Bytes, Visitor);

impl Route {
    pub(in crate::server) async fn relay(&self, visitor: Visitor, message: Bytes) -> Answer {
        let (sessions, mut query) =
            (&self.endpoint.sessions, visitor.request.uri.query().unwrap_or_default().split('&'));
        let (id, _) =
            sessions.find(query.find_map(|pair| pair.strip_prefix("sessionId=")), visitor.principal.as_ref()).await?;
        let parsed = Message::parse(message.clone(), self.endpoint.server.limits().message);
        self.check_scopes(parsed.map_err(|invalid| Refusal::from(invalid.error).answering(invalid.id))?, &visitor)?;
        let inbox = lock(&sessions.connections).get(&id).cloned();
        match inbox {
            Some(inbox) => inbox.send((message, visitor)).await.map_err(|_| Refusal::unknown_session())?,
            None => sessions.pass_on(&id, &message, visitor.principal.as_ref()).await?,
        }
        Ok(body::empty(StatusCode::ACCEPTED))
    }

    /// Only a status invites the client to step up, and that is sent before the request runs.
    fn check_scopes(&self, message: Message, visitor: &Visitor) -> Result<(), Refusal> {
        let server = &self.endpoint.server;
        let session = self.endpoint.anonymous.iter().find(|session| server.revisions().contains(&session.revision));
        let (Message::Request(_), Some(session)) = (&message, session) else { return Ok(()) };
        let never_polled =
            server.dispatch(message, visitor.clone().introduce(Caller::default().with_session(session.clone())));
        let Some((ctx, primitive)) = never_polled.context().and_then(|ctx| Some((ctx, ctx.primitive()?))) else {
            return Ok(());
        };
        match ctx.require_scopes(primitive.scopes()) {
            Err(error) if ctx.can_see(primitive) => {
                Err(self.challenge(error, ctx).answering(Some(ctx.request_id().clone())))
            }
            _ => Ok(()),
        }
    }
}

impl Sessions {
    /// Holding `listener` keeps the server listening during shutdown, since every answer comes by a new request.
    pub(in crate::server) async fn connect(
        self: &Arc<Self>,
        visitor: Visitor,
        listener: watch::Receiver<()>,
    ) -> Answer {
        Accept::require_events(&visitor.request.headers)?;
        if self.server.is_stopping() {
            return Err(RpcError::busy("The server is shutting down").into());
        }
        self.server.backplane().ready().await.map_err(Refusal::store_unavailable)?;
        let id = Self::new_id();
        self.start(&id, Session::new(Revision::V2024_11_05).into(), visitor.principal.clone()).await?;
        let ((inbox, posted), (outbox, mut events)) = (mpsc::channel(1), mpsc::channel(1));
        lock(&self.connections).insert(id.clone(), inbox.clone());
        let (reader, relayed) =
            (Reader { posted, outbox: outbox.clone(), sender: None }, self.server.watch([topic(&id)]));
        // A relative address stays right under any prefix that a router or a proxy adds.
        let opening = Bytes::from(format!("event: endpoint\ndata: message?sessionId={id}\n\n"));
        let events = stream::iter([opening]).chain(stream::poll_fn(move |cx| events.poll_recv(cx)));
        let response = sse::lasting(events, visitor.principal.as_ref(), self.options.limits.keep_alive);
        let (sessions, in_use, caller) = (self.clone(), self.hold(&id), visitor.clone().introduce(Caller::default()));
        tokio::spawn(async move {
            tokio::select! {
                _client_left = sessions.server.serve_as(Link(reader, Writer(outbox)), caller) => {}
                () = sessions.take_relayed(relayed, inbox, visitor) => {}
            }
            lock(&sessions.connections).remove(&id);
            drop(in_use);
            let _expires_anyway = sessions.close(id).await;
            drop(listener);
        });
        Ok(response)
    }

    async fn pass_on(&self, id: &str, message: &[u8], sender: Option<&Principal>) -> Result<(), Refusal> {
        self.server.backplane().ready().await.map_err(Refusal::store_unavailable)?;
        let address = topic(&unguessable_id());
        let mut receipts = self.server.watch([&address]);
        let params = JsonObject::from_iter([
            (RELAYED.into(), String::from_utf8_lossy(message).into()),
            (RECEIPT.into(), address.into()),
            (SENDER.into(), json!(sender.map(Sender::of))),
        ]);
        self.server.publish(topic(id), RELAYED, params).await.map_err(Refusal::store_unavailable)?;
        let unconfirmed = "The replica that holds this session's stream did not confirm the message, which may or may not have arrived";
        timeout(RECEIPT_TIME, receipts.next())
            .await
            .map(drop)
            .map_err(|_| Refusal::new(StatusCode::GATEWAY_TIMEOUT, unconfirmed))
    }

    /// Headers may hold credentials and are not relayed, so these messages have those of the `opener`.
    async fn take_relayed(&self, mut relayed: Listener, inbox: mpsc::Sender<Posted>, opener: Visitor) {
        let mut recent = VecDeque::<String>::new();
        while let Some(note) = relayed.next().await {
            let (params, mut visitor) = (note.params(), opener.clone());
            let Some((message, address)) = params[RELAYED].as_str().zip(params[RECEIPT].as_str()) else { continue };
            if recent.iter().any(|seen| seen == address) {
                continue;
            }
            recent.push_front(address.into());
            recent.truncate(REMEMBERED_RECEIPTS);
            visitor.principal = Sender::deserialize(&params[SENDER]).ok().map(Sender::into_principal);
            if inbox.send((message.to_owned().into(), visitor)).await.is_ok() {
                let _sender_times_out = self.server.publish(address, RECEIPT, JsonObject::new()).await;
            }
        }
    }
}

/// A principal on its way to the stream's replica.
#[derive(Serialize, Deserialize)]
struct Sender {
    issuer: String,
    subject: String,
    scopes: Vec<String>,
    claims: JsonObject,
    expiry: Option<SystemTime>,
}

impl Sender {
    fn of(who: &Principal) -> Self {
        let (issuer, subject, scopes) = (who.issuer().into(), who.subject().into(), who.scopes().into());
        Self { issuer, subject, scopes, claims: who.claims().clone(), expiry: who.expires_at() }
    }

    fn into_principal(self) -> Principal {
        Principal::new(self.issuer, self.subject)
            .with_scopes(self.scopes)
            .with_claims(self.claims)
            .with_expiry(self.expiry)
    }
}

fn topic(id: &str) -> String {
    format!("mcp-http/sse/{id}")
}

struct Link(Reader, Writer);

struct Reader {
    posted: mpsc::Receiver<Posted>,
    outbox: mpsc::Sender<Bytes>,
    /// Of the message that was read last.
    sender: Option<Visitor>,
}

struct Writer(mpsc::Sender<Bytes>);

impl Transport for Link {
    fn split(self, _max_bytes: usize) -> (impl MessageReader, impl MessageWriter) {
        (self.0, self.1)
    }
}

impl MessageReader for Reader {
    async fn read(&mut self) -> io::Result<Option<Received>> {
        let posted = tokio::select! {
            posted = self.posted.recv() => posted,
            () = self.outbox.closed() => None,
        };
        let (message, sender) = posted.unzip();
        self.sender = sender;
        Ok(message.map(Received::Message))
    }

    fn introduce(&mut self, caller: Caller) -> Caller {
        self.sender.take().into_iter().fold(caller, |caller, sender| sender.introduce(caller))
    }
}

impl MessageWriter for Writer {
    async fn write(&mut self, frames: Vec<Frame>) -> io::Result<()> {
        for frame in frames {
            self.0.send(sse::message(None, frame)).await.map_err(|_| io::ErrorKind::BrokenPipe)?;
        }
        Ok(())
    }

    async fn close(self) -> io::Result<()> {
        Ok(())
    }
}
