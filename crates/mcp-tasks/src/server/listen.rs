//! `notifications/tasks`. Each one is read from the store, so it is what `tasks/get` would have said to that caller.

use std::collections::BTreeMap;
use std::sync::Arc;

use mcp_core::json::JsonObject;
use mcp_core::jsonrpc::{ErrorCode, RpcError};
use mcp_core::server::{Context, Topics};
use mcp_core::types::meta;
use serde_json::{Value, json};

use super::access::{find, look_up};
use super::hints::Watch;
use super::ledger::Ledger;
use super::modern::require_extension;
use crate::protocol::{Task, TaskChanged};

/// Grants a listen stream the tasks that exist for its caller.
pub(super) async fn grant(ledger: Arc<Ledger>, ids: Value, ctx: Context) -> Result<Topics, RpcError> {
    require_extension(&ctx)?;
    let ids: Option<Vec<String>> = serde_json::from_value(ids)
        .map_err(|_| RpcError::invalid_params("Invalid params: notifications.taskIds: expected an array of strings"))?;
    let mut granted = Vec::new();
    for id in ids.unwrap_or_default() {
        granted.extend(look_up(&ledger, &ctx, &id).await?.map(|_| id));
    }
    let last_sent = granted.iter().map(|id| (id.clone(), None)).collect();
    Ok(Topics::with_sender(granted, Reporter { ledger, ctx, last_sent }.run()))
}

struct Reporter {
    ledger: Arc<Ledger>,
    ctx: Context,
    /// The tasks that can still change.
    last_sent: BTreeMap<String, Option<Task>>,
}

impl Reporter {
    /// Starts with each task as it is now, so that no change falls between a task's creation and the stream's.
    async fn run(mut self) {
        let ids = self.last_sent.keys().map(String::as_str);
        let mut watch = Watch::new(self.ctx.server(), ids, self.ledger.limits.poll_interval);
        let mut changed = None;
        while !self.last_sent.is_empty() {
            for id in changed.map_or_else(|| self.last_sent.keys().cloned().collect(), |id| vec![id]) {
                match self.report(&id).await {
                    Ok(true) => {}
                    // The store is down. The next poll catches up.
                    Err(error) if error.code == ErrorCode::INTERNAL_ERROR => break,
                    Ok(false) | Err(_) => drop(self.last_sent.remove(&id)),
                }
            }
            changed = watch.next().await;
        }
    }

    /// Returns whether there may be more to say.
    async fn report(&mut self, id: &str) -> Result<bool, RpcError> {
        let Some(last_sent) = self.last_sent.get_mut(id) else { return Ok(false) };
        let Some(entry) = find(&self.ledger, &self.ctx, id).await? else { return Ok(false) };
        let mut task = self.ledger.view(entry);
        task.meta = Some(JsonObject::from_iter([(meta::SUBSCRIPTION_ID.into(), json!(self.ctx.request_id()))]));
        if last_sent.as_ref() != Some(&task) {
            self.ctx.notify(TaskChanged, &task).await;
        }
        Ok(!last_sent.insert(task).status.is_final())
    }
}
