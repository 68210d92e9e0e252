//! Limits on how often something happens, for both roles.

use std::time::Duration;

use tokio::time::Instant;

/// What is left of a number of events in a period. They may come all at once, and come back evenly.
#[derive(Debug, Default)]
pub(crate) struct Allowance {
    whole_at: Option<Instant>,
}

impl Allowance {
    /// Counts one event of `count` in each `period`, or says how long it is until there is room for it.
    pub(crate) fn take(&mut self, count: u32, period: Duration) -> Result<(), Duration> {
        let now = Instant::now();
        let whole_at = self.whole_at.map_or(now, |at| at.max(now)) + period.checked_div(count).ok_or(period)?;
        if whole_at > now + period {
            return Err(whole_at - now - period);
        }
        self.whole_at = Some(whole_at);
        Ok(())
    }

    /// Whether it is as good as new at `now`.
    pub(crate) fn is_whole(&self, now: Instant) -> bool {
        self.whole_at.is_none_or(|at| at <= now)
    }
}
