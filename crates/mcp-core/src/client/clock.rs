//! The time that timeouts count. It stands still while the server is waiting for us.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::util::lock;
use crate::{Error, Result};

/// The shortest sleep of a timer that finds the clock stopped.
const RECHECK: Duration = Duration::from_millis(250);

pub(super) struct Clock(Mutex<State>);

/// One instant, by the clock and in real time.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub(super) counted: Duration,
    pub(super) real: Instant,
}

struct State {
    counted: Duration,
    running_since: Instant,
    pauses: usize,
}

impl Clock {
    pub(super) fn new() -> Self {
        Self(Mutex::new(State { counted: Duration::ZERO, running_since: Instant::now(), pauses: 0 }))
    }

    pub(super) fn now(&self) -> Moment {
        lock(&self.0).now()
    }

    /// Stops the clock until `future` ends or is dropped.
    pub(super) async fn pausing<T>(&self, future: impl Future<Output = T>) -> T {
        struct Resume<'a>(&'a Clock);
        impl Drop for Resume<'_> {
            fn drop(&mut self) {
                let mut state = lock(&self.0.0);
                state.pauses -= 1;
                state.running_since = Instant::now();
            }
        }
        {
            let mut state = lock(&self.0);
            state.counted = state.now().counted;
            state.pauses += 1;
        }
        let _resume = Resume(self);
        future.await
    }

    /// Waits for a `deadline` that may move later meanwhile.
    pub(super) async fn reach(&self, deadline: impl Fn() -> Duration) {
        loop {
            let deadline = deadline();
            let (left, stopped) = {
                let state = lock(&self.0);
                (deadline.saturating_sub(state.now().counted), state.pauses > 0)
            };
            if left.is_zero() {
                return;
            }
            sleep(if stopped { left.max(RECHECK) } else { left }).await;
        }
    }

    pub(super) async fn within<T>(&self, limit: Duration, future: impl Future<Output = Result<T>>) -> Result<T> {
        let deadline = self.now().counted.saturating_add(limit);
        tokio::select! {
            biased;
            outcome = future => outcome,
            () = self.reach(|| deadline) => Err(Error::Timeout(limit)),
        }
    }
}

impl State {
    fn now(&self) -> Moment {
        let real = Instant::now();
        let running = if self.pauses > 0 { Duration::ZERO } else { real - self.running_since };
        Moment { counted: self.counted + running, real }
    }
}
