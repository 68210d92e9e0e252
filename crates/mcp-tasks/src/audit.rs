//! The log of what becomes of tasks, and of who asks for them. Its target is `mcp_tasks::audit`.
//!
//! It never holds the whole of an id, which may be all that guards a task.

use crate::protocol::TaskStatus;

pub(crate) fn stored(what: &str, id: &str, tool: &str, owner: Option<&str>, status: TaskStatus) {
    tracing::debug!(task = label(id), tool, owner, ?status, "{what}");
}

pub(crate) fn requested(method: &str, id: &str, caller: Option<&str>, is_granted: bool) {
    tracing::debug!(task = label(id), method, caller, "a task was {}", if is_granted { "read" } else { "withheld" });
}

/// On a client.
pub(crate) fn started(id: &str, tool: Option<&str>) {
    tracing::debug!(task = label(id), tool, "a call became a task");
}

/// On a client.
pub(crate) fn observed(id: &str, status: TaskStatus) {
    tracing::debug!(task = label(id), ?status, "a task has a new status");
}

/// Enough of an id to tell tasks apart. Of one of ours that is its time, and four of its random characters.
pub(crate) fn label(id: &str) -> &str {
    &id[..id.floor_char_boundary(16.min(id.len() / 2))]
}
