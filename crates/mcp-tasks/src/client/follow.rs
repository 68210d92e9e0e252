//! Waiting for a task's result: polls at the server's interval, cut short by notifications where there are any.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::{Stream, StreamExt, future, stream};
use mcp_core::client::Change;
use mcp_core::json::DecodeError;
use mcp_core::jsonrpc::RawResult;
use mcp_core::types::{InputRequests, NotificationMethod, SubscriptionFilter};
use mcp_core::{Error, Result};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::TaskHandle;
use crate::audit;
use crate::protocol::{RESULT, TASK_IDS, Task, TaskChanged, TaskStatus, cancelled_error};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);
/// Keeps a server that suggests 0 from being polled in a tight loop.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
/// How long the server may be out of reach. A task is meant to outlive a restart.
const OUTAGE: Duration = Duration::from_secs(300);
/// How long a task may go on waiting for nothing but answers that the server has acknowledged.
const STUCK: Duration = Duration::from_secs(60);

/// Follows the task of an ordinary call. Nobody else has its id, so it is cancelled if the call ends before it does.
pub(super) async fn attached(handle: &TaskHandle, seed: Task, report: impl FnMut(&str) + Send) -> Result<RawResult> {
    let mut abandoned = CancelOnDrop(Some(handle));
    let mut follower = Follower::new(handle, report);
    // A handle carries no result and no questions, whatever its status.
    let outcome = follower.run(Some(seed).filter(|seed| seed.status == TaskStatus::Working)).await;
    abandoned.0.take_if(|_| outcome.is_ok() || follower.has_ended());
    outcome
}

pub(super) async fn detached(handle: &TaskHandle, report: impl FnMut(&str) + Send) -> Result<RawResult> {
    Follower::new(handle, report).run(None).await
}

struct Follower<'a, R> {
    handle: &'a TaskHandle,
    report: R,
    last_message: Option<String>,
    answered: HashSet<String>,
    rounds: usize,
    /// Since when the task has asked for nothing new.
    stuck_since: Option<Instant>,
    status: TaskStatus,
}

impl<'a, R: FnMut(&str) + Send> Follower<'a, R> {
    fn new(handle: &'a TaskHandle, report: R) -> Self {
        let (answered, status) = (HashSet::new(), TaskStatus::Working);
        Self { handle, report, last_message: None, answered, rounds: 0, stuck_since: None, status }
    }

    fn has_ended(&self) -> bool {
        self.status.is_final()
    }

    async fn run(&mut self, mut known: Option<Task>) -> Result<RawResult> {
        let handle = self.handle;
        let mut notified = Box::pin(notifications(handle));
        let mut legacy_result = None;
        loop {
            let task = match known {
                Some(task) => task,
                None => patiently(handle, || handle.get()).await?,
            };
            let interval = task.poll_interval_ms.map_or(DEFAULT_INTERVAL, Duration::from_millis).max(SHORTEST_INTERVAL);
            self.observe(&task);
            if handle.is_modern() {
                if let Some(result) = self.act_on(task).await? {
                    return Ok(result);
                }
                known = timeout(interval, notified.next()).await.ok().flatten();
                continue;
            }
            // This request brings the task's questions as well as its result, so it stays open between the polls.
            let result = legacy_result.get_or_insert_with(|| Box::pin(result_in_legacy(handle)));
            tokio::select! {
                result = result => return result,
                () = sleep(interval), if !self.has_ended() => known = None,
            }
        }
    }

    fn observe(&mut self, task: &Task) {
        if std::mem::replace(&mut self.status, task.status) != task.status {
            audit::observed(self.handle.id(), task.status);
        }
        self.stuck_since.take_if(|_| task.status != TaskStatus::InputRequired);
        if let Some(message) = &task.status_message
            && !self.has_ended()
            && self.last_message.as_ref() != Some(message)
        {
            (self.report)(self.last_message.insert(message.clone()));
        }
    }

    async fn act_on(&mut self, task: Task) -> Result<Option<RawResult>> {
        let missing = |member| Error::from(DecodeError::new(member, "the task has ended without it"));
        match task.status {
            TaskStatus::Completed => task.result.map(|result| Some(result.into())).ok_or_else(|| missing("result")),
            TaskStatus::Failed => Err(task.error.map_or_else(|| missing("error"), Error::from)),
            TaskStatus::Cancelled => Err(cancelled_error(self.handle.id()).into()),
            TaskStatus::InputRequired => self.answer(task.input_requests.unwrap_or_default()).await.map(|()| None),
            TaskStatus::Working | TaskStatus::Unknown => Ok(None),
        }
    }

    async fn answer(&mut self, requests: InputRequests) -> Result<()> {
        let handle = self.handle;
        let new: InputRequests = requests.into_iter().filter(|(key, _)| self.answered.insert(key.clone())).collect();
        if new.is_empty() {
            if self.stuck_since.get_or_insert_with(Instant::now).elapsed() > STUCK {
                return Err(Error::Limit(format!(
                    "the task still waits {STUCK:?} after all that it asked was answered"
                )));
            }
            return Ok(());
        }
        let limit = handle.client.limits().max_input_rounds;
        (self.rounds, self.stuck_since) = (self.rounds + 1, None);
        if self.rounds > limit {
            return Err(Error::Limit(format!("the task asked for input more than {limit} times (max_input_rounds)")));
        }
        let responses = handle.client.answer(new).await?;
        patiently(handle, || handle.update(responses.clone())).await
    }
}

/// The task's notifications. It never ends, and stays silent if the server sends none.
fn notifications(handle: &TaskHandle) -> impl Stream<Item = Task> + Send {
    let mut filter = SubscriptionFilter::default();
    filter.extra.insert(TASK_IDS.into(), json!([handle.id()]));
    let changes = stream::once(handle.client.listen(filter)).flat_map(|changes| stream::iter(changes).flatten());
    let tasks = changes.filter_map(move |change| {
        future::ready(match change {
            Ok(Change::Other(note)) if note.method() == TaskChanged::NAME => {
                note.params.parse().ok().filter(|task: &Task| task.task_id == handle.id())
            }
            _ => None,
        })
    });
    tasks.chain(stream::pending())
}

async fn result_in_legacy(handle: &TaskHandle) -> Result<RawResult> {
    let mut has_ended = false;
    loop {
        let error = match handle.request(RESULT).timeout(Duration::MAX).await {
            Err(error) if error.is_transient() && !has_ended => error,
            outcome => return outcome,
        };
        // The error may be the task's own or the request's. Once the task has ended, the next one is the task's.
        has_ended = patiently(handle, || handle.get()).await?.status.is_final();
        if !has_ended {
            tracing::debug!(%error, "asking for a task's result again");
            sleep(DEFAULT_INTERVAL).await;
        }
    }
}

/// Repeats a request that is safe to repeat, for as long as the server may just be restarting.
async fn patiently<T, F: Future<Output = Result<T>>>(handle: &TaskHandle, request: impl Fn() -> F) -> Result<T> {
    let (started, mut pause) = (Instant::now(), Duration::from_millis(100));
    loop {
        match request().await {
            // A result that is too large stays so.
            outcome @ Err(Error::Limit(_)) => return outcome,
            Err(error) if error.is_transient() && !handle.client.is_closed() && started.elapsed() < OUTAGE => {
                tracing::debug!(%error, "a task is out of reach");
                sleep(pause).await;
                pause = (pause * 2).min(Duration::from_secs(5));
            }
            outcome => return outcome,
        }
    }
}

struct CancelOnDrop<'a>(Option<&'a TaskHandle>);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let (Some(handle), Ok(runtime)) = (self.0.cloned(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move {
                if let Err(error) = handle.cancel().await {
                    tracing::debug!(%error, "could not cancel an abandoned task");
                }
            });
        }
    }
}
