//! One thread makes all of a process's writes. Those that wait together share a transaction, and so one disk flush.

use mcp_core::BoxError;
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::{mpsc, oneshot};

/// The most writes in one transaction, and the most that are queued behind it. Further callers wait.
const BATCH: usize = 512;

/// The thread ends when the last clone is dropped.
#[derive(Debug, Clone)]
pub(super) struct Writer(mpsc::Sender<Box<dyn Write>>);

impl Writer {
    pub(super) fn start(mut connection: Connection) -> std::io::Result<Self> {
        let (sender, mut receiver) = mpsc::channel::<Box<dyn Write>>(BATCH);
        std::thread::Builder::new().name("mcp-tasks-sqlite".into()).spawn(move || {
            let mut batch = Vec::new();
            while receiver.blocking_recv_many(&mut batch, BATCH) > 0 {
                while !batch.is_empty() {
                    settle_some(&mut connection, &mut batch);
                }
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

/// Commits the batch, or else takes out what failed. One write can fail alone, by being too large for SQLite or for the
/// disk, and SQLite may then have rolled back the others. They are made again, in a transaction without it.
fn settle_some(connection: &mut Connection, batch: &mut Vec<Box<dyn Write>>) {
    let mut settled = 0..batch.len();
    let outcome = connection.transaction_with_behavior(TransactionBehavior::Immediate).and_then(|transaction| {
        for (index, write) in batch.iter_mut().enumerate() {
            write.make(&transaction).inspect_err(|_| settled = index..index + 1)?;
        }
        transaction.commit()
    });
    batch.drain(settled).for_each(|write| write.report(&outcome));
}

trait Write: Send {
    fn make(&mut self, connection: &Connection) -> rusqlite::Result<()>;
    fn report(self: Box<Self>, committed: &rusqlite::Result<()>);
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

    fn report(self: Box<Self>, committed: &rusqlite::Result<()>) {
        let _caller_left = self.caller.send(match committed {
            Ok(()) => Ok(self.value.expect("a committed write was made")),
            Err(error) => Err(error.to_string().into()),
        });
    }
}
