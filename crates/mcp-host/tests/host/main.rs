//! The host, through its public API.

mod audit;
mod config;
mod graph;
mod lifecycle;
mod middleware;
mod scopes;
mod services;
mod stdio;
mod telemetry;
mod test_client;
#[cfg(feature = "opentelemetry")]
mod traces;

use std::sync::{Arc, LazyLock};

use mcp_core::Revision;
use mcp_core::schemars::{self, JsonSchema};
use mcp_host::{Host, HostBuilder};
use tokio::sync::watch;
use tracing::Dispatch;
use tracing::subscriber::NoSubscriber;

const ERAS: [Revision; 2] = [Revision::V2026_07_28, Revision::V2025_11_25];

/// A host that has a [`Log`], and ignores the variables of whoever runs the tests.
fn host() -> (HostBuilder, Arc<Log>) {
    // While `tracing` knows of just one subscriber, a thread without it can switch a span off for all threads.
    static OTHERS: LazyLock<[Dispatch; 2]> = LazyLock::new(|| [(); 2].map(|()| Dispatch::new(NoSubscriber::new())));
    LazyLock::force(&OTHERS);
    let log = Arc::new(Log::default());
    (Host::builder("test", "1.0.0").environment([("", ""); 0]).value::<Log>(log.clone()), log)
}

async fn build_error(host: HostBuilder) -> String {
    host.build().await.unwrap_err().to_string()
}

/// What happened, in order.
#[derive(Default)]
struct Log(watch::Sender<Vec<String>>);

impl Log {
    fn add(&self, entry: impl Into<String>) {
        self.0.send_modify(|entries| entries.push(entry.into()));
    }

    fn take(&self) -> Vec<String> {
        self.0.send_replace(Vec::new())
    }

    async fn until(&self, entry: &str) {
        self.0.subscribe().wait_for(|entries| entries.iter().any(|one| one == entry)).await.unwrap();
    }
}

#[derive(serde::Deserialize, JsonSchema)]
struct Confirm {
    ok: bool,
}
