//! The server.

use std::fs;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use mcp::prelude::*;
use mcp::server::Kind;
use mcp::tasks::store::MemoryTaskStore;
use mcp_tests::Usage;

#[derive(serde::Deserialize, JsonSchema)]
struct Confirm {
    ok: bool,
}

/// Each call that never ends holds a clone of this.
static ENDLESS: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

/// Gives its text back.
#[mcp_tool]
async fn echo(text: String) -> String {
    text
}

/// Gives a text of this length.
#[mcp_tool]
async fn fill(length: usize) -> String {
    "x".repeat(length)
}

/// Reports progress with a text of this length.
#[mcp_tool]
async fn report(length: usize, ctx: Context) {
    ctx.progress_with(1.0, None, "x".repeat(length)).await;
}

/// Reports progress this often.
#[mcp_tool]
async fn count(steps: u32, ctx: Context) -> &'static str {
    for step in 1..=steps {
        ctx.progress(step.into(), None).await;
    }
    "counted"
}

/// Reports progress as fast as it is read, for ever.
#[mcp_tool]
async fn chatter(ctx: Context) {
    let _counted = ENDLESS.clone();
    for step in 1..u32::MAX {
        ctx.progress_with(step.into(), None, "x".repeat(64 << 10)).await;
    }
}

/// Reports that it has begun, and never ends.
#[mcp_tool]
async fn hang(ctx: Context) {
    let _counted = ENDLESS.clone();
    ctx.progress(1.0, None).await;
    std::future::pending().await
}

/// Reports that it has begun, and keeps its items for ever.
#[mcp_tool]
async fn hold(items: Vec<String>, tree: Option<serde_json::Value>, ctx: Context) {
    let _kept = (items, tree);
    hang(ctx).await;
}

/// Asks the user to confirm an item.
#[mcp_tool]
async fn confirm(item: String, tree: Option<serde_json::Value>, ctx: Context) -> Result<String, ToolError> {
    let _kept = tree;
    Ok(format!("{item}:{}", ctx.elicit::<Confirm>("confirm", &item).await?.ok))
}

/// Announces that a resource has changed.
#[mcp_tool]
async fn touch(uri: String, ctx: Context) -> Result<(), ToolError> {
    Ok(ctx.server().resource_updated(uri).await?)
}

/// Takes one step, which lasts this long.
#[mcp_tool(task, resumable)]
async fn job(seconds: u64, ctx: Context) -> Result<&'static str, ToolError> {
    let rest = async {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        Ok(())
    };
    ctx.step("rest", rest).await.map(|()| "done")
}

/// Panics.
#[mcp_tool]
async fn crash() {
    // Unlike `panic!`, this writes nothing.
    std::panic::resume_unwind(Box::new("on purpose"));
}

/// Says what this process holds.
#[mcp_tool]
async fn usage(ctx: Context) -> Result<String, ToolError> {
    let status = fs::read_to_string("/proc/self/status")?;
    let kib = |name| status.lines().find_map(|line| line.strip_prefix(name)?.trim().strip_suffix(" kB"));
    Ok(serde_json::to_string(&Usage {
        descriptors: fs::read_dir("/proc/self/fd")?.count(),
        tasks: tokio::runtime::Handle::current().metrics().num_alive_tasks(),
        endless_calls: Arc::strong_count(&ENDLESS) - 1,
        resident_kib: kib("RssAnon:").ok_or("the kernel does not say what is resident")?.parse()?,
        peak_kib: kib("VmHWM:").ok_or("the kernel does not say what was resident")?.parse()?,
        charged_bytes: ctx.server().memory_in_use(),
    })?)
}

/// The stack of each thread counts towards the memory cap, so their number must not depend on the machine.
#[tokio::main(worker_threads = 2)]
pub(crate) async fn serve(address: SocketAddr, redis: Option<&str>, fillers: usize) -> mcp::Result<()> {
    let filler = |number| echo_tool().define(|tool| tool.name = format!("filler_{number}"));
    let host = Host::builder("stress", "1.0.0")
        .add(discover!())
        .add(Primitives::from_iter((0..fillers).map(filler)))
        .server(|server| server.offer(Kind::Resource))
        .http(HttpOptions::default().sessions(true));
    let (host, tasks) = match redis.map(Redis::open).transpose()? {
        Some(redis) => (host.plugin(redis.clone()), Tasks::redis(redis)),
        None => (host, Tasks::new(MemoryTaskStore::new())),
    };
    let host = host.plugin(tasks.limits(|limits| limits.retention = Duration::from_secs(10)));
    host.build().await?.serve_http(address).await
}
