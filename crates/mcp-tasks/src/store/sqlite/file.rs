//! Opening the database file, and refusing one that is not ours to change.

use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};

use mcp_core::BoxError;
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

/// "MCPT".
const APPLICATION_ID: i32 = 0x4d43_5054;
const FORMAT: i32 = 1;
/// How long a write waits for another process's.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// Creates the file if need be, and returns a connection for writing and one for reading.
pub(super) fn open(path: &Path) -> Result<(Connection, Connection), BoxError> {
    create_private(path)?;
    let mut writer = connect(path)?;
    let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
    check_or_create_tables(&transaction)?;
    transaction.commit()?;
    use_write_ahead_log(&writer)?;
    Ok((writer, connect(path)?))
}

/// Marks the file as that of `server`, unless it is another's.
pub(super) fn reserve(path: &Path, server: &str) -> Result<(), BoxError> {
    let mut connection = connect(path)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    transaction.execute("INSERT INTO server SELECT ?1 WHERE NOT EXISTS (SELECT 1 FROM server)", [server])?;
    let holder: String = transaction.query_row("SELECT name FROM server", [], |row| row.get(0))?;
    if holder != server {
        let advice = "give each server a file of its own, or after a change of name run `DELETE FROM server` on it";
        return Err(format!("it holds the tasks of the server {holder:?}; {advice}").into());
    }
    Ok(transaction.commit()?)
}

/// An existing file is left unopened, since closing it would drop this process's locks on it.
fn create_private(path: &Path) -> std::io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // With anything less, a power cut can undo a commit. `fullfsync` matters on macOS only.
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY")?;
    // Otherwise the log keeps the size of the largest transaction there has been.
    connection.pragma_update(None, "journal_size_limit", 16 << 20)?;
    Ok(connection)
}

fn check_or_create_tables(connection: &Connection) -> Result<(), BoxError> {
    let number = |query| connection.query_row(query, [], |row| row.get::<_, i32>(0));
    let is_empty = number("SELECT count(*) FROM sqlite_schema")? == 0;
    match (number("PRAGMA application_id")?, number("PRAGMA user_version")?) {
        (APPLICATION_ID, FORMAT) => Ok(()),
        (APPLICATION_ID, format) => {
            Err(format!("it has format {format}, and this release reads {FORMAT}; upgrade").into())
        }
        (0, 0) if is_empty => {
            connection.execute_batch(include_str!("schema.sql"))?;
            connection.pragma_update(None, "application_id", APPLICATION_ID)?;
            Ok(connection.pragma_update(None, "user_version", FORMAT)?)
        }
        _ => Err("it is another program's database; give tasks a file of their own".into()),
    }
}

/// SQLite does not wait for other processes here, as it does elsewhere.
fn use_write_ahead_log(connection: &Connection) -> rusqlite::Result<()> {
    let started = Instant::now();
    loop {
        let outcome = connection.pragma_update(None, "journal_mode", "WAL");
        let is_busy = outcome.as_ref().is_err_and(|error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy));
        if !is_busy || started.elapsed() > BUSY_TIMEOUT {
            return outcome;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
