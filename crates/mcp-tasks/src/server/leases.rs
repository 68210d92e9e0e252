//! The leases that this replica's runs hold, and its places for running tasks.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcp_core::{BoxError, lock};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, sleep};

use crate::store::{Lease, TaskStore};

/// Whether a run may go on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Standing {
    /// Its lease is sure to hold until then.
    LeasedUntil(Instant),
    /// Its handler waits for input. It needs no lease, because no other process would run the task.
    Waiting,
    Lost,
}

impl Standing {
    pub(super) fn may_run(self) -> bool {
        match self {
            Self::LeasedUntil(until) => Instant::now() < until,
            Self::Waiting => true,
            Self::Lost => false,
        }
    }
}

pub(super) struct Leases {
    /// By a serial number, since a run that hands a task back to its holder has the same lease as that holder.
    renewed: Mutex<HashMap<u64, (Lease, watch::Sender<Standing>)>>,
    next_serial: AtomicU64,
    places: Arc<Semaphore>,
    /// For handlers that have their answers, when no place comes free. The running ones may wait for their locks.
    spare_places: Arc<Semaphore>,
}

/// The right to run one task, out of `max_running`.
pub(super) type Place = OwnedSemaphorePermit;

/// Has a lease renewed until it is dropped.
pub(super) struct Renewal {
    leases: Arc<Leases>,
    serial: u64,
}

impl Leases {
    pub(super) fn new(max_running: usize) -> Self {
        let places = || Arc::new(Semaphore::new(max_running.min(Semaphore::MAX_PERMITS)));
        Self { renewed: Mutex::default(), next_serial: AtomicU64::new(0), places: places(), spare_places: places() }
    }

    /// Up to `limit` of the places that are free now.
    pub(super) fn free_places(&self, limit: usize) -> Vec<Place> {
        take_free(&self.places, limit)
    }

    /// The same, of the spare places.
    pub(super) fn free_spare_places(&self, limit: usize) -> Vec<Place> {
        take_free(&self.spare_places, limit)
    }

    /// The next place that comes free, or after `patience` a spare one. It goes ahead of tasks that have not started.
    pub(super) async fn next_place(&self, patience: Duration) -> Place {
        let spare = async {
            sleep(patience).await;
            self.spare_places.clone().acquire_owned().await
        };
        let place = tokio::select! {
            biased;
            place = self.places.clone().acquire_owned() => place,
            place = spare => place,
        };
        place.expect("the places are never closed")
    }

    /// How many leases are being renewed.
    pub(super) fn count(&self) -> usize {
        lock(&self.renewed).len()
    }

    /// Renews `lease` from now on, and reports to `standing` how long it holds.
    pub(super) fn keep(self: &Arc<Self>, lease: Lease, standing: &watch::Sender<Standing>) -> Renewal {
        let serial = self.next_serial.fetch_add(1, Relaxed);
        lock(&self.renewed).insert(serial, (lease, standing.clone()));
        Renewal { leases: self.clone(), serial }
    }

    pub(super) async fn renew(&self, store: &dyn TaskStore, duration: Duration) -> Result<(), BoxError> {
        let (serials, leases): (Vec<u64>, Vec<_>) =
            lock(&self.renewed).iter().map(|(serial, (lease, _))| (*serial, lease.clone())).unzip();
        if leases.is_empty() {
            return Ok(());
        }
        // Taken before the store reads its own clock, so that this never outlasts the lease there.
        let until = Instant::now() + duration;
        let outcomes = store.renew(leases).await?;
        let mut renewed = lock(&self.renewed);
        for (serial, holds) in serials.iter().zip(outcomes) {
            // A run may have given up its lease in the meantime.
            let Some((_, standing)) = renewed.get(serial) else { continue };
            standing.send_replace(if holds { Standing::LeasedUntil(until) } else { Standing::Lost });
            if !holds {
                renewed.remove(serial);
            }
        }
        Ok(())
    }
}

fn take_free(places: &Arc<Semaphore>, limit: usize) -> Vec<Place> {
    std::iter::from_fn(|| places.clone().try_acquire_owned().ok()).take(limit).collect()
}

/// If the run left its task running, the lease lapses and the task is claimed as after a crash.
impl Drop for Renewal {
    fn drop(&mut self) {
        lock(&self.leases.renewed).remove(&self.serial);
    }
}
