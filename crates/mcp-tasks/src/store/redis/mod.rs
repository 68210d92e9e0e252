//! The store for a cluster. All of its logic is in `store.lua`.

use std::collections::BTreeMap;
use std::time::Duration;

use mcp_core::BoxError;
use mcp_http::redis::{FromRedisValue, Redis, Script, ToRedisArgs};

use super::{Admission, Claim, Lease, Phase, Record, Room, StoreFuture, TaskStore, millis};

static STORE: Script = Script::new(include_str!("store.lua"));

/// The id, owner, epoch, phase, expiry and state.
type Fields = (String, Option<String>, u64, String, u64, String);

/// Keeps tasks in Redis. The queue is a stream, and a lease is a pending entry of its consumer group.
///
/// A task is as durable as Redis is: `appendonly yes` with `appendfsync always` loses none.
#[derive(Debug, Clone)]
pub struct RedisTaskStore {
    redis: Redis,
    keys: [String; 2],
}

impl RedisTaskStore {
    /// The tasks of the server named `server`.
    pub fn new(redis: Redis, server: &str) -> Self {
        Self { keys: ["", "format"].map(|name| redis.keys(server).key("tasks", name)), redis }
    }

    async fn run<T: FromRedisValue>(&self, operation: &str, arguments: impl ToRedisArgs) -> Result<T, BoxError> {
        Ok(self.redis.eval(&STORE, &self.keys, (operation, arguments)).await?)
    }
}

impl TaskStore for RedisTaskStore {
    fn create(&self, mut record: Record, call: String, room: Room) -> StoreFuture<'_, Admission> {
        let owner = Vec::from_iter(record.owner.take());
        let arguments = (arguments_of(record), call, room.queued, room.per_owner, owner);
        Box::pin(async move {
            Ok(match self.run::<String>("create", arguments).await?.as_str() {
                "added" => Admission::Added,
                "owner" => Admission::OwnerIsFull,
                _ => Admission::QueueIsFull,
            })
        })
    }

    fn get<'a>(&'a self, id: &'a str) -> StoreFuture<'a, Option<Record>> {
        Box::pin(async move { Ok(self.run::<Option<Fields>>("get", id).await?.map(record_of)) })
    }

    fn replace(&self, record: Record) -> StoreFuture<'_, bool> {
        Box::pin(self.run("replace", arguments_of(record)))
    }

    fn claim(&self, limit: usize, lease: Duration) -> StoreFuture<'_, Vec<Claim>> {
        Box::pin(async move {
            let claims: Vec<(Fields, String)> = self.run("claim", (count(limit), millis(lease))).await?;
            Ok(claims.into_iter().map(|(fields, call)| Claim { record: record_of(fields), call }).collect())
        })
    }

    fn renew(&self, leases: Vec<Lease>) -> StoreFuture<'_, Vec<bool>> {
        Box::pin(self.run("renew", Vec::from_iter(leases.into_iter().map(|lease| (lease.id, lease.epoch)))))
    }

    fn checkpoint(&self, lease: Lease, sequence: u64, state: String) -> StoreFuture<'_, bool> {
        Box::pin(self.run("checkpoint", (lease.id, lease.epoch, sequence, state)))
    }

    fn add_step(&self, lease: Lease, key: String, value: String) -> StoreFuture<'_, bool> {
        Box::pin(self.run("add_step", (lease.id, lease.epoch, key, value)))
    }

    fn steps<'a>(&'a self, id: &'a str) -> StoreFuture<'a, BTreeMap<String, String>> {
        Box::pin(self.run("steps", id))
    }

    fn list<'a>(&'a self, owner: &'a str, after: &'a str, limit: usize) -> StoreFuture<'a, Vec<Record>> {
        Box::pin(async move {
            let page: Vec<Fields> = self.run("list", (owner, after, count(limit))).await?;
            Ok(page.into_iter().map(record_of).collect())
        })
    }

    fn remove_expired(&self, now: u64, limit: usize) -> StoreFuture<'_, usize> {
        Box::pin(self.run("remove_expired", (now, count(limit))))
    }
}

fn arguments_of(Record { id, epoch, phase, state, .. }: Record) -> impl ToRedisArgs + Send {
    (id, phase.name(), phase.expiry().unwrap_or(0), epoch, state)
}

fn record_of((id, owner, epoch, phase, until, state): Fields) -> Record {
    Record { id, owner, epoch, phase: Phase::named(&phase, until), state }
}

/// Lua counts in floats.
fn count(limit: usize) -> u32 {
    limit.try_into().unwrap_or(u32::MAX)
}
