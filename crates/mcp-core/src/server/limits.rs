//! The bounds on what a server holds and how long it waits.

use std::time::Duration;

use crate::MessageLimits;

pub(super) const SECOND: Duration = Duration::from_secs(1);

const DEFAULT_MEMORY_BYTES: usize = 512 << 20;
const LEAST_MEMORY_BYTES: usize = 1 << 20;
/// The longest message is charged 8 times its length, and one caller's share must have room for that.
const MEMORY_PER_MESSAGE_BYTE: usize = 16;

/// A server's limits. Past one, the refusal names the field.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The size and depth of one received message. The size holds for results and notifications too.
    pub message: MessageLimits,
    /// The memory that arriving bodies, running calls, unwritten replies and notification streams share. Each caller
    /// has a share of it. It must be at least 16 times `max_bytes`. The default, `None`, is that or 512 MiB, whichever
    /// is more.
    pub max_memory_bytes: Option<usize>,
    /// Requests running at once on one stdio connection, or in one batch. The default is 10,000.
    pub max_running_requests: usize,
    /// Requests of one principal to this process. The default is 1,000. Callers without a principal cannot be told
    /// apart, so they are not counted: one of them could lock out all the others.
    pub max_requests_per_second: u32,
    /// Notifications of one call. Past it, progress short of its total is skipped and the rest wait. The default is
    /// 10,000.
    pub max_notifications_per_second: u32,
    /// Items on one page of a list. The default is 1,000, since some hosts read only the first page.
    pub page_size: usize,
    /// Rounds of input in one call. The default is 32.
    pub max_input_rounds: usize,
    /// How long sealed state stays valid. The default is 15 minutes.
    pub state_lifetime: Duration,
    /// How long a call waits for an answer. The default is 15 minutes.
    pub answer_timeout: Duration,
    /// Calls that wait for an answer in this process. Past it, the oldest call of the caller who has the most is
    /// ended. The default is 10,000.
    pub max_waiting_calls: usize,
    /// The memory that those calls hold: their requests, questions, answers and steps, and 256 KiB for a thread. Past
    /// it, the oldest call of the caller who holds the most is ended. The default is 256 MiB.
    pub max_waiting_bytes: usize,
    /// Open notification streams. Past it, the oldest stream of the caller who has the most is ended. The default is
    /// 50,000.
    pub max_listen_streams: usize,
    /// Resources that one stream or session subscribes to. The default is 10,000.
    pub max_subscriptions: usize,
    /// How long running calls may take to finish at shutdown. The default is 30 seconds.
    pub shutdown_drain: Duration,
    /// How long they may take once the peer has closed our input. The default is 5 seconds.
    pub end_of_input_drain: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message: MessageLimits::default(),
            max_memory_bytes: None,
            max_running_requests: 10_000,
            max_requests_per_second: 1_000,
            max_notifications_per_second: 10_000,
            page_size: 1_000,
            max_input_rounds: 32,
            state_lifetime: Duration::from_secs(15 * 60),
            answer_timeout: Duration::from_secs(15 * 60),
            max_waiting_calls: 10_000,
            max_waiting_bytes: 256 << 20,
            max_listen_streams: 50_000,
            max_subscriptions: 10_000,
            shutdown_drain: Duration::from_secs(30),
            end_of_input_drain: Duration::from_secs(5),
        }
    }
}

impl Limits {
    pub(super) fn memory_bytes(&self) -> usize {
        self.max_memory_bytes.unwrap_or(DEFAULT_MEMORY_BYTES.max(self.least_memory_bytes()))
    }

    fn least_memory_bytes(&self) -> usize {
        self.message.max_bytes.saturating_mul(MEMORY_PER_MESSAGE_BYTE).max(LEAST_MEMORY_BYTES)
    }

    pub(super) fn problems(&self) -> impl Iterator<Item = String> {
        let zeros = [
            ("page_size", self.page_size == 0),
            ("max_requests_per_second", self.max_requests_per_second == 0),
            ("max_notifications_per_second", self.max_notifications_per_second == 0),
        ];
        let least = self.least_memory_bytes();
        let too_little_memory = (self.memory_bytes() < least).then(|| {
            format!(
                "the limit max_memory_bytes must be at least {least}, which is {MEMORY_PER_MESSAGE_BYTE} times \
                 max_bytes or 1 MiB; raise it, or lower max_bytes"
            )
        });
        zeros
            .into_iter()
            .filter(|(_, is_zero)| *is_zero)
            .map(|(name, _)| format!("the limit {name} must be at least 1"))
            .chain(too_little_memory)
    }
}
