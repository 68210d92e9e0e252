//! The embedded store.

mod file;
mod writer;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mcp_core::{BoxError, Error};
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use tokio::sync::Mutex;
use writer::Writer;

use super::{Admission, Claim, Lease, Phase, Record, Room, StoreFuture, TaskStore, millis, now};

/// Keeps tasks in a SQLite file, which several processes on one machine may share. Clones share their connections.
#[derive(Debug, Clone)]
pub struct SqliteTaskStore {
    path: Arc<Path>,
    writer: Writer,
    reader: Arc<Mutex<Connection>>,
}

impl SqliteTaskStore {
    /// Opens the file at `path`, or creates it for its owner alone. It must be on a local file system.
    pub fn open(path: impl AsRef<Path>) -> mcp_core::Result<Self> {
        let path = path.as_ref();
        let open = || {
            // To SQLite, some relative names (`:memory:`, `file:x`) are not files.
            let path = std::path::absolute(path)?;
            let (writer, reader) = file::open(&path)?;
            Ok(Self { path: path.into(), writer: Writer::start(writer)?, reader: Arc::new(Mutex::new(reader)) })
        };
        open().map_err(|error| cannot_open(path, error))
    }

    /// Refuses a file that another server uses, since each would claim and list the other's tasks.
    pub(crate) fn reserved_for(self, server: &str) -> mcp_core::Result<Self> {
        file::reserve(&self.path, server).map_err(|error| cannot_open(&self.path, error))?;
        Ok(self)
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, BoxError> {
        let connection = self.reader.clone().lock_owned().await;
        Ok(tokio::task::spawn_blocking(move || query(&connection)).await??)
    }
}

impl TaskStore for SqliteTaskStore {
    fn create(&self, record: Record, call: String, room: Room) -> StoreFuture<'_, Admission> {
        const ADD: &str = "INSERT INTO tasks (id, owner, epoch, phase, at, state) VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        Box::pin(self.writer.write(move |db| {
            let admission = admit(db, &record, room)?;
            if admission == Admission::Added {
                let (phase, at) = columns_of(record.phase);
                change(db, ADD, params![record.id, record.owner, integer(record.epoch), phase, at, record.state])?;
                let call = (db.last_insert_rowid(), &call, phase);
                change(db, "INSERT INTO calls SELECT ?1, ?2 WHERE ?3 != 'ended'", call)?;
            }
            Ok(admission)
        }))
    }

    fn get<'a>(&'a self, id: &'a str) -> StoreFuture<'a, Option<Record>> {
        const GET: &str = "SELECT id, owner, epoch, phase, at, state FROM tasks WHERE id = ?1";
        let id = id.to_owned();
        Box::pin(self.read(move |db| db.prepare_cached(GET)?.query_row([id], record_of).optional()))
    }

    fn replace(&self, record: Record) -> StoreFuture<'_, bool> {
        Box::pin(self.writer.write(move |db| {
            let (phase, at) = columns_of(record.phase);
            change(
                db,
                "UPDATE tasks SET epoch = epoch + 1, phase = ?3, at = ?4, state = ?5 WHERE id = ?1 AND epoch = ?2",
                params![record.id, integer(record.epoch), phase, at, record.state],
            )
        }))
    }

    fn claim(&self, limit: usize, lease: Duration) -> StoreFuture<'_, Vec<Claim>> {
        Box::pin(async move {
            // An idle worker does not take the write lock.
            if self.read(move |db| due(db, 1, lease)).await?.is_empty() {
                return Ok(Vec::new());
            }
            self.writer.write(move |db| due(db, limit, lease)?.into_iter().map(|task| start(db, task)).collect()).await
        })
    }

    fn renew(&self, leases: Vec<Lease>) -> StoreFuture<'_, Vec<bool>> {
        const RENEW: &str = "UPDATE tasks SET at = ?3 WHERE id = ?1 AND epoch = ?2 AND phase = 'running'";
        Box::pin(self.writer.write(move |db| {
            leases.iter().map(|lease| change(db, RENEW, (&lease.id, integer(lease.epoch), integer(now())))).collect()
        }))
    }

    fn checkpoint(&self, lease: Lease, sequence: u64, state: String) -> StoreFuture<'_, bool> {
        Box::pin(self.writer.write(move |db| {
            change(
                db,
                "UPDATE tasks SET state = iif(?3 >= sequence, ?4, state), sequence = max(?3, sequence)
                 WHERE id = ?1 AND epoch = ?2 AND phase = 'running'",
                (&lease.id, integer(lease.epoch), integer(sequence), &state),
            )
        }))
    }

    fn add_step(&self, lease: Lease, key: String, value: String) -> StoreFuture<'_, bool> {
        const HELD: &str = "SELECT number FROM tasks WHERE id = ?1 AND epoch = ?2 AND phase = 'running'";
        const ADD: &str = "INSERT INTO steps VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
        Box::pin(self.writer.write(move |db| {
            let held = db.prepare_cached(HELD)?.query_row((&lease.id, integer(lease.epoch)), |row| row.get(0));
            let Some::<i64>(number) = held.optional()? else { return Ok(false) };
            change(db, ADD, (number, &key, &value)).map(|_| true)
        }))
    }

    fn steps<'a>(&'a self, id: &'a str) -> StoreFuture<'a, BTreeMap<String, String>> {
        const STEPS: &str = "SELECT key, value FROM tasks JOIN steps USING (number) WHERE id = ?1";
        let id = id.to_owned();
        Box::pin(
            self.read(move |db| {
                db.prepare_cached(STEPS)?.query_map([id], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
            }),
        )
    }

    fn list<'a>(&'a self, owner: &'a str, after: &'a str, limit: usize) -> StoreFuture<'a, Vec<Record>> {
        const LIST: &str =
            "SELECT id, owner, epoch, phase, at, state FROM tasks WHERE owner = ?1 AND id > ?2 ORDER BY id LIMIT ?3";
        let page = (owner.to_owned(), after.to_owned(), integer(limit));
        Box::pin(self.read(move |db| db.prepare_cached(LIST)?.query_map(page, record_of)?.collect()))
    }

    fn remove_expired(&self, now: u64, limit: usize) -> StoreFuture<'_, usize> {
        const REMOVE: &str = "DELETE FROM tasks WHERE number IN
            (SELECT number FROM tasks WHERE phase IN ('waiting', 'ended') AND at <= ?1 LIMIT ?2)";
        Box::pin(self.writer.write(move |db| db.prepare_cached(REMOVE)?.execute([integer(now), integer(limit)])))
    }
}

fn cannot_open(path: &Path, cause: BoxError) -> Error {
    Error::Setup(format!("cannot open the task store {path:?}: {cause}"))
}

fn admit(db: &Connection, record: &Record, room: Room) -> rusqlite::Result<Admission> {
    const FULL: &str = "SELECT ?1 IS NOT NULL AND coalesce((SELECT working FROM owners WHERE owner = ?1), 0) >= ?2,
        length >= ?3 FROM queue";
    let bounds = (&record.owner, integer(room.per_owner), integer(room.queued));
    let (owner, queue) = db.prepare_cached(FULL)?.query_row(bounds, |row| Ok((row.get(0)?, row.get(1)?)))?;
    Ok(match record.phase {
        Phase::Queued if owner => Admission::OwnerIsFull,
        Phase::Queued if queue => Admission::QueueIsFull,
        _ => Admission::Added,
    })
}

/// The numbers of the tasks that are to be claimed next.
fn due(db: &Connection, limit: usize, lease: Duration) -> rusqlite::Result<Vec<i64>> {
    let mut oldest =
        db.prepare_cached("SELECT number FROM tasks WHERE phase = ?1 AND at <= ?2 ORDER BY at LIMIT ?3")?;
    let mut numbers = Vec::new();
    for (phase, latest) in [("running", integer(now()) - integer(millis(lease))), ("queued", i64::MAX)] {
        for number in oldest.query_map((phase, latest, integer(limit - numbers.len())), |row| row.get(0))? {
            numbers.push(number?);
        }
    }
    Ok(numbers)
}

fn start(db: &Connection, number: i64) -> rusqlite::Result<Claim> {
    const START: &str =
        "UPDATE tasks SET epoch = epoch + 1, sequence = 0, phase = 'running', at = ?2 WHERE number = ?1";
    const READ: &str =
        "SELECT id, owner, epoch, phase, at, state, call FROM tasks JOIN calls USING (number) WHERE number = ?1";
    change(db, START, [number, integer(now())])?;
    db.prepare_cached(READ)?.query_row([number], |row| Ok(Claim { record: record_of(row)?, call: row.get(6)? }))
}

/// Whether the statement changed a row.
fn change(db: &Connection, statement: &str, params: impl Params) -> rusqlite::Result<bool> {
    Ok(db.prepare_cached(statement)?.execute(params)? > 0)
}

fn columns_of(phase: Phase) -> (&'static str, i64) {
    (phase.name(), integer(phase.expiry().unwrap_or_else(now)))
}

fn record_of(row: &Row<'_>) -> rusqlite::Result<Record> {
    let unsigned = |column| row.get(column).map(i64::cast_unsigned);
    let phase = Phase::named(row.get_ref(3)?.as_str()?, unsigned(4)?);
    Ok(Record { id: row.get(0)?, owner: row.get(1)?, epoch: unsigned(2)?, phase, state: row.get(5)? })
}

fn integer(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
