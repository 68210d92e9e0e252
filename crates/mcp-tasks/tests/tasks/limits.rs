//! The default limits, at the limit and past it.

use std::time::{Duration, SystemTime};

use mcp_core::client::Client;
use mcp_core::jsonrpc::ErrorCode;
use mcp_core::server::{Caller, Server};
use mcp_tasks::store::{MemoryTaskStore, Phase, Record, Room, TaskStore};
use mcp_tasks::{FollowTasks, TaskClient, TaskStatus, Tasks};
use serde_json::json;

use crate::extension::listen;
use crate::support::*;

/// A server whose tasks stay in the queue.
fn idle(store: &MemoryTaskStore) -> Server {
    builder(Tasks::new(store.clone()).limits(|limits| limits.max_running = 0), confirm()).build().unwrap()
}

async fn assert_busy(client: &Client, tool: &str, limit: &str) {
    let error = client.start_task(tool, ()).await.unwrap_err();
    assert!(error.code() == Some(ErrorCode::BUSY) && error.to_string().contains(limit), "{error}");
}

#[tokio::test(start_paused = true)]
async fn one_principal_cannot_crowd_out_the_others() {
    let server = server([tool("hang", |_| std::future::pending::<Result<(), _>>()), confirm()]);
    let greedy = sign_in(&server, MODERN, user("user-a")).await;
    reaches(&start(&greedy, "confirm", json!({})).await, mcp_tasks::TaskStatus::InputRequired).await;
    let first = start(&greedy, "hang", json!({})).await;
    for _ in 1..100 {
        start(&greedy, "hang", json!({})).await;
    }
    for revision in [MODERN, LEGACY] {
        assert_busy(&sign_in(&server, revision, user("user-a")).await, "hang", "max_per_principal").await;
    }
    assert_eq!(sign_in(&server, MODERN, user("user-b")).await.call("confirm", ()).await.unwrap().text(), "true");
    first.cancel().await.unwrap();
    start(&greedy, "hang", json!({})).await;
    assert_busy(&greedy, "hang", "max_per_principal").await;
}

#[tokio::test(start_paused = true)]
async fn the_local_user_and_anonymous_callers_are_bound_by_the_queue_alone() {
    for caller in [Caller::local(), Caller::default()] {
        let store = MemoryTaskStore::new();
        for n in 0..10_000 - 101 {
            let filler = Record { id: n.to_string(), owner: None, epoch: 0, phase: Phase::Queued, state: "".into() };
            store.create(filler, String::new(), Room::ANY).await.unwrap();
        }
        let client = connect_as(&idle(&store), plain(MODERN).extension(FollowTasks), caller).await;
        for _ in 0..101 {
            start(&client, "confirm", json!({})).await;
        }
        assert_busy(&client, "confirm", "max_queued").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_runs_256_tasks_at_once() {
    let log = Log::default();
    let running = log.clone();
    let hang = tool("hang", move |_| {
        running.push("");
        std::future::pending::<Result<(), _>>()
    });
    let client = connect(&server(hang), MODERN).await;
    let first = start(&client, "hang", json!({})).await;
    for _ in 0..256 {
        start(&client, "hang", json!({})).await;
    }
    tokio::time::sleep(5 * SECOND).await;
    assert_eq!(log.lines().len(), 256);
    first.cancel().await.unwrap();
    log.reaches(257).await;
}

/// Retention goes by the calendar, which a test cannot pause, so the stored expiry is moved instead.
#[tokio::test(start_paused = true)]
async fn a_task_that_waits_or_has_ended_is_kept_for_a_day_and_no_longer() {
    const DAY: Duration = Duration::from_secs(24 * 60 * 60);
    let store = MemoryTaskStore::new();
    let client = connect(&replica(&store, [confirm(), tool("quick", async |_| Ok(()))]), MODERN).await;
    let millis = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis() as u64;
    for (tool, status) in [("confirm", TaskStatus::InputRequired), ("quick", TaskStatus::Completed)] {
        let task = start(&client, tool, json!({})).await;
        let seen = reaches(&task, status).await;
        let [created, updated] =
            [seen.created_at, seen.last_updated_at].map(|it| humantime::parse_rfc3339(&it).unwrap());
        let stored = store.get(task.id()).await.unwrap().unwrap();
        assert_eq!(stored.phase.expiry(), Some(millis(updated + DAY)));
        assert_eq!(seen.ttl_ms, Some(millis(updated + DAY) - millis(created)));

        store.replace(Record { phase: Phase::Ended { until: millis(SystemTime::now()) }, ..stored }).await.unwrap();
        assert!(task.get().await.unwrap_err().to_string().contains("expired"));
        eventually(async || store.get(task.id()).await.unwrap().is_none().then_some(())).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_may_ask_32_times() {
    let asking = |name, rounds: u32| {
        tool(name, move |ctx| async move {
            for round in 0..rounds {
                ctx.elicit::<Confirm>(&round.to_string(), "Sure?").await?;
            }
            Ok("done")
        })
    };
    let client = connect(&server([asking("at", 32), asking("past", 33)]), MODERN).await;
    assert_eq!(client.call("at", ()).await.unwrap().text(), "done");
    let error = client.call("past", ()).await.unwrap_err();
    assert!(
        error.code() == Some(ErrorCode::INTERNAL_ERROR) && error.to_string().contains("max_input_rounds"),
        "{error}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_stream_listens_to_a_bounded_number_of_tasks() {
    let client = connect(&idle(&MemoryTaskStore::new()), MODERN).await;
    let task = start(&client, "confirm", json!({})).await;
    let ids = |count| (1..count).map(|n: u32| n.to_string()).chain([task.id().into()]).collect();
    assert_eq!(listen(&client, ids(10_000)).await.unwrap().accepted().extra["taskIds"], json!([task.id()]));
    assert!(listen(&client, ids(10_001)).await.unwrap_err().to_string().contains("max_subscriptions"));
}
