//! The loop that claims tasks for this replica and keeps their leases.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use mcp_core::BoxError;
use mcp_core::server::{Kind, Server, WeakServer};
use tokio::task::{self, JoinSet};
use tokio::time::{Instant, sleep, sleep_until};

use super::leases::Place;
use super::ledger::Ledger;
use super::poller::poll;
use super::run::{Assignment, run};
use super::state::Tool;
use super::tool::is_resumable;
use crate::store::{Condition, Demand, Grant, Phase, Record, Tools, now};

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// The most tasks in one claim or one removal, so that neither holds the store for long.
pub(super) const BATCH: usize = 256;

/// Ends once the server has shut down and its tasks have been dealt with, or when it is dropped while idle.
pub(super) async fn work(ledger: Arc<Ledger>, server: WeakServer) {
    let mut worker = Worker {
        ledger: ledger.clone(),
        runs: JoinSet::new(),
        next_beat: Instant::now(),
        is_failing: false,
        last_contact: (Instant::now(), now()),
        lenient_until: Instant::now(),
        in_contact_since: Instant::now(),
        lacking: BTreeSet::new(),
        last_free_place: Instant::now(),
    };
    let turns = async {
        while let Some(server) = server.upgrade() {
            let _shutdown_waits = server.track();
            if server.is_stopping() && worker.runs.is_empty() {
                break;
            }
            worker.turn(&server).await;
        }
    };
    tokio::select! {
        () = turns => {}
        () = sweep(&ledger) => {}
        () = poll(&ledger) => {}
    }
}

struct Worker {
    ledger: Arc<Ledger>,
    runs: JoinSet<()>,
    next_beat: Instant,
    is_failing: bool,
    /// When the store last answered, by both clocks, since only the calendar's runs while a machine sleeps.
    last_contact: (Instant, u64),
    /// Until then it takes over nobody's tasks.
    lenient_until: Instant,
    in_contact_since: Instant,
    /// The tools of the tasks that it has had to return.
    lacking: BTreeSet<String>,
    last_free_place: Instant,
}

impl Worker {
    async fn turn(&mut self, server: &Server) {
        let was_stopping = server.is_stopping();
        let outcome = self.visit_store(server).await;
        if let (Err(error), false) = (&outcome, self.is_failing) {
            tracing::error!(%error, "the task store failed; tasks wait until it is back");
        }
        self.is_failing = outcome.is_err();
        if outcome.is_ok() {
            self.note_contact();
        }
        if outcome.unwrap_or(false) {
            return;
        }
        tokio::select! {
            () = sleep_until(self.next_beat) => {}
            () = self.ledger.queued.notified() => {}
            () = server.stopping(), if !was_stopping => {}
            Some(_) = self.runs.join_next() => {}
        }
    }

    /// Returns whether there may be more to claim at once.
    async fn visit_store(&mut self, server: &Server) -> Result<bool, BoxError> {
        while self.runs.try_join_next().is_some() {}
        let Ledger { store, limits, leases, clock, .. } = &*self.ledger;
        let is_beat = self.is_failing || self.next_beat <= Instant::now();
        if is_beat {
            self.next_beat = Instant::now() + limits.heartbeat();
            leases.renew(&**store, limits.lease).await?;
            clock.synchronize(&**store).await?;
        }
        let has_waiting_handler = self.runs.len() > leases.count();
        if limits.max_running == 0 || (server.is_stopping() && !has_waiting_handler) {
            return Ok(false);
        }
        let places = leases.free_places(BATCH);
        if !places.is_empty() {
            self.last_free_place = Instant::now();
        } else if !is_beat {
            return Ok(false);
        } else if has_waiting_handler && self.last_free_place.elapsed() >= limits.lease {
            let spare_places = leases.free_spare_places(BATCH);
            self.claim(server, spare_places, Tools::None).await?;
        }
        // A worker that is full still claims at each beat, which shows that its tools are served.
        let tools = self.served_tools(server);
        self.claim(server, places, tools).await
    }

    async fn claim(&mut self, server: &Server, places: Vec<Place>, tools: Tools) -> Result<bool, BoxError> {
        let ledger = self.ledger.clone();
        let Ledger { store, limits, .. } = &*ledger;
        let sure_until = Instant::now() + limits.lease;
        let demand = self.demand(places.len(), tools);
        let grants = store.claim_within(demand.clone()).await?;
        let mut started = 0;
        let mut unwanted = Vec::new();
        for (grant, place) in grants.into_iter().zip(places) {
            let name = grant.claim.record.tool();
            let tool = tool_of(server, &name);
            if self.wants(&demand, &grant, &name, tool) {
                started += 1;
                self.runs.spawn(run(ledger.clone(), server.clone(), Assignment { grant, tool, place, sure_until }));
                continue;
            }
            unwanted.push(grant.claim.record);
            if tool == Tool::Unknown {
                self.lacking.insert(name);
            }
        }
        let has_learned = unwanted.iter().any(|record| demand.serves(&record.tool()));
        // They go back as they were, so that a replica that can run them has them at once.
        let returns = unwanted.into_iter().map(|record| store.replace(Record { phase: Phase::Queued, ..record }));
        try_join_all(returns).await?;
        Ok(has_learned || (started > 0 && started == demand.tasks))
    }

    /// A worker that is stopping takes only the tasks that need no tool, since its own handlers may wait for them.
    fn served_tools(&mut self, server: &Server) -> Tools {
        self.lacking.retain(|name| tool_of(server, name) == Tool::Unknown);
        if server.is_stopping() { Tools::None } else { Tools::AllBut(self.lacking.clone()) }
    }

    fn demand(&self, tasks: usize, tools: Tools) -> Demand {
        Demand {
            tasks,
            small: self.ledger.load.small.allowance(),
            large: self.ledger.load.large.allowance(),
            lease: self.lapse(),
            tools,
            patience: self.ledger.limits.patience(),
        }
    }

    /// Whether this worker is to run the task or fail it, rather than leave it to another.
    fn wants(&self, demand: &Demand, grant: &Grant, name: &str, tool: Tool) -> bool {
        match grant.condition {
            Condition::Damaged => true,
            // After an outage every tool looks abandoned, so the replicas that have it get time to come back.
            Condition::Abandoned => !self.was_away() && self.in_contact_since.elapsed() >= demand.patience,
            Condition::Sound => name.is_empty() || (tool != Tool::Unknown && demand.serves(name)),
        }
    }

    /// How long a lease must have gone unrenewed for this replica to take its task.
    ///
    /// After an outage of the store or a sleep of the machine, every lease looks lapsed, its own too. The workers that
    /// hold them get time to renew.
    fn lapse(&self) -> Duration {
        if self.was_away() || Instant::now() < self.lenient_until { Duration::MAX } else { self.ledger.limits.lease }
    }

    fn was_away(&self) -> bool {
        let (instant, calendar) = self.last_contact;
        instant.elapsed().max(Duration::from_millis(now().saturating_sub(calendar))) > self.ledger.limits.lease / 2
    }

    fn note_contact(&mut self) {
        if self.was_away() {
            self.lenient_until = Instant::now() + self.ledger.limits.lease / 2;
            self.in_contact_since = Instant::now();
        }
        self.last_contact = (Instant::now(), now());
    }
}

fn tool_of(server: &Server, name: &str) -> Tool {
    match server.primitive(Kind::Tool, name) {
        Some(tool) if is_resumable(&tool) => Tool::Resumable,
        Some(_) => Tool::RunsOnce,
        None => Tool::Unknown,
    }
}

async fn sweep(ledger: &Ledger) {
    let Ledger { store, limits, clock, .. } = ledger;
    loop {
        if let Ok(now) = clock.synchronize(&**store).await {
            while store.remove_expired(now, BATCH).await.is_ok_and(|removed| removed == BATCH) {
                task::yield_now().await;
            }
        }
        sleep(limits.retention.clamp(limits.heartbeat(), SWEEP_INTERVAL)).await;
    }
}
