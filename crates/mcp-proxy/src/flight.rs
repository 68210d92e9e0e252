//! An upstream call that is under way, and what it sends ahead of its result.

use std::sync::Arc;

use mcp_core::Result;
use mcp_core::client::Call;
use mcp_core::types::{LoggingLevel, LoggingMessageParams, ProgressParams};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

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
        Self { events, outcome: AbortOnDropHandle::new(tokio::spawn(running)) }
    }
}
