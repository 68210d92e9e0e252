//! The store that forgets.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::ops::Bound;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcp_core::lock;
use tokio::time::Instant;

use super::{Admission, Claim, Lease, Phase, Record, Room, StoreFuture, TaskStore};

/// Keeps tasks in this process, and loses them with it. It is meant for tests. Clones share their tasks.
#[derive(Clone, Default)]
pub struct MemoryTaskStore(Arc<Mutex<Tables>>);

/// Leaves out the tasks, which hold the user's data.
impl fmt::Debug for MemoryTaskStore {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("MemoryTaskStore").finish_non_exhaustive()
    }
}

#[derive(Default)]
struct Tables {
    rows: HashMap<String, Row>,
    /// Ids by their ticket.
    queued: BTreeSet<(u64, String)>,
    /// Ids by when their lease was last renewed.
    running: BTreeSet<(Instant, String)>,
    /// Ids by their expiry.
    expiring: BTreeSet<(u64, String)>,
    /// Owners and ids.
    owned: BTreeSet<(String, String)>,
    /// Owners, and how many of their tasks are queued or running.
    working: HashMap<String, usize>,
    steps: HashMap<String, BTreeMap<String, String>>,
    tickets: u64,
}

struct Row {
    task: Claim,
    ticket: u64,
    renewed: Instant,
    sequence: u64,
}

impl MemoryTaskStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn with<'a, T: Send + 'a>(&'a self, act: impl FnOnce(&mut Tables) -> T + Send + 'a) -> StoreFuture<'a, T> {
        Box::pin(async move { Ok(act(&mut lock(&self.0))) })
    }
}

impl TaskStore for MemoryTaskStore {
    fn create(&self, record: Record, call: String, room: Room) -> StoreFuture<'_, Admission> {
        self.with(move |tables| {
            let working = record.owner.as_ref().map(|owner| tables.working.get(owner).copied().unwrap_or(0));
            match record.phase {
                Phase::Queued if working.is_some_and(|count| count >= room.per_owner) => Admission::OwnerIsFull,
                Phase::Queued if tables.queued.len() >= room.queued => Admission::QueueIsFull,
                _ => {
                    tables.put(Claim { record, call });
                    Admission::Added
                }
            }
        })
    }

    fn get<'a>(&'a self, id: &'a str) -> StoreFuture<'a, Option<Record>> {
        self.with(move |tables| tables.record(id).cloned())
    }

    fn replace(&self, record: Record) -> StoreFuture<'_, bool> {
        self.with(move |tables| {
            let is_current = tables.record(&record.id).is_some_and(|stored| stored.epoch == record.epoch);
            let Some(Claim { call, .. }) = is_current.then(|| tables.take(&record.id)).flatten() else { return false };
            tables.put(Claim { record: Record { epoch: record.epoch + 1, ..record }, call });
            true
        })
    }

    fn claim(&self, limit: usize, lease: Duration) -> StoreFuture<'_, Vec<Claim>> {
        self.with(move |tables| {
            let lapsed = tables.running.iter().take_while(|(renewed, _)| renewed.elapsed() >= lease).map(|(_, id)| id);
            let due: Vec<_> = lapsed.chain(tables.queued.iter().map(|(_, id)| id)).take(limit).cloned().collect();
            let start = |id: String| {
                let mut task = tables.take(&id)?;
                (task.record.phase, task.record.epoch) = (Phase::Running, task.record.epoch + 1);
                tables.put(task.clone());
                Some(task)
            };
            due.into_iter().filter_map(start).collect()
        })
    }

    fn renew(&self, leases: Vec<Lease>) -> StoreFuture<'_, Vec<bool>> {
        self.with(move |tables| leases.into_iter().map(|lease| tables.renew(lease)).collect())
    }

    fn checkpoint(&self, lease: Lease, sequence: u64, state: String) -> StoreFuture<'_, bool> {
        self.with(move |tables| {
            let Some(row) = tables.held(&lease) else { return false };
            if sequence >= row.sequence {
                (row.sequence, row.task.record.state) = (sequence, state);
            }
            true
        })
    }

    fn add_step(&self, lease: Lease, key: String, value: String) -> StoreFuture<'_, bool> {
        self.with(move |tables| {
            let holds = tables.held(&lease).is_some();
            if holds {
                tables.steps.entry(lease.id).or_default().entry(key).or_insert(value);
            }
            holds
        })
    }

    fn steps<'a>(&'a self, id: &'a str) -> StoreFuture<'a, BTreeMap<String, String>> {
        self.with(move |tables| tables.steps.get(id).cloned().unwrap_or_default())
    }

    fn list<'a>(&'a self, owner: &'a str, after: &'a str, limit: usize) -> StoreFuture<'a, Vec<Record>> {
        self.with(move |tables| {
            let rest = tables.owned.range((Bound::Excluded((owner.to_owned(), after.to_owned())), Bound::Unbounded));
            let page = rest.take_while(|(whose, _)| whose == owner).take(limit);
            page.filter_map(|(_, id)| tables.record(id).cloned()).collect()
        })
    }

    fn remove_expired(&self, now: u64, limit: usize) -> StoreFuture<'_, usize> {
        self.with(move |tables| {
            let expired = tables.expiring.iter().take_while(|(until, _)| *until <= now).take(limit);
            let ids: Vec<_> = expired.map(|(_, id)| id.clone()).collect();
            for id in &ids {
                tables.take(id);
                tables.steps.remove(id);
            }
            ids.len()
        })
    }
}

impl Tables {
    fn record(&self, id: &str) -> Option<&Record> {
        self.rows.get(id).map(|row| &row.task.record)
    }

    fn held(&mut self, lease: &Lease) -> Option<&mut Row> {
        let row = self.rows.get_mut(&lease.id)?;
        (row.task.record.phase == Phase::Running && row.task.record.epoch == lease.epoch).then_some(row)
    }

    fn renew(&mut self, lease: Lease) -> bool {
        let Some(row) = self.held(&lease) else { return false };
        let now = Instant::now();
        let before = std::mem::replace(&mut row.renewed, now);
        self.running.remove(&(before, lease.id.clone()));
        self.running.insert((now, lease.id));
        true
    }

    fn put(&mut self, mut task: Claim) {
        let (id, renewed) = (task.record.id.clone(), Instant::now());
        self.tickets += 1;
        match task.record.phase {
            Phase::Queued => self.queued.insert((self.tickets, id.clone())),
            Phase::Running => self.running.insert((renewed, id.clone())),
            Phase::Waiting { until } | Phase::Ended { until } => self.expiring.insert((until, id.clone())),
        };
        if let Phase::Ended { .. } = task.record.phase {
            task.call = String::new();
            self.steps.remove(&id);
        } else if let (Some(owner), None) = (&task.record.owner, task.record.phase.expiry()) {
            *self.working.entry(owner.clone()).or_default() += 1;
        }
        self.owned.extend(task.record.owner.clone().map(|owner| (owner, id.clone())));
        self.rows.insert(id, Row { task, ticket: self.tickets, renewed, sequence: 0 });
    }

    fn take(&mut self, id: &str) -> Option<Claim> {
        let (id, Row { task, ticket, renewed, .. }) = self.rows.remove_entry(id)?;
        if let Some(owner) = &task.record.owner {
            self.owned.remove(&(owner.clone(), id.clone()));
            if task.record.phase.expiry().is_none() {
                let count = self.working.remove(owner).unwrap_or(0);
                self.working.extend((count > 1).then(|| (owner.clone(), count - 1)));
            }
        }
        match task.record.phase {
            Phase::Queued => self.queued.remove(&(ticket, id)),
            Phase::Running => self.running.remove(&(renewed, id)),
            Phase::Waiting { until } | Phase::Ended { until } => self.expiring.remove(&(until, id)),
        };
        Some(task)
    }
}
