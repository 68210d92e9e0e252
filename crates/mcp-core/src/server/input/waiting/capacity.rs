//! The bounds on the calls that wait for input in one process.
//!
//! At a limit, the oldest call of the caller who holds the most gives way. So one who opens questions without end
//! loses only their own calls.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use tokio::sync::oneshot;

use crate::jsonrpc::{ErrorCode, RpcError};
use crate::server::{Account, Context, Limits, Server};
use crate::util::lock;

/// What a thread is taken to cost while it waits.
const THREAD_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(in crate::server::input) struct Capacity(Mutex<Waits>);

impl Capacity {
    pub(in crate::server::input) fn is_empty(&self) -> bool {
        lock(&self.0).calls == 0
    }
}

impl Server {
    /// How many bytes count towards [`max_waiting_bytes`](Limits::max_waiting_bytes) now.
    pub fn memory_of_waiting_calls(&self) -> usize {
        lock(&self.0.hub.input.capacity.0).bytes
    }
}

#[derive(Default)]
struct Waits {
    shares: HashMap<Account, Share>,
    calls: usize,
    bytes: usize,
    next_serial: u64,
}

/// The waiting calls of one caller.
#[derive(Default)]
struct Share {
    oldest_first: BTreeMap<u64, Wait>,
    bytes: usize,
}

struct Wait {
    bytes: usize,
    revoke: oneshot::Sender<Limit>,
}

#[derive(Clone, Copy)]
enum Limit {
    Calls,
    Bytes,
}

/// A call's right to wait. While it exists, the call is [paused](Context::paused).
pub(in crate::server::input) struct WaitPermit {
    ctx: Context,
    serial: u64,
    revoked: oneshot::Receiver<Limit>,
}

impl WaitPermit {
    /// `extra_bytes` are those of the questions, or of a result that the client has yet to fetch.
    pub(in crate::server::input) fn acquire(ctx: &Context, extra_bytes: usize) -> Result<Self, RpcError> {
        let limits = ctx.server().limits();
        let bytes = bytes_held_by(ctx) + extra_bytes;
        if bytes > limits.max_waiting_bytes {
            return Err(Limit::Bytes.error(limits));
        }
        let (revoke, revoked) = oneshot::channel();
        let serial = {
            let mut waits = lock(&ctx.server().0.hub.input.capacity.0);
            let serial = waits.add(ctx.caller().account(), Wait { bytes, revoke });
            waits.shed(limits);
            serial
        };
        ctx.change(|state| state.unanswered_asks += 1);
        let mut permit = Self { ctx: ctx.clone(), serial, revoked };
        match permit.revoked.try_recv() {
            Ok(limit) => Err(limit.error(limits)),
            Err(_) => Ok(permit),
        }
    }

    /// Ends if the call has to give way to another.
    pub(in crate::server::input) async fn revoked(&mut self) -> RpcError {
        let limit = (&mut self.revoked).await.expect("only revoking a permit or dropping it removes its wait");
        let error = limit.error(self.ctx.server().limits());
        tracing::info!("{}", error.message);
        error
    }
}

impl Drop for WaitPermit {
    fn drop(&mut self) {
        lock(&self.ctx.server().0.hub.input.capacity.0).remove(&self.ctx.caller().account(), self.serial);
        self.ctx.change(|state| state.unanswered_asks -= 1);
    }
}

impl Waits {
    fn add(&mut self, account: Account, wait: Wait) -> u64 {
        self.next_serial += 1;
        self.calls += 1;
        self.bytes += wait.bytes;
        let share = self.shares.entry(account).or_default();
        share.bytes += wait.bytes;
        share.oldest_first.insert(self.next_serial, wait);
        self.next_serial
    }

    fn remove(&mut self, account: &Account, serial: u64) -> Option<Wait> {
        let share = self.shares.get_mut(account)?;
        let wait = share.oldest_first.remove(&serial)?;
        share.bytes -= wait.bytes;
        if share.oldest_first.is_empty() {
            self.shares.remove(account);
        }
        self.calls -= 1;
        self.bytes -= wait.bytes;
        Some(wait)
    }

    /// Revokes waits until the rest are within the limits.
    fn shed(&mut self, limits: &Limits) {
        while let Some(limit) = self.exceeded(limits)
            && let Some((account, serial)) = self.first_to_give_way(limit)
            && let Some(wait) = self.remove(&account, serial)
        {
            let _already_ending = wait.revoke.send(limit);
        }
    }

    fn exceeded(&self, limits: &Limits) -> Option<Limit> {
        if self.calls > limits.max_waiting_calls {
            return Some(Limit::Calls);
        }
        (self.bytes > limits.max_waiting_bytes).then_some(Limit::Bytes)
    }

    fn first_to_give_way(&self, limit: Limit) -> Option<(Account, u64)> {
        let candidates = self.shares.iter().filter_map(|(account, share)| {
            let weight = match limit {
                Limit::Calls => share.oldest_first.len(),
                Limit::Bytes => share.bytes,
            };
            Some((weight, Reverse(*share.oldest_first.first_key_value()?.0), account))
        });
        candidates.max().map(|(_, Reverse(serial), account)| (*account, serial))
    }
}

impl Limit {
    /// This is not the error "busy", because the handler has begun.
    fn error(self, limits: &Limits) -> RpcError {
        let limit = match self {
            Self::Calls => format!("{} calls (max_waiting_calls)", limits.max_waiting_calls),
            Self::Bytes => format!("{} bytes (max_waiting_bytes)", limits.max_waiting_bytes),
        };
        let message = format!("The call was ended at its question, because those that wait are limited to {limit}");
        RpcError::new(ErrorCode::INTERNAL_ERROR, message)
    }
}

fn bytes_held_by(ctx: &Context) -> usize {
    let state = ctx.state();
    // The handler has its own, decoded copy of the arguments.
    let request = ctx.params().as_str().len() + ctx.arguments().len().max(state.decoded_bytes);
    request + state.input.journal.bytes() + state.threads * THREAD_BYTES
}
