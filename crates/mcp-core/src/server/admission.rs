//! How much work one connection may have running.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Limits;
use crate::jsonrpc::RpcError;

/// The running requests may together be as long as this many of the longest.
const LONGEST_AT_ONCE: usize = 8;
/// Pings that may run beyond the limits.
const SPARE_PINGS: usize = 16;
/// Requests are weighed in these units. Those shorter than one are bounded well enough by their number.
const WEIGHT_BYTES: usize = 16 << 10;

pub(super) struct Admission {
    max_requests: u32,
    requests: Arc<Semaphore>,
    weights: Arc<Semaphore>,
    pings: Arc<Semaphore>,
}

/// Held for as long as a message is worked on.
pub(super) struct Slot {
    _count: OwnedSemaphorePermit,
    _weight: Option<OwnedSemaphorePermit>,
}

impl Admission {
    pub(super) fn new(limits: &Limits) -> Self {
        let permits = |count| Arc::new(Semaphore::new(count));
        let max_requests = limits.max_running_requests.min(u32::MAX as usize >> 3);
        let longest = limits.message.max_bytes.min(u32::MAX as usize);
        Self {
            max_requests: max_requests as u32,
            requests: permits(max_requests),
            weights: permits(longest / WEIGHT_BYTES * LONGEST_AT_ONCE),
            pings: permits(SPARE_PINGS),
        }
    }

    /// Admits a message of `length` bytes that holds `count` requests.
    pub(super) fn admit(&self, count: usize, length: usize) -> Result<Slot, RpcError> {
        let too_many = |_| RpcError::busy(format!("{} requests are running (max_running_requests)", self.max_requests));
        let too_long =
            |_| RpcError::busy(format!("The running requests are together {LONGEST_AT_ONCE} times max_bytes long"));
        let (count, weight) = (count.min(self.max_requests as usize) as u32, (length / WEIGHT_BYTES) as u32);
        let _count = self.requests.clone().try_acquire_many_owned(count).map_err(too_many)?;
        let weighed = (weight > 0).then(|| self.weights.clone().try_acquire_many_owned(weight));
        Ok(Slot { _count, _weight: weighed.transpose().map_err(too_long)? })
    }

    /// A busy server must not be taken for a dead one.
    pub(super) fn admit_spare_ping(&self) -> Option<Slot> {
        Some(Slot { _count: self.pings.clone().try_acquire_owned().ok()?, _weight: None })
    }

    /// Ends once every request that was admitted has.
    pub(super) async fn idle(&self) {
        drop(self.requests.acquire_many(self.max_requests).await);
    }
}
