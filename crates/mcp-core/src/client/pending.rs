//! The requests that await an answer on one connection.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::Mutex;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::clock::Moment;
use super::observers::Observer;
use super::request::{OnProgress, Options};
use crate::jsonrpc::{RawResult, RequestId};
use crate::util::lock;
use crate::{Result, TransportError};

#[derive(Default)]
pub(super) struct Pending(Mutex<Table>);

#[derive(Default)]
struct Table {
    slots: HashMap<u64, Slot>,
    closed: Option<TransportError>,
    /// Counts the server's questions that could belong to any request.
    unclaimed_asks: u64,
}

struct Slot {
    answer: Option<Result<RawResult>>,
    waker: Option<Waker>,
    last_heard: Moment,
    involves_user: bool,
    earlier_asks: u64,
    on_progress: Option<OnProgress>,
    listener: Option<Observer>,
}

/// One request's place in the table, given up on drop.
pub(super) struct Awaited<'a> {
    pending: &'a Pending,
    id: u64,
}

impl Pending {
    pub(super) fn expect(&self, id: u64, options: &Options, now: Moment) -> Result<Awaited<'_>, TransportError> {
        let (on_progress, listener) = (options.on_progress.clone(), options.listener.clone());
        let mut table = lock(&self.0);
        if let Some(cause) = &table.closed {
            return Err(cause.clone());
        }
        let (last_heard, earlier_asks) = (now, table.unclaimed_asks);
        let slot =
            Slot { answer: None, waker: None, last_heard, involves_user: false, earlier_asks, on_progress, listener };
        table.slots.insert(id, slot);
        Ok(Awaited { pending: self, id })
    }

    /// An answer that nobody awaits is late, and is dropped.
    pub(super) fn settle(&self, id: &RequestId, answer: Result<RawResult>) {
        self.with_open_slot(id, |slot| slot.settle(answer));
    }

    /// Notes that the request is alive, and gives its progress callback.
    pub(super) fn progressed(&self, token: &RequestId, now: Moment) -> Option<OnProgress> {
        self.with_open_slot(token, |slot| {
            slot.last_heard = now;
            slot.on_progress.clone()
        })?
    }

    /// Notes that the request `id` waits for the user. With no id, any that is under way may.
    pub(super) fn involve_user(&self, id: Option<&RequestId>) {
        match id {
            Some(id) => _ = self.with_open_slot(id, |slot| slot.involves_user = true),
            None => lock(&self.0).unclaimed_asks += 1,
        }
    }

    pub(super) fn listener(&self, id: &RequestId) -> Option<Observer> {
        self.with_open_slot(id, |slot| slot.listener.clone())?
    }

    pub(super) fn is_empty(&self) -> bool {
        lock(&self.0).slots.is_empty()
    }

    /// The id of the request, if just one is waiting.
    pub(super) fn only(&self) -> Option<RequestId> {
        let table = lock(&self.0);
        table.slots.keys().next().filter(|_| table.slots.len() == 1).map(|id| (*id).into())
    }

    /// Fails every request that is waiting, and every later one.
    pub(super) fn close(&self, cause: TransportError) {
        let Table { slots, closed, .. } = &mut *lock(&self.0);
        let cause = closed.get_or_insert(cause);
        for slot in slots.values_mut().filter(|slot| slot.answer.is_none()) {
            slot.settle(Err(cause.clone().into()));
        }
    }

    fn with_open_slot<T>(&self, id: &RequestId, visit: impl FnOnce(&mut Slot) -> T) -> Option<T> {
        lock(&self.0).slots.get_mut(&own_id(id)?).filter(|slot| slot.answer.is_none()).map(visit)
    }
}

/// The number that we gave a request. Servers that keep ids and tokens as text send it back in quotes.
pub(super) fn own_id(echoed: &RequestId) -> Option<u64> {
    match echoed {
        RequestId::Number(number) => u64::try_from(*number).ok(),
        RequestId::String(text) => text.parse().ok(),
    }
}

impl Slot {
    fn settle(&mut self, answer: Result<RawResult>) {
        self.answer = Some(answer);
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

impl Awaited<'_> {
    pub(super) async fn answer(&self) -> Result<RawResult> {
        poll_fn(|context| {
            let mut table = lock(&self.pending.0);
            let slot = table.slots.get_mut(&self.id).expect("the slot lives as long as its owner");
            match slot.answer.take() {
                Some(answer) => {
                    // Nothing that comes after the answer may reach the caller.
                    (slot.on_progress, slot.listener) = (None, None);
                    Poll::Ready(answer)
                }
                None => {
                    slot.waker = Some(context.waker().clone());
                    Poll::Pending
                }
            }
        })
        .await
    }

    /// How long the server has been silent. The clock stops for the user, so it counts only for
    /// a request that the user may be holding up.
    pub(super) fn silence(&self, now: Moment) -> Duration {
        let table = lock(&self.pending.0);
        let Slot { last_heard, involves_user, earlier_asks, .. } = table.slots[&self.id];
        if involves_user || earlier_asks < table.unclaimed_asks {
            now.counted.saturating_sub(last_heard.counted)
        } else {
            now.real - last_heard.real
        }
    }
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        lock(&self.pending.0).slots.remove(&self.id);
    }
}
