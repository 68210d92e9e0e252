//! Where tasks are kept.
//!
//! A store knows nothing of the protocol. It holds text, a queue and leases, and its one guard against races is the
//! [epoch](Record::epoch). Run [`contract::task_store`] on a store of your own.

pub mod contract;

mod memory;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use mcp_core::{BoxError, BoxFuture};
pub use memory::MemoryTaskStore;
#[cfg(feature = "redis")]
pub use redis::RedisTaskStore;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteTaskStore;

/// What the methods of a store return. After an error, the change may or may not have been made.
pub type StoreFuture<'a, T> = BoxFuture<'a, Result<T, BoxError>>;

/// Keeps tasks for every replica of one server.
///
/// Each method is atomic, its change is durable and visible to every replica once it returns, and it fails rather
/// than hangs.
pub trait TaskStore: Send + Sync + 'static {
    /// Adds a task, with the `call` that its workers will be given, if there is `room` for it.
    fn create(&self, record: Record, call: String, room: Room) -> StoreFuture<'_, Admission>;

    /// The task with this id, even if it has expired.
    fn get<'a>(&'a self, id: &'a str) -> StoreFuture<'a, Option<Record>>;

    /// If the stored task has the epoch of `record`, takes its phase and state and raises the epoch by one.
    /// Returns whether it did. The new phase is never [`Phase::Running`]. With [`Phase::Ended`], the task's call and
    /// steps are removed.
    fn replace(&self, record: Record) -> StoreFuture<'_, bool>;

    /// Starts up to `limit` tasks running, and raises the epoch of each. It takes first those that were last
    /// claimed or renewed at least `lease` ago, and then the queued ones, oldest first. `lease` may be
    /// [`Duration::MAX`].
    ///
    /// A store that can lose a claim, as in a failover, must not give out its epoch again.
    fn claim(&self, limit: usize, lease: Duration) -> StoreFuture<'_, Vec<Claim>>;

    /// Renews each lease whose task is still running in that epoch, and says for each whether it was.
    fn renew(&self, leases: Vec<Lease>) -> StoreFuture<'_, Vec<bool>>;

    /// Returns whether the task is still running in the epoch of `lease`. If so, it takes `state`, unless it has had
    /// a higher `sequence` in this epoch. Sequences start at 1.
    fn checkpoint(&self, lease: Lease, sequence: u64, state: String) -> StoreFuture<'_, bool>;

    /// Returns whether the task is still running in the epoch of `lease`. If so, it keeps `value` under `key`, unless
    /// it has one there. This must not cost more as steps are added.
    fn add_step(&self, lease: Lease, key: String, value: String) -> StoreFuture<'_, bool>;

    /// The steps that were added to the task with this id, in every epoch.
    fn steps<'a>(&'a self, id: &'a str) -> StoreFuture<'a, BTreeMap<String, String>>;

    /// Up to `limit` of the tasks of `owner` whose ids come after `after`, in the order of their ids' bytes.
    fn list<'a>(&'a self, owner: &'a str, after: &'a str, limit: usize) -> StoreFuture<'a, Vec<Record>>;

    /// Removes up to `limit` tasks whose [expiry](Phase::expiry) is `now` or earlier, with their calls and steps, and
    /// says how many.
    fn remove_expired(&self, now: u64, limit: usize) -> StoreFuture<'_, usize>;
}

/// A task as a store holds it.
#[derive(Clone, PartialEq, Eq)]
pub struct Record {
    /// What names it.
    pub id: String,
    /// Whose it is. This never changes.
    pub owner: Option<String>,
    /// Rises with each claim and each replacement, so a write that is based on an older view is refused.
    pub epoch: u64,
    /// What the store is to do with it.
    pub phase: Phase,
    /// All else about it, as text that the store does not read.
    pub state: String,
}

/// Leaves out the state, which holds the user's data.
impl fmt::Debug for Record {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Record");
        fields.field("id", &self.id).field("epoch", &self.epoch).field("phase", &self.phase).finish_non_exhaustive()
    }
}

/// What a store is to do with a task.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Give it to a worker.
    Queued,
    /// Give it to another worker if its lease lapses.
    Running,
    /// Keep it while it waits for input.
    Waiting {
        /// Its [expiry](Self::expiry).
        until: u64,
    },
    /// Keep it for its outcome. It will not run again.
    Ended {
        /// Its [expiry](Self::expiry).
        until: u64,
    },
}

impl Phase {
    /// When the task is to be removed, in milliseconds since 1970.
    pub fn expiry(self) -> Option<u64> {
        match self {
            Self::Queued | Self::Running => None,
            Self::Waiting { until } | Self::Ended { until } => Some(until),
        }
    }

    /// How the stores of this crate write it.
    #[cfg(any(feature = "redis", feature = "sqlite"))]
    fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Waiting { .. } => "waiting",
            Self::Ended { .. } => "ended",
        }
    }

    #[cfg(any(feature = "redis", feature = "sqlite"))]
    fn named(name: &str, until: u64) -> Self {
        let unfinished = [Self::Queued, Self::Running, Self::Waiting { until }];
        unfinished.into_iter().find(|phase| phase.name() == name).unwrap_or(Self::Ended { until })
    }
}

/// The bounds within which a [queued](Phase::Queued) task is created. A task in another phase needs no room.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Room {
    /// The most tasks in the queue.
    pub queued: usize,
    /// The most tasks of its owner that are queued or running. A task without an owner has no such bound.
    pub per_owner: usize,
}

impl Room {
    /// No bounds.
    pub const ANY: Self = Self { queued: usize::MAX, per_owner: usize::MAX };
}

/// Whether a task was created. If it was not, nothing was stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    /// It was.
    Added,
    /// Its owner is at [`Room::per_owner`].
    OwnerIsFull,
    /// Its owner has room, but the queue is at [`Room::queued`].
    QueueIsFull,
}

/// A worker's right to run a task.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lease {
    /// The task.
    pub id: String,
    /// The epoch that the claim gave it.
    pub epoch: u64,
}

/// A task that a worker is to run.
#[derive(Clone, PartialEq, Eq)]
pub struct Claim {
    /// The task, running in its new epoch.
    pub record: Record,
    /// What it was created with.
    pub call: String,
}

impl Claim {
    /// The lease that it grants.
    pub fn lease(&self) -> Lease {
        Lease { id: self.record.id.clone(), epoch: self.record.epoch }
    }
}

impl fmt::Debug for Claim {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Claim").field(&self.record).finish()
    }
}

/// Lets the store be chosen at run time.
impl<S: TaskStore + ?Sized> TaskStore for Arc<S> {
    fn create(&self, record: Record, call: String, room: Room) -> StoreFuture<'_, Admission> {
        (**self).create(record, call, room)
    }

    fn get<'a>(&'a self, id: &'a str) -> StoreFuture<'a, Option<Record>> {
        (**self).get(id)
    }

    fn replace(&self, record: Record) -> StoreFuture<'_, bool> {
        (**self).replace(record)
    }

    fn claim(&self, limit: usize, lease: Duration) -> StoreFuture<'_, Vec<Claim>> {
        (**self).claim(limit, lease)
    }

    fn renew(&self, leases: Vec<Lease>) -> StoreFuture<'_, Vec<bool>> {
        (**self).renew(leases)
    }

    fn checkpoint(&self, lease: Lease, sequence: u64, state: String) -> StoreFuture<'_, bool> {
        (**self).checkpoint(lease, sequence, state)
    }

    fn add_step(&self, lease: Lease, key: String, value: String) -> StoreFuture<'_, bool> {
        (**self).add_step(lease, key, value)
    }

    fn steps<'a>(&'a self, id: &'a str) -> StoreFuture<'a, BTreeMap<String, String>> {
        (**self).steps(id)
    }

    fn list<'a>(&'a self, owner: &'a str, after: &'a str, limit: usize) -> StoreFuture<'a, Vec<Record>> {
        (**self).list(owner, after, limit)
    }

    fn remove_expired(&self, now: u64, limit: usize) -> StoreFuture<'_, usize> {
        (**self).remove_expired(now, limit)
    }
}

/// Milliseconds since 1970.
pub(crate) fn now() -> u64 {
    millis(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}

/// Caps at about 140,000 years, so that a time plus a duration is exact in JavaScript, in Lua and in SQLite.
pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().min(1 << 52) as u64
}
