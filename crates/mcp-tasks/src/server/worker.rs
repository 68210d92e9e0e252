//! The loop that claims tasks for this replica and keeps their leases.

use std::sync::Arc;
use std::time::Duration;

use mcp_core::BoxError;
use mcp_core::server::{Server, WeakServer};
use tokio::task::{self, JoinSet};
use tokio::time::{Instant, sleep, sleep_until};

use super::ledger::Ledger;
use super::run::run;
use crate::store::now;

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// The most tasks in one claim or one removal, so that neither holds the store for long.
const BATCH: usize = 256;

/// Ends once the server has shut down and its tasks have been dealt with, or when it is dropped while idle.
pub(super) async fn work(ledger: Arc<Ledger>, server: WeakServer) {
    let mut worker = Worker {
        ledger: ledger.clone(),
        runs: JoinSet::new(),
        next_beat: Instant::now(),
        is_failing: false,
        last_contact: (Instant::now(), now()),
        lenient_until: Instant::now(),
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
        let Ledger { store, limits, leases, .. } = &*self.ledger;
        if self.is_failing || self.next_beat <= Instant::now() {
            self.next_beat = Instant::now() + limits.heartbeat();
            leases.renew(&**store, limits.lease).await?;
        }
        let Some(mut places) = leases.free_places(BATCH).filter(|_| !server.is_stopping()) else { return Ok(false) };
        let sure_until = Instant::now() + limits.lease;
        let claims = store.claim(places.num_permits(), self.lapse()).await?;
        let may_be_more = claims.len() == places.num_permits();
        for (claim, place) in claims.into_iter().zip(std::iter::from_fn(|| places.split(1))) {
            self.runs.spawn(run(self.ledger.clone(), server.clone(), claim, place, sure_until));
        }
        Ok(may_be_more)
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
        }
        self.last_contact = (Instant::now(), now());
    }
}

async fn sweep(ledger: &Ledger) {
    loop {
        while ledger.store.remove_expired(now(), BATCH).await.is_ok_and(|removed| removed == BATCH) {
            task::yield_now().await;
        }
        sleep(ledger.limits.retention.clamp(ledger.limits.heartbeat(), SWEEP_INTERVAL)).await;
    }
}
