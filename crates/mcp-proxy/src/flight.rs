//! An upstream call that runs apart from the host's request, so that it can outlive a round of input.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcp_core::Result;
use mcp_core::client::Call;
use mcp_core::types::{InputRequest, LoggingLevel, LoggingMessageParams, ProgressParams};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::lock;
use crate::upstream::{Logs, Question};

/// How far the host may fall behind before progress and log messages are dropped.
pub(crate) const MAX_UNREAD: usize = 4096;

/// What a call gives ahead of its result.
pub(crate) enum Event {
    Progress(Box<ProgressParams>),
    Log(Box<LoggingMessageParams>),
    Question(Box<Question>),
}

tokio::task_local! {
    static EVENTS: mpsc::Sender<Event>;
}

/// The events of the flight that is running this code. Input rounds and tasks call their handlers from there.
pub(crate) fn current() -> Option<mpsc::Sender<Event>> {
    EVENTS.try_with(Clone::clone).ok()
}

/// Dropping it cancels the call.
pub(crate) struct Flight<T> {
    /// Closes when the call has ended.
    pub(crate) events: mpsc::Receiver<Event>,
    pub(crate) outcome: AbortOnDropHandle<Result<T>>,
    /// What a modern host has been asked and has not answered, by key.
    pub(crate) questions: Vec<(String, Question)>,
}

impl<T: Send + 'static> Flight<T> {
    pub(crate) fn start(call: Call<T>, logs: &Arc<Logs>, log_level: Option<LoggingLevel>) -> Self {
        let (sender, events) = mpsc::channel(MAX_UNREAD);
        let (progress, taker) = (sender.downgrade(), log_level.map(|level| logs.take(level, sender.clone())));
        let call = call.on_progress(move |report| {
            let _host_is_behind = progress.upgrade().map(|events| events.try_send(Event::Progress(report.into())));
        });
        let running = EVENTS.scope(sender, async move {
            let _taker = taker;
            call.await
        });
        Self { events, outcome: AbortOnDropHandle::new(tokio::spawn(running)), questions: Vec::new() }
    }
}

/// A call between two rounds.
pub(crate) enum Waiting<T> {
    /// It is open upstream, and has questions.
    Open(Flight<T>),
    /// Upstream will run it once the user has been to these URLs, by key.
    Visits(Vec<(String, InputRequest)>),
}

/// Each call with the timer that ends it.
type ByTicket = HashMap<String, (Box<dyn Any + Send>, AbortOnDropHandle<()>)>;

/// The calls that wait for a modern host to call again with its answers.
#[derive(Default)]
pub(crate) struct Parked(Arc<Mutex<ByTicket>>);

impl Parked {
    /// Keeps `call` under `ticket`, and drops it if it is not resumed within `lifetime`.
    pub(crate) fn park<T: Send + 'static>(&self, ticket: String, call: Waiting<T>, lifetime: Duration) {
        let (all, expired) = (Arc::downgrade(&self.0), ticket.clone());
        let timer = tokio::spawn(async move {
            tokio::time::sleep(lifetime).await;
            let _cancelled = all.upgrade().and_then(|all| lock(&all).remove(&expired));
        });
        lock(&self.0).insert(ticket, (Box::new(call), AbortOnDropHandle::new(timer)));
    }

    /// A ticket is good for one round, so a round that is sent twice does nothing.
    pub(crate) fn resume<T: 'static>(&self, ticket: &str) -> Option<Waiting<T>> {
        let (call, _timer) = lock(&self.0).remove(ticket)?;
        call.downcast().ok().map(|call| *call)
    }

    pub(crate) fn len(&self) -> usize {
        lock(&self.0).len()
    }
}
