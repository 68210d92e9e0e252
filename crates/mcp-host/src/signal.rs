//! The operating system's requests to end.

use std::io;
use std::time::Duration;

use futures_util::{Stream, StreamExt, future, stream};
#[cfg(unix)]
use tokio::signal::unix::{Signal as Interrupt, Signal as Terminate, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlC as Interrupt, CtrlShutdown as Terminate, ctrl_c, ctrl_shutdown};
use tokio::time::Instant;

/// A launcher may pass on the signal that its whole group got. What comes this soon after one is taken for that.
const ECHO: Duration = Duration::from_millis(500);

pub(crate) enum Request {
    /// The system or the container stops.
    Terminate,
    /// A person pressed Ctrl-C.
    Interrupt,
}

pub(crate) struct Signals {
    terminate: Terminate,
    interrupt: Interrupt,
}

impl Signals {
    /// Catches them from now on.
    pub(crate) fn catch() -> io::Result<Self> {
        #[cfg(unix)]
        let (terminate, interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        #[cfg(windows)]
        let (terminate, interrupt) = (ctrl_shutdown()?, ctrl_c()?);
        Ok(Self { terminate, interrupt })
    }

    /// Ends at Ctrl-C, or when the system or the container stops.
    pub(crate) async fn any(&mut self) -> Request {
        tokio::select! {
            _ = self.terminate.recv() => Request::Terminate,
            _ = self.interrupt.recv() => Request::Interrupt,
        }
    }

    /// Ends at a Ctrl-C that is no echo of the signal which has just come.
    pub(crate) async fn impatience(&mut self) {
        past_echoes(stream::poll_fn(|cx| self.interrupt.poll_recv(cx))).await;
    }
}

async fn past_echoes(signals: impl Stream<Item = ()>) {
    let first = Instant::now();
    signals.chain(stream::pending()).any(|()| future::ready(first.elapsed() >= ECHO)).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_later_signal_counts() {
        let began = Instant::now();
        let after = |millis| tokio::time::sleep_until(began + Duration::from_millis(millis));
        past_echoes(stream::iter([0, 20, 499, 3000, 9000]).then(after)).await;
        assert_eq!(began.elapsed().as_secs(), 3);
    }
}
