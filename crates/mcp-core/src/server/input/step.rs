//! Work that is done once, however often the handler runs.

use std::future::poll_fn;
use std::pin::pin;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Entry, InputError, JournalKeeper};
use crate::json::RawJson;
use crate::server::{Context, ToolError};

/// [Attached](Context::attach) while a request holds something that is undone unless the handler succeeds, such as a
/// transaction. It names that thing, and makes [`Context::step`] refuse.
#[derive(Debug)]
pub struct Undoable(pub String);

impl Context {
    /// Does `work` and records its value under `key`. When the handler runs again, in a later round or after a
    /// crash, the value is returned and `work` is not polled. A failure is not recorded.
    ///
    /// A modern client can send a round twice, and a process can die between the work and its record. Work that must
    /// never be repeated also needs an idempotency key of its own.
    ///
    /// It fails while the request holds something [`Undoable`], since a later run would skip a write that was rolled
    /// back. Write to a transaction outside any step, and use [`durable_step`](Self::durable_step) for other work.
    pub async fn step<T>(&self, key: &str, work: impl Future<Output = Result<T, ToolError>>) -> Result<T, ToolError>
    where
        T: Serialize + DeserializeOwned,
    {
        let checked = async {
            self.require_nothing_undoable(key)?;
            let value = work.await?;
            // The work itself may have begun a transaction.
            self.require_nothing_undoable(key).map(|()| value)
        };
        self.durable_step(key, checked).await
    }

    /// A [`step`](Self::step) whose work stays done even if the request's transaction is rolled back.
    pub async fn durable_step<T>(
        &self,
        key: &str,
        work: impl Future<Output = Result<T, ToolError>>,
    ) -> Result<T, ToolError>
    where
        T: Serialize + DeserializeOwned,
    {
        let recorded = {
            let input = &mut self.state().input;
            input.round()?.claim(Entry::Step, key)?;
            input.journal.steps.get(key).cloned()
        };
        let value = match recorded.or_else(|| self.keeper()?.saved_step(key)) {
            Some(value) => value,
            None => self.take_step(key, async { Ok(RawJson::new(&work.await?)?) }).await?,
        };
        // Decoded the first time too, so that every run sees the same value.
        value.parse().map_err(|error| InputError::Misuse(format!("the step {key:?} does not decode: {error}")).into())
    }

    fn require_nothing_undoable(&self, key: &str) -> Result<(), ToolError> {
        let Some(undoable) = self.attached::<Undoable>() else { return Ok(()) };
        let advice = "write to it outside any step, or use `durable_step` for work that does not depend on it";
        let mistake = format!("the step {key:?} would stay recorded after {} is rolled back; {advice}", undoable.0);
        Err(InputError::Misuse(mistake).into())
    }

    async fn take_step(
        &self,
        key: &str,
        work: impl Future<Output = Result<RawJson, ToolError>>,
    ) -> Result<RawJson, ToolError> {
        let mut hold = Some(RoundHold::new(self));
        let _under_way = match self.keeper() {
            Some(keeper) => Some(keeper.begin_step().await?),
            None => None,
        };
        let mut work = pin!(work);
        let open_asks = || self.state().input.round.as_ref().map_or(0, |round| round.asks.len());
        let value = poll_fn(|cx| {
            let before = open_asks();
            let polled = work.as_mut().poll(cx);
            // A step that itself asks can only finish in a later round.
            if polled.is_pending() && open_asks() > before {
                hold = None;
            }
            polled
        })
        .await?;
        match self.keeper() {
            Some(keeper) => keeper.save_step(key, &value).await?,
            None => drop(self.state().input.journal.steps.insert(key.to_owned(), value.clone())),
        }
        Ok(value)
    }

    pub(super) fn keeper(&self) -> Option<&dyn JournalKeeper> {
        self.caller().resumed.as_ref().map(|resumed| &*resumed.keeper)
    }
}

/// Keeps the round from ending.
struct RoundHold<'a> {
    ctx: &'a Context,
    run: u32,
}

impl<'a> RoundHold<'a> {
    fn new(ctx: &'a Context) -> Self {
        let input = &mut ctx.state().input;
        input.round.iter_mut().for_each(|round| round.running_steps += 1);
        Self { ctx, run: input.runs }
    }
}

impl Drop for RoundHold<'_> {
    fn drop(&mut self) {
        let input = &mut self.ctx.state().input;
        if let Some(round) = input.round.as_mut().filter(|_| input.runs == self.run) {
            round.running_steps -= 1;
            if !round.asks.is_empty() {
                round.wake_driver();
            }
        }
    }
}
