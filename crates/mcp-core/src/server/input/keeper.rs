//! What a call that has no client of its own, such as a task, needs from whatever runs it.

use std::collections::BTreeMap;

use super::Journal;
use crate::json::RawJson;
use crate::jsonrpc::RpcError;
use crate::server::Context;
use crate::types::InputRequests;
use crate::{BoxError, BoxFuture};

/// Stores the journal of a call that outlives its request, and carries its questions.
/// See [`Caller::resuming`](crate::server::Caller::resuming).
///
/// It keeps the steps of a handler with `replay` one by one, so that a step costs the same however many came before.
pub trait JournalKeeper: Send + Sync + 'static {
    /// The steps that were saved before this run began.
    fn saved_steps(&self) -> &BTreeMap<String, RawJson>;

    /// Awaited before a step's work begins, which an error prevents. The step holds what this gives until it has been
    /// recorded or has failed.
    fn begin_step(&self) -> BoxFuture<'_, Result<Box<dyn Send>, BoxError>>;

    /// Makes a step durable. An error fails the step.
    fn save_step<'a>(&'a self, key: &'a str, value: &'a RawJson) -> BoxFuture<'a, Result<(), BoxError>>;

    /// Asks for a handler that waits, and gives each answer to come by its key. Dropping one withdraws its question.
    fn ask(&self, requests: InputRequests) -> BTreeMap<String, BoxFuture<'_, Result<RawJson, RpcError>>>;

    /// Takes the journal of a handler that has ended its run to ask, ahead of the `input_required` result.
    fn end_round(&self, journal: Journal);
}

impl Context {
    pub(super) fn keeper(&self) -> Option<&dyn JournalKeeper> {
        self.caller().resumed.as_ref().map(|resumed| &*resumed.keeper)
    }
}
