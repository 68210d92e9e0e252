//! Counters, through which a client sees what happened inside the server, even in another process.

use std::collections::HashMap;

use mcp::prelude::*;
use tokio::sync::watch;

#[derive(Default)]
pub(super) struct Tally(watch::Sender<HashMap<String, u32>>);

impl Tally {
    pub(super) fn bump(&self, key: &str) -> u32 {
        let mut count = 0;
        self.0.send_modify(|counts| count = *counts.entry(key.into()).and_modify(|count| *count += 1).or_insert(1));
        count
    }

    pub(super) async fn reach(&self, key: &str, at_least: u32) -> u32 {
        let count = |counts: &HashMap<String, u32>| counts.get(key).copied().unwrap_or_default();
        count(&self.0.subscribe().wait_for(|counts| count(counts) >= at_least).await.unwrap())
    }
}

/// Waits until a counter has reached a value, and returns it.
#[mcp_tool]
async fn count(key: &str, #[mcp(default = 0)] at_least: u32, tally: Attached<Tally>) -> u32 {
    tally.reach(key, at_least).await
}

/// Adds one to a counter.
#[mcp_tool]
async fn bump(key: &str, tally: Attached<Tally>) -> u32 {
    tally.bump(key)
}
