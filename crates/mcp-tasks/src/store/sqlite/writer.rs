//! One thread makes all of a process's writes. Those that wait together share a transaction, and so one disk flush.

use mcp_core::BoxError;
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::{mpsc, oneshot};

use super::file::Identity;

/// The most writes in one transaction, and the most that are queued behind it. Further callers wait.
const BATCH: usize = 512;

/// The thread ends when the last clone is dropped.
#[derive(Debug, Clone)]
pub(super) struct Writer(mpsc::Sender<Box<dyn Write>>);

impl Writer {
    pub(super) fn start(mut connection: Connection, identity: Identity) -> std::io::Result<Self> {
        let (sender, mut receiver) = mpsc::channel::<Box<dyn Write>>(BATCH);
        std::thread::Builder::new().name("mcp-tasks-sqlite".into()).spawn(move || {
            let mut batch = Vec::new();
            while receiver.blocking_recv_many(&mut batch, BATCH) > 0 {
                settle(&mut connection, &identity, std::mem::take(&mut batch));
            }
        })?;
        Ok(Self(sender))
    }

    /// Returns once `change` is on disk. It may be made and rolled back first.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        change: impl Fn(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, BoxError> {
        let (caller, outcome) = oneshot::channel();
        let write = Pending { change, value: None, caller };
        self.0.send(Box::new(write)).await.map_err(|_| "the thread that writes to SQLite has ended")?;
        outcome.await?
    }
}

/// Commits the batch, or else each half of it by itself. So a write that is too large for the disk fails alone, although
/// SQLite may notice only at another write or at the commit, and then rolls back them all.
fn settle(connection: &mut Connection, identity: &Identity, mut batch: Vec<Box<dyn Write>>) {
    let mut has_begun = false;
    let committed = connection.transaction_with_behavior(TransactionBehavior::Immediate).and_then(|transaction| {
        has_begun = true;
        batch.iter_mut().try_for_each(|write| write.make(&transaction))?;
        transaction.commit()
    });
    if committed.is_err() && has_begun && batch.len() > 1 {
        let later = batch.split_off(batch.len() / 2);
        settle(connection, identity, batch);
        return settle(connection, identity, later);
    }
    let outcome = committed.map_err(|error| error.to_string()).and_then(|()| identity.check());
    batch.into_iter().for_each(|write| write.report(&outcome));
}

trait Write: Send {
    fn make(&mut self, connection: &Connection) -> rusqlite::Result<()>;
    fn report(self: Box<Self>, committed: &Result<(), String>);
}

struct Pending<F, T> {
    change: F,
    value: Option<T>,
    caller: oneshot::Sender<Result<T, BoxError>>,
}

impl<F: Fn(&Connection) -> rusqlite::Result<T> + Send, T: Send> Write for Pending<F, T> {
    fn make(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        self.value = Some((self.change)(connection)?);
        Ok(())
    }

    fn report(self: Box<Self>, committed: &Result<(), String>) {
        let _caller_left = self.caller.send(match committed {
            Ok(()) => Ok(self.value.expect("a committed write was made")),
            Err(error) => Err(error.as_str().into()),
        });
    }
}
