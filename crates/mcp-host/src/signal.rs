//! The operating system's requests to end.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal as Interrupt, Signal as Terminate, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlC as Interrupt, CtrlShutdown as Terminate, ctrl_c, ctrl_shutdown};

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
    pub(crate) async fn any(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }

    pub(crate) async fn ctrl_c(&mut self) {
        self.interrupt.recv().await;
    }
}
