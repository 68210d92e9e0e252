//! A task whose handler waits for input in this process.
//!
//! The run gives up its lease and its place, and the task is stored as waiting, under the name of its holder. Any
//! replica takes the answers, and queues the task again. Whichever worker claims it then does not run it, but keeps the
//! lease until the holder has taken it over. So processes that share only the store need nothing more.

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use mcp_core::json::RawJson;
use mcp_core::jsonrpc::{ErrorCode, RpcError};
use mcp_core::types::InputRequests;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::{Run, Tenure};
use crate::server::format::encode_state;
use crate::server::hints::{self, Hint, Watch};
use crate::server::leases::Standing;
use crate::server::ledger::Entry;
use crate::server::state::{Event, Held};
use crate::store::Phase;

/// How much longer than its interval between two looks a holder may take to come for its task.
const HOLDER_GRACE: Duration = Duration::from_secs(3);
const LONGEST_INTERVAL: Duration = Duration::from_secs(10);

/// What a waiting handler asks. The channel of an answer closes if it stops waiting for that one.
pub(super) struct Questions {
    pub(super) requests: InputRequests,
    pub(super) answers: Awaited,
}

type Awaited = BTreeMap<String, oneshot::Sender<Result<RawJson, RpcError>>>;

/// Takes out the next question that the handler gives up, and gives its key.
async fn next_withdrawn(awaited: &mut Awaited) -> String {
    let key = poll_fn(|cx| {
        let closed = awaited.iter_mut().find_map(|(key, answer)| answer.poll_closed(cx).is_ready().then_some(key));
        closed.cloned().map_or(Poll::Pending, Poll::Ready)
    });
    let key = key.await;
    awaited.remove(&key);
    key
}

impl Run {
    /// Gets the handler its answers, and the run a new lease. `None` if the task is no longer this run's.
    pub(super) async fn wait_for_answers(&self, Questions { requests, mut answers }: Questions) -> Option<()> {
        if answers.values().all(oneshot::Sender::is_closed) {
            return Some(());
        }
        let mut changes = Watch::hints_only(&self.server, [&*self.id]);
        self.pause(requests).await?;
        let mut withdrawn = BTreeSet::new();
        let mut queued_since = None;
        loop {
            let (phase, entry) = self.read_own().await?;
            let interval = self.interval_between_looks(entry.state.held.as_ref()?);
            if phase == Phase::Running {
                let given = entry.state.held.clone()?.answers;
                if self.take_over(entry).await? {
                    for (key, answer) in given {
                        let _withdrawn = answers.remove(&key).map(|handler| handler.send(answer));
                    }
                    return Some(());
                }
            } else if phase == Phase::Queued {
                // The tasks that take its owner's places may be waiting for a lock that this handler holds.
                if queued_since.get_or_insert_with(Instant::now).elapsed() >= self.ledger.limits.lease {
                    queued_since = None;
                    let _tried_again_later = self.ledger.store.expedite(&self.id).await;
                }
            } else if !withdrawn.is_empty() {
                let withdrawal = Event::Withdrawn(withdrawn.clone());
                let _seen_at_the_next_look = self.ledger.apply(&self.server, entry, withdrawal).await;
            }
            tokio::select! {
                _ = changes.next() => {}
                () = sleep(interval) => {}
                key = next_withdrawn(&mut answers) => drop(withdrawn.insert(key)),
            }
        }
    }

    /// Shows the client the questions, and gives up the lease and the place.
    async fn pause(&self, requests: InputRequests) -> Option<()> {
        self.end_tenure();
        self.standing.send_replace(Standing::Waiting);
        let mut entry = self.written().entry.clone();
        entry.state.apply(Event::Paused { holder: self.name().to_owned(), requests }, self.ledger.clock.now());
        // Whether it counted shows at the next look, even if the store's reply is lost.
        self.persist(|| self.ledger.replace(&self.server, &entry)).await.map(drop)
    }

    /// Goes on under the lease of the worker that claimed the task. Returns false if that lease has already passed.
    async fn take_over(&self, mut entry: Entry) -> Option<bool> {
        entry.state.apply(Event::Resumed, self.ledger.clock.now());
        let state = encode_state(&entry.state);
        let lease = self.written().restart_from(entry);
        let until = Instant::now() + self.ledger.limits.lease;
        // The worker that claimed the task writes no checkpoint, so this is the first.
        if !self.persist(|| self.ledger.store.checkpoint(lease.clone(), 1, state.clone())).await? {
            return Some(false);
        }
        // Only a renewal says for how long the lease holds.
        if self.persist(|| self.ledger.store.renew(vec![lease.clone()])).await? != [true] {
            return None;
        }
        self.standing.send_replace(Standing::LeasedUntil(until));
        let renewal = self.ledger.leases.keep(lease, &self.standing);
        hints::hint(&self.server, &self.id, Hint::Changed).await;
        let place = self.ledger.leases.next_place(self.ledger.limits.lease).await;
        self.begin_tenure(Tenure { _renewal: renewal, _place: place, _charge: self.ledger.load.charge(self.bytes) });
        Some(true)
    }

    /// For a worker that has claimed a task whose handler waits elsewhere: keeps the lease until the holder has it.
    pub(super) async fn offer_to_holder(&self, held: &Held) {
        let mut changes = Watch::hints_only(&self.server, [&*self.id]);
        hints::hint(&self.server, &self.id, Hint::Changed).await;
        let lease = self.written().lease();
        let deadline = Instant::now() + self.interval_between_looks(held) + HOLDER_GRACE;
        loop {
            let is_overdue = Instant::now() >= deadline;
            let Some((_, entry)) = self.read().await else { return };
            if entry.epoch != lease.epoch || entry.state.held.is_none() {
                return;
            }
            if is_overdue {
                return self.release(Event::Failed(self.holder_is_gone())).await;
            }
            tokio::select! {
                _ = changes.next() => {}
                () = sleep(self.ledger.limits.heartbeat()) => {}
            }
        }
    }

    /// A holder that shares no backplane learns of a change only by looking. The longer it has waited, the less often.
    fn interval_between_looks(&self, held: &Held) -> Duration {
        let waited = Duration::from_millis(self.ledger.clock.now().saturating_sub(held.since));
        (waited / 64).clamp(self.ledger.limits.heartbeat(), LONGEST_INTERVAL)
    }

    /// The task as it is stored, if it is still held under this run's name.
    pub(super) async fn read_own(&self) -> Option<(Phase, Entry)> {
        let name = self.name.get()?;
        self.read().await.filter(|(_, entry)| entry.state.held.as_ref().is_some_and(|held| held.holder == *name))
    }

    fn name(&self) -> &str {
        self.name.get_or_init(mcp_core::unguessable_id)
    }

    fn holder_is_gone(&self) -> RpcError {
        let message = format!(
            "The server process in which this task waited for input is gone or out of reach. The task may be partly \
             done, and was not started again. To outlive its process, the tool `{}` needs the option `replay` or \
             `resumable`.",
            self.tool_name
        );
        RpcError::new(ErrorCode::INTERNAL_ERROR, message)
    }
}
