//! Measures one task store, through a client and a server in this process.
//!
//! `bench-tasks memory`, `bench-tasks FILE` (SQLite) or `bench-tasks redis://127.0.0.1`. The store should start empty.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use mcp::BoxError;
use mcp::client::Client;
use mcp::prelude::Redis;
use mcp::server::{NoArguments, Server, ServerTool};
use mcp::tasks::store::MemoryTaskStore;
use mcp::tasks::{FollowTasks, Started, TaskClient, TaskHandle, TaskStatus, TaskTool, Tasks};
use mcp::transport::in_memory;
use tokio::sync::Semaphore;

const STORED: [usize; 2] = [1_000, 100_000];
const CALLERS: usize = 64;
const TASKS: usize = 5_000;
const READS: usize = 5_000;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let tasks = match std::env::args().nth(1).ok_or("name a store: memory, a SQLite file or a Redis URL")? {
        name if name == "memory" => Tasks::new(MemoryTaskStore::new()),
        url if url.contains("://") => Tasks::redis(Redis::open(&url)?),
        path => Tasks::sqlite(path)?,
    };
    // All the load comes from one caller. Its bytes are still counted.
    let tasks = tasks.limits(|limits| limits.max_bytes_per_principal = 1 << 30);
    let ran = Arc::new(Semaphore::new(0));
    let counter = ran.clone();
    let nothing = ServerTool::new("nothing", move |_: NoArguments, _| {
        counter.add_permits(1);
        async { Ok("done") }
    });
    let server = Server::builder("throughput", "1.0.0").extension(tasks).add(nothing.task(true)).build()?;
    let (near, far) = in_memory();
    tokio::spawn(async move { server.serve(far).await });
    let client = Client::builder("throughput", "1.0.0").extension(FollowTasks).connect(near).await?;

    println!("| Stored | Created/s | Finished/s | `tasks/get` median | 99th percentile |\n|---|---|---|---|---|");
    let mut stored = Vec::new();
    for size in STORED {
        while stored.len() < size {
            stored.extend(run(&client, &ran, TASKS.min(size - stored.len())).await?.tasks);
        }
        let [median, slow] = read_latency(&stored).await?.map(|latency| latency.as_micros());
        let Batch { tasks, created, finished } = run(&client, &ran, TASKS).await?;
        let [created, finished] = [created, finished].map(|time| TASKS as f64 / time.as_secs_f64());
        println!("| {size} | {created:.0} | {finished:.0} | {median} µs | {slow} µs |");
        stored.extend(tasks);
    }
    Ok(())
}

struct Batch {
    tasks: Vec<TaskHandle>,
    /// Until the last handle came back. The workers run meanwhile.
    created: Duration,
    /// Until the last result was stored.
    finished: Duration,
}

async fn run(client: &Client, ran: &Semaphore, count: usize) -> Result<Batch, BoxError> {
    let start = async |_| match client.start_task("nothing", ()).await? {
        Started::Task(task) => Ok(task),
        Started::Done(_) => Err(BoxError::from("the call did not become a task")),
    };
    let began = Instant::now();
    let tasks: Vec<_> = stream::iter(0..count).map(start).buffer_unordered(CALLERS).try_collect().await?;
    let created = began.elapsed();
    ran.acquire_many(count.try_into()?).await?.forget();
    // Results are written in the order that their handlers ran.
    for task in tasks.iter().rev().take(CALLERS) {
        while task.get().await?.status != TaskStatus::Completed {}
    }
    Ok(Batch { tasks, created, finished: began.elapsed() })
}

/// Reads tasks from all over the store, one at a time.
async fn read_latency(tasks: &[TaskHandle]) -> Result<[Duration; 2], BoxError> {
    let mut latencies = Vec::new();
    for n in 0..READS {
        let began = Instant::now();
        tasks[n * 7919 % tasks.len()].get().await?;
        latencies.push(began.elapsed());
    }
    latencies.sort();
    Ok([latencies[READS / 2], latencies[READS * 99 / 100]])
}
