//! One run of a task's handler, from the claim to the write that gives the task up.
//!
//! The handler is polled only while the lease is sure to hold, and every write names the epoch of the claim. So a
//! worker that was paused neither goes on nor overwrites its successor.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use mcp_core::json::RawJson;
use mcp_core::jsonrpc::{ErrorCode, Message, RpcError};
use mcp_core::server::{Journal, JournalKeeper, Kind, Server};
use mcp_core::{BoxError, BoxFuture};
use tokio::sync::{Mutex, SetOnce, watch};
use tokio::time::{Instant, sleep};
use tracing::Instrument;

use super::call::SavedCall;
use super::format::{decode, encode};
use super::hints::{self, Hint};
use super::ledger::{Entry, Ledger};
use super::outcome::{ending_of, response_of};
use super::state::{Event, Tool};
use super::tool::is_resumable;
use crate::audit::label;
use crate::store::{Claim, Lease, StoreFuture, now};

/// Reports that come faster than this replace each other before they are stored.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
/// How long a store that still renews leases may refuse a write before the run is given up, as though it had crashed.
const STORE_PATIENCE: Duration = Duration::from_secs(300);

pub(super) fn run(
    ledger: Arc<Ledger>,
    server: Server,
    claim: Claim,
    sure_until: watch::Receiver<Instant>,
) -> impl Future<Output = ()> {
    let shutdown_waits = server.track();
    async move {
        let _shutdown_waits = shutdown_waits;
        match Run::new(ledger, server, claim, sure_until) {
            Ok((run, call)) => {
                let span = tracing::info_span!("task", id = label(&run.lease.id), tool = run.tool_name);
                Arc::new(run).perform(call).instrument(span).await;
            }
            // It is left as it is, for a replica that can read it.
            Err(error) => tracing::error!(error.message, "a task cannot be run here"),
        }
    }
}

type Steps = BTreeMap<String, RawJson>;

struct Run {
    ledger: Arc<Ledger>,
    server: Server,
    lease: Lease,
    tool_name: String,
    tool: Tool,
    /// The task as this run has made it, and the sequence of its last checkpoint.
    written: Mutex<(Entry, u64)>,
    /// Until when the lease is sure to hold. It closes once the lease is known to be lost.
    sure_until: watch::Receiver<Instant>,
    /// Each step that is under way holds a receiver.
    under_way: watch::Sender<()>,
    /// Why the handler is to go no further.
    halt: SetOnce<Halt>,
}

#[derive(Clone, Copy)]
enum Halt {
    /// The task is not this run's to write any more.
    Lost,
    Shutdown,
}

impl Run {
    fn new(
        ledger: Arc<Ledger>,
        server: Server,
        claim: Claim,
        sure_until: watch::Receiver<Instant>,
    ) -> Result<(Self, SavedCall), RpcError> {
        let (lease, call, entry) = (claim.lease(), decode(&claim.call)?, Entry::try_from(claim.record)?);
        let tool_name = entry.state.tool.clone();
        let tool = match server.primitive(Kind::Tool, &tool_name) {
            Some(tool) if is_resumable(&tool) => Tool::Resumable,
            Some(_) => Tool::RunsOnce,
            None => Tool::Unknown,
        };
        let (written, under_way, halt) = (Mutex::new((entry, 0)), watch::Sender::new(()), SetOnce::new());
        Ok((Self { ledger, server, lease, tool_name, tool, written, sure_until, under_way, halt }, call))
    }

    async fn perform(self: Arc<Self>, call: SavedCall) {
        let cancelled = hints::cancelled(&self.server, &self.lease.id);
        let Some((journal, steps)) = self.begin().await else { return };
        let ending = tokio::select! {
            biased;
            halt = self.halt.wait() => Err(*halt),
            () = cancelled => Err(Halt::Lost),
            () = self.out_of_time() => Err(Halt::Shutdown),
            ending = while_leased(self.sure_until.clone(), self.handle(call, journal, steps)) => ending.ok_or(Halt::Lost),
        };
        let event = match (ending.inspect_err(|why| self.halt(*why)), self.halt.get()) {
            (_, Some(Halt::Lost)) => return,
            (Ok(ending), None) => ending,
            _ if self.tool == Tool::Resumable => Event::HandedOver,
            _ => Event::Failed(RpcError::new(
                ErrorCode::INTERNAL_ERROR,
                format!(
                    "The server shut down while it was running this task, which may be partly done. \
                     The tool `{}` is not resumable, so it was not run again",
                    self.tool_name
                ),
            )),
        };
        self.release(event).await;
    }

    /// Records that a run has begun, and gives the journal and the steps to start from. `None` if the handler is not
    /// to run.
    async fn begin(&self) -> Option<(Journal, Steps)> {
        let mut state = self.written.lock().await.0.state.clone();
        if state.in_run {
            tracing::warn!("claimed a task whose worker has gone silent");
        }
        let stored = match state.steps {
            Some(_) => self.persist(|| self.ledger.store.steps(&self.lease.id)).await?,
            None => BTreeMap::new(),
        };
        let max_attempts = self.ledger.limits.max_attempts;
        let steps: serde_json::Result<Steps> =
            stored.into_iter().map(|(key, value)| Ok((key, RawJson::from_text(value)?))).collect();
        let event = match &steps {
            Ok(steps) => Event::Claimed { tool: self.tool, steps: steps.len(), max_attempts },
            Err(error) => Event::Failed(RpcError::internal(format!("a stored step is damaged: {error}"))),
        };
        state.apply(event.clone(), now());
        if state.has_ended() {
            self.release(event).await;
            return None;
        }
        // A replica that has the tool may claim the task once the lease has lapsed.
        (self.checkpoint(event).await && self.tool != Tool::Unknown).then_some((state.journal, steps.ok()?))
    }

    /// Runs the handler until it returns or asks for input.
    async fn handle(self: &Arc<Self>, call: SavedCall, journal: Journal, steps: Steps) -> Event {
        let (request, caller) = match call.replay(label(&self.lease.id), &self.tool_name) {
            Ok(replayed) => replayed,
            Err(error) => return Event::Failed(error),
        };
        let keeper = Arc::new(Keeper { run: self.clone(), steps, closing: SetOnce::new() });
        let exchange = self.server.dispatch(Message::Request(request), caller.resuming(journal, keeper.clone()));
        let (reports, latest) = watch::channel(String::new());
        let response = tokio::select! {
            response = response_of(exchange, &reports) => response,
            never = self.store_progress(latest) => match never {},
        };
        response.and_then(|frame| ending_of(frame, keeper.closing.get())).unwrap_or_else(Event::Failed)
    }

    async fn store_progress(&self, mut latest: watch::Receiver<String>) -> Infallible {
        while latest.changed().await.is_ok() {
            let message = latest.borrow_and_update().clone();
            if self.checkpoint(Event::Progressed(message)).await {
                hints::hint(&self.server, &self.lease.id, Hint::Changed).await;
            }
            sleep(PROGRESS_INTERVAL).await;
        }
        std::future::pending().await
    }

    /// Ends when shutdown can wait no longer. Some of its time is kept back for the last write.
    async fn out_of_time(&self) {
        self.server.stopping().await;
        let drain = self.server.limits().shutdown_drain;
        let drain = drain - (drain / 4).min(Duration::from_secs(2));
        sleep(if self.tool == Tool::Resumable { drain.min(self.ledger.limits.handover) } else { drain }).await;
    }

    fn halt(&self, why: Halt) {
        let _halted_before = self.halt.set(why);
    }

    /// A halted `async` handler is dropped here. A blocking one sees the error, which is of a kind that
    /// is not logged as a fault when it is passed up.
    async fn unless_halted(&self) -> Result<(), BoxError> {
        if !self.halt.initialized() {
            return Ok(());
        }
        tokio::task::yield_now().await;
        Err(RpcError::new(ErrorCode::INTERNAL_ERROR, "The task is no longer run here").into())
    }

    /// Waits until the lease is sure to hold, or is known to be lost.
    async fn is_leased(&self) -> bool {
        self.sure_until.clone().wait_for(|until| Instant::now() < *until).await.is_ok()
    }

    /// Stores `event`, and keeps the task.
    async fn checkpoint(&self, event: Event) -> bool {
        let (sequence, state) = {
            let (entry, sequence) = &mut *self.written.lock().await;
            entry.state.apply(event, now());
            *sequence += 1;
            (*sequence, encode(&entry.state))
        };
        self.write(|| self.ledger.store.checkpoint(self.lease.clone(), sequence, state.clone())).await
    }

    /// Makes a write under the lease. Returns false, and halts the run, if the task is no longer this run's.
    async fn write<'a>(&self, write: impl Fn() -> StoreFuture<'a, bool>) -> bool {
        let holds = self.persist(write).await == Some(true);
        if !holds {
            self.halt(Halt::Lost);
        }
        holds
    }

    /// Stores `event` and gives the task up. If another has it by now, theirs is the word that counts.
    async fn release(&self, event: Event) {
        let mut entry = self.written.lock().await.0.clone();
        entry.state.apply(event, now());
        self.persist(|| self.ledger.replace(&self.server, &entry)).await;
    }

    /// All that a run asks of the store can be repeated safely, so an outage delays a task and does not fail it.
    async fn persist<T, F: Future<Output = Result<T, BoxError>>>(&self, request: impl Fn() -> F) -> Option<T> {
        let (pause, mut refused_for) = (self.ledger.limits.heartbeat(), Duration::ZERO);
        loop {
            match request().await {
                Ok(answer) => return Some(answer),
                Err(error) if refused_for > STORE_PATIENCE => {
                    tracing::error!(%error, "gave up a run, because the task store keeps failing");
                    return None;
                }
                Err(error) if refused_for.is_zero() => tracing::warn!(%error, "a run waits for the task store"),
                Err(_) => {}
            }
            sleep(pause).await;
            refused_for += pause;
            if !self.is_leased().await {
                return None;
            }
        }
    }
}

/// Lets each step begin. Stores it once it is done, and gets the journal when the handler stops to ask.
struct Keeper {
    run: Arc<Run>,
    /// Those of earlier runs. This one uses no key twice.
    steps: Steps,
    /// The journal that ends the round. It is stored together with the questions, so a crash cannot part them.
    closing: SetOnce<Journal>,
}

impl JournalKeeper for Keeper {
    fn saved_step(&self, key: &str) -> Option<RawJson> {
        self.steps.get(key).cloned()
    }

    fn begin_step(&self) -> BoxFuture<'_, Result<Box<dyn Send>, BoxError>> {
        Box::pin(async move {
            let run = &self.run;
            // A blocking handler runs on without being polled, so this is where it is fenced.
            if !run.is_leased().await {
                run.halt(Halt::Lost);
            }
            // Once no step is under way, a task moves to another replica with no work done twice.
            if run.tool == Tool::Resumable && run.server.is_stopping() {
                tokio::select! {
                    () = run.under_way.closed() => run.halt(Halt::Shutdown),
                    _ = run.halt.wait() => {}
                }
            }
            run.unless_halted().await?;
            Ok(Box::new(run.under_way.subscribe()) as Box<dyn Send>)
        })
    }

    fn save_step<'a>(&'a self, key: &'a str, value: &'a RawJson) -> BoxFuture<'a, Result<(), BoxError>> {
        Box::pin(async move {
            let run = &self.run;
            run.write(|| run.ledger.store.add_step(run.lease.clone(), key.into(), value.as_str().into())).await;
            run.unless_halted().await
        })
    }

    fn end_round(&self, journal: Journal) {
        let _a_run_has_one_round = self.closing.set(journal);
    }
}

/// Polls `work` only while the lease is sure to hold. Gives `None` once it is known to be lost.
async fn while_leased<T>(mut sure_until: watch::Receiver<Instant>, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    loop {
        let deadline = *sure_until.borrow_and_update();
        let step = poll_fn(|cx| if Instant::now() < deadline { work.as_mut().poll(cx) } else { Poll::Pending });
        tokio::select! {
            biased;
            renewed = sure_until.changed() => renewed.ok()?,
            value = step => return Some(value),
        }
    }
}
