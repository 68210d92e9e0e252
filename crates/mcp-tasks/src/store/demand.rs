//! What a worker asks of the queue, and what it is given.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Claim, TaskStore};

/// A task of more bytes than this is large. Large tasks queue apart, so that they never hold up small ones.
pub const SMALL_TASK_BYTES: usize = 64 << 10;
/// What a task counts for beside its call, state and steps. It stands for the indexes that a store keeps.
pub const OVERHEAD_BYTES: usize = 256;

/// The tasks that a worker can take now. See [`TaskStore::claim_within`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Demand {
    /// The most tasks. With 0, the worker only shows that it serves its tools.
    pub tasks: usize,
    /// The room for tasks of up to [`SMALL_TASK_BYTES`].
    pub small: Allowance,
    /// The room for the others.
    pub large: Allowance,
    /// How long a running task must have gone unrenewed to be taken. It may be [`Duration::MAX`].
    pub lease: Duration,
    /// The tools that the worker serves. A task that [needs none](super::Record::tool) suits every worker.
    pub tools: Tools,
    /// How long no worker must have served a tool, with no task of it queued anew, for its tasks to be abandoned.
    pub patience: Duration,
}

/// The room that a worker has for tasks of one size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Allowance {
    /// How many bytes are free.
    pub bytes: usize,
    /// The worker runs no task of this size, so the first one fits however large it is.
    pub is_unused: bool,
}

/// The tools that a worker serves.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Tools {
    /// All but those that it has found that it lacks. It takes their tasks only once they are abandoned.
    AllBut(BTreeSet<String>),
    /// None, because it is stopping or full.
    None,
}

/// A claim, with what the store knows of its task.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Grant {
    /// The task.
    pub claim: Claim,
    /// The size of its call, its state, and the keys and values of its steps, plus [`OVERHEAD_BYTES`].
    pub bytes: usize,
    /// How often it was claimed before, since its last checkpoint or replacement.
    pub silent_claims: u32,
    /// Whether it may run.
    pub condition: Condition,
}

/// Whether a task that was claimed may run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    /// It may.
    Sound,
    /// No worker has served its tool for [`Demand::patience`].
    Abandoned,
    /// The store may have lost some of what happened to it, so running it could repeat work.
    Damaged,
}

impl Demand {
    /// Up to `tasks` of any size and any tool.
    pub fn any(tasks: usize, lease: Duration) -> Self {
        let room = Allowance { bytes: usize::MAX, is_unused: true };
        Self { tasks, small: room, large: room, lease, tools: Tools::AllBut(BTreeSet::new()), patience: Duration::MAX }
    }

    /// Makes room for the next task in line, and returns whether there was any. Once a task does not fit, no later one
    /// of its size does, so it cannot be overtaken for ever.
    pub fn take(&mut self, bytes: usize) -> bool {
        if self.tasks == 0 {
            return false;
        }
        let allowance = if bytes > SMALL_TASK_BYTES { &mut self.large } else { &mut self.small };
        let fits = allowance.is_unused || bytes <= allowance.bytes;
        *allowance = Allowance { bytes: allowance.bytes.saturating_sub(bytes), is_unused: false };
        self.tasks -= usize::from(fits);
        fits
    }

    /// Whether the worker serves `tool`. The empty name stands for no tool.
    pub fn serves(&self, tool: &str) -> bool {
        tool.is_empty() || matches!(&self.tools, Tools::AllBut(lacking) if !lacking.contains(tool))
    }

    /// Whether the worker takes the tasks of a tool that has been `unserved` for so long, and as what.
    pub fn accepts(&self, tool: &str, unserved: Duration) -> Option<Condition> {
        if self.serves(tool) {
            return Some(Condition::Sound);
        }
        (self.tools != Tools::None && unserved >= self.patience).then_some(Condition::Abandoned)
    }

    fn has_room_for_either_size(&self) -> bool {
        self.tasks > 0 && [self.small, self.large].iter().all(|room| room.is_unused || room.bytes > 0)
    }
}

/// Meets a demand with a store that cannot choose. It learns each size too late, so the last task may not fit.
pub(super) async fn claim_one_by_one(
    store: &(impl TaskStore + ?Sized),
    mut demand: Demand,
) -> Result<Vec<Grant>, mcp_core::BoxError> {
    let mut grants = Vec::new();
    while demand.has_room_for_either_size() {
        let claims = match store.claim(1, demand.lease).await {
            Ok(claims) => claims,
            Err(error) if grants.is_empty() => return Err(error),
            // The tasks that have been claimed would otherwise wait for their leases to lapse.
            Err(_) => break,
        };
        let Some(claim) = claims.into_iter().next() else { break };
        let bytes = claim.record.size_with(&claim.call);
        demand.take(bytes);
        grants.push(Grant { claim, bytes, silent_claims: 0, condition: Condition::Sound });
    }
    Ok(grants)
}

/// [`TaskStore::claim`] for a store that has its own [`TaskStore::claim_within`].
pub(super) async fn claim_any(
    store: &impl TaskStore,
    limit: usize,
    lease: Duration,
) -> Result<Vec<Claim>, mcp_core::BoxError> {
    let grants = store.claim_within(Demand::any(limit, lease)).await?;
    Ok(grants.into_iter().map(|grant| grant.claim).collect())
}
