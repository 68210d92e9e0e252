//! No caller, task or replica holds up the others.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use mcp_core::client::Client;
use mcp_core::jsonrpc::ErrorCode;
use mcp_core::server::{Caller, Server, ServerTool};
use mcp_tasks::store::{MemoryTaskStore, Phase, Record, Room, TaskStore};
use mcp_tasks::{FollowTasks, TaskClient, TaskStatus, TaskTool, Tasks};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::extension::{listen, next_note};
use crate::support::*;

const MIB: usize = 1 << 20;

#[derive(Deserialize, schemars::JsonSchema)]
struct Upload {
    data: String,
}

/// `upload` logs the size of its data, and never ends.
fn upload(log: &Log) -> ServerTool {
    let log = log.clone();
    let handler = move |Upload { data }, _| {
        log.push(data.len());
        std::future::pending::<Result<(), _>>()
    };
    ServerTool::new("upload", handler).task(true)
}

fn data(bytes: usize) -> Value {
    json!({"data": "x".repeat(bytes)})
}

fn idle(store: &MemoryTaskStore, tool: ServerTool) -> Server {
    builder(Tasks::new(store.clone()).limits(|limits| limits.max_running = 0), tool).build().unwrap()
}

async fn connect_locally(server: &Server) -> Client {
    connect_as(server, plain(MODERN).extension(FollowTasks), Caller::local()).await
}

#[tokio::test(start_paused = true)]
async fn a_worker_runs_48_mib_of_large_tasks_and_small_ones_pass_the_rest() {
    let store = MemoryTaskStore::new();
    let log = Log::default();
    let client = connect_locally(&idle(&store, upload(&log))).await;
    let first = start(&client, "upload", data(4 * MIB)).await;
    for _ in 0..13 {
        start(&client, "upload", data(4 * MIB)).await;
    }
    start(&client, "upload", data(1)).await;
    let _working = replica(&store, upload(&log));
    sleep(100 * SECOND).await;
    let (small, large): (Vec<_>, Vec<_>) = log.lines().into_iter().partition(|size| size == "1");
    assert_eq!((small.len(), large.len()), (1, 11));
    first.cancel().await.unwrap();
    sleep(100 * SECOND).await;
    assert_eq!(log.lines().len(), 13);
}

#[tokio::test(start_paused = true)]
async fn a_task_past_the_bound_runs_alone_even_on_a_store_that_has_only_the_required_methods() {
    let fair = Tasks::new(MemoryTaskStore::new());
    for tasks in [fair, Tasks::new(Link::to(&MemoryTaskStore::new()))] {
        let log = Log::default();
        let server = builder(tasks.limits(|limits| limits.max_running_bytes = 1000), upload(&log)).build().unwrap();
        let client = connect(&server, MODERN).await;
        for _ in 0..3 {
            start(&client, "upload", data(100_000)).await;
        }
        sleep(100 * SECOND).await;
        assert_eq!(log.lines(), ["100000"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_dies_before_its_first_write_has_used_an_attempt() {
    for (crashes, status) in [(9, TaskStatus::Completed), (10, TaskStatus::Failed)] {
        let store = MemoryTaskStore::new();
        let quick = tool("quick", async |_| Ok(()));
        let task = start(&connect(&idle(&store, quick.clone()), MODERN).await, "quick", json!({})).await;
        for _ in 0..crashes {
            assert_eq!(store.claim(1, Duration::ZERO).await.unwrap().len(), 1);
        }
        let _working = replica(&store, quick);
        let error = reaches(&task, status).await.error;
        assert_eq!(error.is_some_and(|error| error.message.contains("10 times in a row")), crashes == 10);
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_is_polled_once_however_many_streams_listen_to_it() {
    let store = MemoryTaskStore::new();
    let elsewhere = connect(&idle(&store, confirm()), MODERN).await;
    let tasks = join_all((0..10).map(|_| start(&elsewhere, "confirm", json!({})))).await;
    let ids = json!(Vec::from_iter(tasks.iter().map(|task| task.id())));
    let link = Link::to(&store);
    let server = builder(Tasks::new(link.clone()).limits(|limits| limits.max_running = 0), confirm()).build().unwrap();
    let client = connect(&server, MODERN).await;
    let mut streams = join_all((0..50).map(|_| async { listen(&client, ids.clone()).await.unwrap() })).await;
    let reads_in_ten_seconds = async || {
        sleep(SECOND * 5 / 2).await;
        let before = link.reads.load(SeqCst);
        sleep(10 * SECOND).await;
        link.reads.load(SeqCst) - before
    };
    assert_eq!(reads_in_ten_seconds().await, 10 * tasks.len());

    link.cut(true);
    tasks[0].cancel().await.unwrap();
    sleep(3 * SECOND).await;
    link.cut(false);
    for stream in &mut streams {
        for _ in &tasks {
            assert_eq!(next_note(stream).await["status"], "working");
        }
        assert_eq!(next_note(stream).await["status"], "cancelled");
    }
    drop(streams);
    assert_eq!(reads_in_ten_seconds().await, 0);
}

#[tokio::test(start_paused = true)]
async fn tasks_that_are_answered_together_keep_to_their_owners_places() {
    for replays in [true, false] {
        let log = Log::default();
        let working = log.clone();
        let slow = tool("slow", move |ctx| {
            let working = working.clone();
            async move {
                ctx.elicit::<Confirm>("confirm", "Sure?").await?;
                working.push("");
                sleep(60 * SECOND).await;
                Ok(())
            }
        });
        let tasks = Tasks::new(MemoryTaskStore::new()).limits(|limits| {
            limits.max_running = 25;
            limits.max_per_principal = 10;
        });
        let server = builder(tasks, [slow.replay(replays), confirm()]).build().unwrap();
        let greedy = sign_in(&server, MODERN, user("user-a")).await;
        let mut parked = Vec::new();
        for _ in 0..40 {
            let task = start(&greedy, "slow", json!({})).await;
            reaches(&task, TaskStatus::InputRequired).await;
            parked.push(task);
        }
        for task in &parked {
            task.update(yes_to("confirm")).await.unwrap();
        }
        let other = sign_in(&server, MODERN, user("user-b")).await;
        assert_eq!(other.call("confirm", ()).await.unwrap().text(), "true");
        sleep(10 * SECOND).await;
        assert_eq!(log.lines().len(), 10);
        sleep(240 * SECOND).await;
        for task in &parked {
            assert_eq!(task.get().await.unwrap().status, TaskStatus::Completed);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn running_tasks_take_no_room_from_requests() {
    let log = Log::default();
    let server = server(upload(&log));
    start(&connect(&server, MODERN).await, "upload", data(MIB)).await;
    log.reaches(1).await;
    assert!(server.memory_in_use() < MIB);
}

#[tokio::test(start_paused = true)]
async fn a_callers_large_tasks_leave_room_for_small_ones_and_for_others() {
    for caller in [Caller::default().with_principal(user("user-a")), Caller::default()] {
        let tasks = Tasks::new(MemoryTaskStore::new()).limits(|limits| limits.max_bytes_per_principal = 5 * MIB);
        let server = builder(tasks, upload(&Log::default())).build().unwrap();
        let client = connect_as(&server, plain(MODERN).extension(FollowTasks), caller).await;
        let first = start(&client, "upload", data(MIB)).await;
        start(&client, "upload", data(MIB)).await;
        let error = client.start_task("upload", data(MIB)).await.unwrap_err();
        assert!(error.code() == Some(ErrorCode::BUSY) && error.to_string().contains("max_bytes_per_principal"));
        start(&client, "upload", data(1)).await;
        start(&sign_in(&server, MODERN, user("user-b")).await, "upload", data(MIB)).await;
        first.cancel().await.unwrap();
        start(&client, "upload", data(MIB)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_answer_counts_against_the_quota_and_can_be_given_again() {
    let ask = tool("ask", async |ctx| Ok(ctx.elicit::<Upload>("data", "Data?").await?.data.len().to_string()));
    let tasks = Tasks::new(MemoryTaskStore::new()).limits(|limits| limits.max_bytes_per_principal = 10_000);
    let client = sign_in(&builder(tasks, ask).build().unwrap(), MODERN, user("user-a")).await;
    for length in [5000, 1] {
        let task = start(&client, "ask", json!({})).await;
        reaches(&task, TaskStatus::InputRequired).await;
        let answer = |length| {
            let answers = json!({"data": {"action": "accept", "content": data(length)}});
            send(&client, "tasks/update", json!({"taskId": task.id(), "inputResponses": answers}))
        };
        let error = answer(9000).await.unwrap_err();
        assert!(error.code == ErrorCode::BUSY && error.message.contains("max_bytes_per_principal"), "{error}");
        answer(length).await.unwrap();
        assert_eq!(task.result().await.unwrap().text(), length.to_string());
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_gives_way_to_a_new_task_once_it_has_been_kept_for_a_minute() {
    const DAY: Duration = Duration::from_secs(24 * 60 * 60);
    for (age, gives_way) in [(Duration::ZERO, false), (61 * SECOND, true)] {
        let store = MemoryTaskStore::new();
        let until = (SystemTime::UNIX_EPOCH.elapsed().unwrap() + DAY - age).as_millis() as u64;
        let state = "x".repeat(64 * MIB);
        let result = Record { id: "old".into(), owner: None, epoch: 0, phase: Phase::Ended { until }, state };
        store.create(result, String::new(), Room::ANY).await.unwrap();
        let client = connect(&idle(&store, confirm()), MODERN).await;
        assert_eq!(client.start_task("confirm", ()).await.is_ok(), gives_way);
        assert_eq!(store.get("old").await.unwrap().is_none(), gives_way);
    }
}

#[tokio::test(start_paused = true)]
async fn the_tasks_of_a_new_tool_go_to_the_one_replica_that_has_it() {
    let store = MemoryTaskStore::new();
    let new = tool("new", async |_| Ok(()));
    let client = connect(&idle(&store, new.clone()), MODERN).await;
    let tasks = join_all((0..300).map(|_| start(&client, "new", json!({})))).await;
    let _old = [replica(&store, confirm()), replica(&Link::to(&store), confirm())];
    sleep(10 * SECOND).await;
    let began = Instant::now();
    let _new = replica(&store, new);
    for task in &tasks {
        reaches(task, TaskStatus::Completed).await;
    }
    assert!(began.elapsed() < 5 * SECOND, "a task waited for a lease to lapse");
}

#[tokio::test(start_paused = true)]
async fn a_task_waits_for_as_long_as_the_replica_that_has_its_tool_is_busy() {
    let store = MemoryTaskStore::new();
    let log = Log::default();
    let _old = replica(&store, confirm());
    let new = builder(Tasks::new(store).limits(|limits| limits.max_running = 1), upload(&log)).build().unwrap();
    let client = connect(&new, MODERN).await;
    let first = start(&client, "upload", data(1)).await;
    log.reaches(1).await;
    start(&client, "upload", data(2)).await;
    sleep(1000 * SECOND).await;
    first.cancel().await.unwrap();
    log.reaches(2).await;
    assert_eq!(log.lines(), ["1", "2"]);
}

#[tokio::test(start_paused = true)]
async fn a_replica_whose_clock_is_two_days_ahead_of_the_stores_neither_hides_nor_removes_a_result() {
    let link = Link::to(&MemoryTaskStore::new()).with_clock_behind_by(Duration::from_secs(2 * 24 * 60 * 60));
    let client = connect(&replica(&link, tool("quick", async |_| Ok("done"))), MODERN).await;
    sleep(SECOND).await;
    let task = start(&client, "quick", json!({})).await;
    sleep(120 * SECOND).await;
    assert_eq!(task.result().await.unwrap().text(), "done");
    let expiry = link.get(task.id()).await.unwrap().unwrap().phase.expiry().unwrap();
    assert!(expiry < SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64, "it went by its own clock");
}

#[tokio::test(start_paused = true)]
async fn a_stopping_worker_finishes_a_waiting_task_that_is_answered_and_starts_no_other() {
    let store = MemoryTaskStore::new();
    let working = replica(&store, confirm());
    let client = connect(&idle(&store, confirm()), MODERN).await;
    let waiting = start(&client, "confirm", json!({})).await;
    reaches(&waiting, TaskStatus::InputRequired).await;
    working.begin_shutdown();
    let queued = start(&client, "confirm", json!({})).await;
    sleep(5 * SECOND).await;
    waiting.update(yes_to("confirm")).await.unwrap();
    assert!(working.shutdown().await);
    assert_eq!(waiting.result().await.unwrap().text(), "true");
    assert_eq!(store.get(queued.id()).await.unwrap().map(|task| (task.phase, task.epoch)), Some((Phase::Queued, 0)));
}
