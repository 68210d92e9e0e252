//! A clock for tests on real sockets. Such a test starts paused, and runs [`tick`] beside it.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, advance};

const TICK: Duration = Duration::from_millis(2);

/// Moves the clock at about the speed of real time, but by one tick at most for each turn of the runtime. So no
/// timeout passes while a busy machine keeps the test from running. Several of these move it no faster than one.
pub(crate) fn tick() -> impl Future<Output = ()> {
    let (ticker, mut ticks) = mpsc::channel(1);
    // While a blocking task runs, a paused clock does not leap to the next timer.
    tokio::task::spawn_blocking(move || {
        while ticker.blocking_send(()).is_ok() {
            std::thread::sleep(TICK);
        }
    });
    async move {
        let mut last = Instant::now();
        while ticks.recv().await.is_some() {
            advance(TICK.saturating_sub(last.elapsed())).await;
            last = Instant::now();
        }
    }
}
