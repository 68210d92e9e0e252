//! Word that a task has changed, sent over the backplane so that nobody waits for their next poll.
//!
//! A hint names a task and says no more. It may be lost, and processes that share only a file get none of each other's.

use std::time::Duration;

use futures_util::future::OptionFuture;
use futures_util::{StreamExt, future};
use mcp_core::json::JsonObject;
use mcp_core::server::{Listener, Server};
use tokio::time::{Instant, Interval, MissedTickBehavior};

#[derive(Clone, Copy)]
pub(super) enum Hint {
    Changed,
    Cancelled,
}

impl Hint {
    fn name(self) -> &'static str {
        match self {
            Self::Changed => "changed",
            Self::Cancelled => "cancelled",
        }
    }
}

pub(super) async fn hint(server: &Server, id: &str, hint: Hint) {
    let params = JsonObject::from_iter([("taskId".into(), id.into())]);
    if let Err(error) = server.publish(topic(id), hint.name(), params).await {
        tracing::debug!(%error, "other replicas will learn of a task's change by polling");
    }
}

/// Ends if the task is said to be cancelled from now on.
pub(super) fn cancelled(server: &Server, id: &str) -> impl Future<Output = ()> + use<> {
    let hints = server.watch([topic(id)]);
    async move {
        if !hints.any(|hint| future::ready(hint.method() == Hint::Cancelled.name())).await {
            future::pending().await
        }
    }
}

/// Says when to read some tasks again.
pub(super) struct Watch {
    hints: Listener,
    polls: Option<Interval>,
}

impl Watch {
    pub(super) fn new<'a>(server: &Server, ids: impl IntoIterator<Item = &'a str>, period: Duration) -> Self {
        let mut polls = tokio::time::interval_at(Instant::now() + period, period);
        polls.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { hints: server.watch(ids.into_iter().map(topic)), polls: Some(polls) }
    }

    /// For a reader that keeps its own time.
    pub(super) fn hints_only<'a>(server: &Server, ids: impl IntoIterator<Item = &'a str>) -> Self {
        Self { hints: server.watch(ids.into_iter().map(topic)), polls: None }
    }

    /// The task that has changed, or `None` when any may have.
    pub(super) async fn next(&mut self) -> Option<String> {
        tokio::select! {
            Some(hint) = self.hints.next() => hint.params()["taskId"].as_str().map(str::to_owned),
            Some(_) = OptionFuture::from(self.polls.as_mut().map(Interval::tick)) => None,
            else => future::pending().await,
        }
    }
}

fn topic(id: &str) -> String {
    format!("tasks/{id}")
}
