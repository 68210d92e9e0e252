//! Limits, crashes, fencing, cancellation, shutdown and retention.

use std::time::Duration;

use futures_util::future::join_all;
use mcp_core::jsonrpc::ErrorCode;
use mcp_core::server::{Context, InProcess, NoArguments, Outcome, ServerTool};
use mcp_tasks::store::{MemoryTaskStore, TaskStore};
use mcp_tasks::{TaskClient, TaskHandle, TaskStatus, TaskTool, Tasks};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::*;

/// `wait` logs that it started, and how it ended.
fn wait(log: &Log, duration: Duration) -> ServerTool {
    let log = log.clone();
    tool("wait", move |ctx| {
        let log = log.clone();
        log.push("started");
        ctx.defer(async move |outcome: Outcome| {
            log.push(format!("{outcome:?}"));
            Ok(())
        });
        async move {
            sleep(duration).await;
            Ok(())
        }
    })
}

/// Starts a task on a replica that can be cut off.
async fn start_on_link(store: &MemoryTaskStore, tool: ServerTool, steps: u32) -> (Link, TaskHandle) {
    let (link, name) = (Link::to(store), tool.primitive().name().to_owned());
    let task = start(&connect(&replica(&link, tool), MODERN).await, &name, json!({"steps": steps})).await;
    (link, task)
}

async fn on_new_replica(store: &MemoryTaskStore, tool: ServerTool, task: &TaskHandle) -> TaskHandle {
    connect(&replica(store, tool), MODERN).await.task(task.id())
}

#[tokio::test(start_paused = true)]
async fn workers_and_the_queue_are_bounded() {
    let log = Log::default();
    let tasks = Tasks::new(MemoryTaskStore::new()).limits(|limits| (limits.max_running, limits.max_queued) = (2, 3));
    let client = connect(&builder(tasks, wait(&log, 100 * SECOND)).build().unwrap(), MODERN).await;
    let mut started = Vec::new();
    for _ in 0..5 {
        started.push(start(&client, "wait", json!({})).await);
        sleep(SECOND).await;
    }
    assert_eq!(log.lines().len(), 2);
    let refusal = send(&client, "tools/call", json!({"name": "wait"})).await.unwrap_err();
    assert!(refusal.code == ErrorCode::BUSY && refusal.message.contains("max_queued"), "{refusal}");
    assert!(join_all(started.iter().map(TaskHandle::result)).await.iter().all(Result::is_ok));
    assert_eq!(log.lines().len(), 10, "a task that outlasts its first lease still runs once");
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_a_resumable_task_goes_on_from_its_last_step_and_the_stale_worker_does_not() {
    let (store, first, second) = (MemoryTaskStore::new(), Log::default(), Log::default());
    let (link, task) = start_on_link(&store, job(&first).resumable(true), 9).await;
    first.reaches(2).await;
    link.cut(true);
    let task = on_new_replica(&store, job(&second).resumable(true), &task).await;
    second.reaches(3).await;
    link.cut(false);
    assert_eq!(task.result().await.unwrap().text(), "done");
    assert_eq!(first.lines(), ["0", "1", "2"], "step 2 ran, but could not be recorded");
    assert_eq!(second.lines(), ["2", "3", "4", "5", "6", "7", "8"]);
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_any_other_task_fails_and_says_why() {
    let (store, log) = (MemoryTaskStore::new(), Log::default());
    let (link, task) = start_on_link(&store, wait(&log, 35 * SECOND), 0).await;
    log.reaches(1).await;
    link.cut(true);
    let task = on_new_replica(&store, wait(&log, SECOND), &task).await;
    let failed = reaches(&task, TaskStatus::Failed).await;
    assert!(failed.status_message.as_ref().unwrap().contains("`wait` is not resumable"), "{failed:?}");
    sleep(60 * SECOND).await;
    assert_eq!(log.lines(), ["started"], "a handler without a lease stands still");
    link.cut(false);
    log.reaches(2).await;
    assert_eq!((log.lines().pop().unwrap().as_str(), task.get().await.unwrap()), ("Cancelled", failed));
}

#[tokio::test(start_paused = true)]
async fn a_task_that_kills_every_worker_fails_at_the_attempt_limit() {
    let (store, log) = (MemoryTaskStore::new(), Log::default());
    let mut clients = Vec::new();
    for _ in 0..4 {
        let (link, log) = (Link::to(&store), log.clone());
        let tasks = Tasks::new(link.clone()).limits(|limits| limits.max_attempts = 3);
        let poison = tool("poison", move |_| {
            log.push("ran");
            link.cut(true);
            std::future::pending::<Result<(), _>>()
        });
        clients.push(connect(&builder(tasks, poison.resumable(true)).build().unwrap(), MODERN).await);
    }
    let idle = Tasks::new(store.clone()).limits(|limits| limits.max_running = 0);
    let client = connect(&builder(idle, tool("poison", async |_| Ok(()))).build().unwrap(), MODERN).await;
    let error = client.call("poison", ()).await.unwrap_err();
    assert!(error.to_string().contains("3 times in a row"), "{error}");
    assert_eq!(log.lines().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_takes_a_step_in_each_run_outlives_the_attempt_limit() {
    let (store, log) = (MemoryTaskStore::new(), Log::default());
    let servers = [(); 5].map(|()| {
        let (link, log) = (Link::to(&store), log.clone());
        let tasks = Tasks::new(link.clone()).limits(|limits| limits.max_attempts = 1);
        let limp = tool("limp", move |ctx| {
            let (link, log) = (link.clone(), log.clone());
            async move {
                for step in 0..3 {
                    let before = log.lines().len();
                    let work = async {
                        log.push(step);
                        Ok(())
                    };
                    ctx.step(&step.to_string(), work).await?;
                    link.cut(log.lines().len() > before);
                    sleep(60 * SECOND * u32::from(log.lines().len() > before)).await;
                }
                Ok("done")
            }
        });
        builder(tasks, limp.resumable(true)).build().unwrap()
    });
    let idle = Tasks::new(store.clone()).limits(|limits| limits.max_running = 0);
    let client = connect(&builder(idle, tool("limp", async |_| Ok(()))).build().unwrap(), MODERN).await;
    assert_eq!(client.call("limp", ()).await.unwrap().text(), "done");
    assert_eq!(log.lines(), ["0", "1", "2"]);
    drop(servers);
}

#[tokio::test(start_paused = true)]
async fn a_step_costs_the_same_however_many_came_before() {
    let written = async |steps: u32| {
        let (link, task) = start_on_link(&MemoryTaskStore::new(), job(&Log::default()), steps).await;
        task.result().await.unwrap();
        link.written.load(std::sync::atomic::Ordering::SeqCst)
    };
    let (few, many) = (written(20).await, written(200).await);
    assert!(many < 11 * few, "20 steps wrote {few} bytes, and 200 wrote {many}");
}

#[tokio::test(start_paused = true)]
async fn a_task_whose_tool_no_replica_has_fails_in_the_end() {
    let store = MemoryTaskStore::new();
    let idle = Tasks::new(store.clone()).limits(|limits| limits.max_running = 0);
    let task = start(&connect(&builder(idle, confirm()).build().unwrap(), MODERN).await, "confirm", json!({})).await;
    let _without_tool = replica(&store, job(&Log::default()));
    sleep(100 * SECOND).await;
    assert_eq!(task.get().await.unwrap().status, TaskStatus::Working);
    assert!(task.result().await.unwrap_err().to_string().contains("no longer has the tool `confirm`"));
}

#[tokio::test(start_paused = true)]
async fn a_failing_store_gives_an_error_and_no_handle_and_loses_no_work() {
    let (store, log) = (MemoryTaskStore::new(), Log::default());
    let link = Link::to(&store);
    let server = replica(&link, [job(&log), tool("plain", async |_| Ok("fine")).task(false)]);
    let client = connect(&server, MODERN).await;
    let follower = tokio::spawn(client.call("job", json!({"steps": 4})));
    log.reaches(1).await;
    link.cut(true);
    for revision in [MODERN, LEGACY] {
        let error = connect(&server, revision).await.start_task("job", json!({"steps": 1})).await.unwrap_err();
        assert_eq!(error.code(), Some(ErrorCode::INTERNAL_ERROR));
        assert!(error.to_string().contains("store is unavailable") && !error.to_string().contains("db.internal"));
    }
    assert_eq!(client.call("plain", ()).await.unwrap().text(), "fine");
    sleep(40 * SECOND).await;
    link.cut(false);
    assert_eq!(follower.await.unwrap().unwrap().text(), "done");
    assert_eq!(log.lines(), ["0", "1", "2", "3"]);
}

#[tokio::test(start_paused = true)]
async fn a_result_waits_out_an_outage_of_any_length() {
    let (store, log) = (MemoryTaskStore::new(), Log::default());
    let (link, task) = start_on_link(&store, wait(&log, 5 * SECOND), 0).await;
    log.reaches(1).await;
    link.cut(true);
    sleep(900 * SECOND).await;
    assert_eq!(log.lines(), ["started", "Success"]);
    link.cut(false);
    reaches(&task, TaskStatus::Completed).await;
}

#[tokio::test(start_paused = true)]
async fn after_a_long_outage_replicas_do_not_take_each_others_tasks() {
    let (store, log) = (MemoryTaskStore::new(), Log::default());
    let (working, task) = start_on_link(&store, wait(&log, 150 * SECOND), 0).await;
    log.reaches(1).await;
    let other = Link::to(&store);
    let _other = replica(&other, wait(&log, SECOND));
    for (link, cut, seconds) in [(&working, true, 0), (&other, true, 100), (&other, false, 5), (&working, false, 0)] {
        link.cut(cut);
        sleep(seconds * SECOND).await;
    }
    reaches(&task, TaskStatus::Completed).await;
    assert_eq!(log.lines(), ["started", "Success"]);
}

#[tokio::test(start_paused = true)]
async fn cancellation_reaches_the_worker_on_another_replica() {
    for (shares_backplane, within) in [(true, SECOND / 10), (false, 2 * SECOND)] {
        let (store, log, backplane) = (MemoryTaskStore::new(), Log::default(), InProcess::default());
        let tool = wait(&log, 100 * SECOND);
        let working = builder(Tasks::new(store.clone()), tool.clone()).backplane(backplane.clone()).build().unwrap();
        let task = start(&connect(&working, MODERN).await, "wait", json!({})).await;
        log.reaches(1).await;
        let other =
            builder(Tasks::new(store), tool).backplane(if shares_backplane { backplane } else { InProcess::default() });
        let (client, sent) = (connect(&other.build().unwrap(), MODERN).await, Instant::now());
        client.task(task.id()).cancel().await.unwrap();
        log.reaches(2).await;
        assert_eq!(log.lines(), ["started", "Cancelled"]);
        assert!(sent.elapsed() < within);
        assert_eq!(task.get().await.unwrap().status, TaskStatus::Cancelled);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_race_between_cancelling_and_finishing_has_one_winner() {
    let client = connect(
        &server(tool("quick", async |_| {
            tokio::task::yield_now().await;
            Ok(())
        })),
        LEGACY,
    )
    .await;
    let race = async |_| {
        let task = start(&client, "quick", json!({})).await;
        let cancels = join_all([(); 2].map(|()| send(&client, "tasks/cancel", naming(&task)))).await;
        (task, cancels.iter().filter(|outcome| outcome.is_ok()).count())
    };
    for (task, accepted) in join_all((0..200).map(race)).await {
        let expected = [TaskStatus::Completed, TaskStatus::Cancelled][accepted];
        assert_eq!(task.get().await.unwrap().status, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn shutdown_hands_resumable_work_over_between_steps() {
    let (store, log) = (MemoryTaskStore::new(), Log::default());
    let first = replica(&store, job(&log).resumable(true));
    let task = start(&connect(&first, MODERN).await, "job", json!({"steps": 6})).await;
    log.reaches(2).await;
    let began = Instant::now();
    assert!(first.shutdown().await);
    assert_eq!(log.lines(), ["0", "1", "2"], "the step under way is finished, and no other begun");
    let task = on_new_replica(&store, job(&log).resumable(true), &task).await;
    assert_eq!(task.result().await.unwrap().text(), "done");
    assert_eq!(log.lines(), ["0", "1", "2", "3", "4", "5"]);
    assert!(began.elapsed() < 10 * SECOND, "it waited for the lease to lapse");
}

#[tokio::test(start_paused = true)]
async fn shutdown_waits_for_every_step_that_is_under_way() {
    let (store, log) = (MemoryTaskStore::new(), Log::default());
    let begun = log.clone();
    let lanes = tool("lanes", move |ctx| {
        let begun = begun.clone();
        async move {
            let step = async |key: &str, seconds: u32| {
                let work = async {
                    begun.push(key);
                    sleep(seconds * SECOND).await;
                    Ok(())
                };
                ctx.step(key, work).await
            };
            let quick = async { step("a1", 1).await.and(step("a2", 1).await) };
            tokio::try_join!(quick, step("b", 3)).map(|_| "done")
        }
    });
    let lanes = lanes.resumable(true);
    let first = replica(&store, lanes.clone());
    let task = start(&connect(&first, MODERN).await, "lanes", json!({})).await;
    log.reaches(2).await;
    assert!(first.shutdown().await);
    assert_eq!(log.lines().len(), 2, "a step began during shutdown");
    assert_eq!(on_new_replica(&store, lanes, &task).await.result().await.unwrap().text(), "done");
    assert_eq!(log.lines()[2..], ["a2"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_blocking_handler_whose_lease_has_lapsed_begins_no_step() {
    let (store, log) = (MemoryTaskStore::new(), Log::default());
    let (link, seen) = (Link::to(&store), log.clone());
    let cut = link.clone();
    let stale = ServerTool::blocking("pay", move |_: NoArguments, ctx: Context| {
        cut.cut(true);
        seen.push("cut off");
        ctx.block_on(seen.reaches(2));
        let pay = ctx.step("pay", async {
            seen.push("paid twice");
            Ok(())
        });
        // The step is waiting before the test hears of it.
        let (paid, ()) = ctx.block_on(async { tokio::join!(biased; pay, async { seen.push("awake") }) });
        // A cause that is logged would read "Internal error".
        seen.push(paid.map_or_else(|error| error.into_rpc_error().message, |()| "went on".into()));
        Ok(())
    });
    let on = |tasks: Tasks, tool: ServerTool| {
        builder(tasks.limits(|limits| limits.lease = 2 * SECOND), tool.resumable(true)).build().unwrap()
    };
    let idle = Tasks::new(store.clone()).limits(|limits| limits.max_running = 0);
    let task = start(&connect(&on(idle, stale.clone()), MODERN).await, "pay", json!({})).await;
    let _first = on(Tasks::new(link.clone()), stale);
    log.reaches(1).await;
    let _successor = on(Tasks::new(store), tool("pay", async |ctx| ctx.step("pay", async { Ok(()) }).await));
    reaches(&task, TaskStatus::Completed).await;
    log.push("paid");
    log.reaches(3).await;
    link.cut(false);
    log.reaches(4).await;
    assert_eq!(log.lines(), ["cut off", "paid", "awake", "The task is no longer run here"]);
}

#[tokio::test(start_paused = true)]
async fn shutdown_lets_other_work_finish_for_as_long_as_it_can() {
    let cases = [(20, false, TaskStatus::Completed), (60, false, TaskStatus::Failed), (20, true, TaskStatus::Working)];
    for (seconds, resumable, status) in cases {
        let (store, log) = (MemoryTaskStore::new(), Log::default());
        let tool = wait(&log, seconds * SECOND).resumable(resumable);
        let first = replica(&store, tool.clone());
        let task = start(&connect(&first, MODERN).await, "wait", json!({})).await;
        log.reaches(1).await;
        assert!(first.shutdown().await);
        assert_eq!(log.lines().len(), 2, "clean-up ran before shutdown ended");
        let after = on_new_replica(&store, tool, &task).await.get().await.unwrap();
        assert_eq!(after.status, status);
        assert_eq!(after.error.is_some_and(|error| error.message.contains("shut down")), status == TaskStatus::Failed);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_blocking_handler_stops_at_its_next_step_when_it_is_handed_over() {
    let (store, log) = (MemoryTaskStore::new(), Log::default());
    let steps = log.clone();
    let count = ServerTool::blocking("count", move |_: NoArguments, ctx: Context| {
        for step in 0..4 {
            ctx.block_on(ctx.step(&step.to_string(), async {
                steps.push(step);
                if step == 1 {
                    ctx.server().stopping().await;
                }
                Ok(())
            }))?;
        }
        Ok("done")
    });
    let count = count.resumable(true);
    let patient = Tasks::new(store.clone()).limits(|limits| limits.handover = 200 * SECOND);
    let first = builder(patient, count.clone()).limits(|limits| limits.shutdown_drain = 200 * SECOND).build().unwrap();
    let task = start(&connect(&first, MODERN).await, "count", json!({})).await;
    log.reaches(2).await;
    assert!(first.shutdown().await);
    assert_eq!(log.lines(), ["0", "1"]);
    assert_eq!(on_new_replica(&store, count, &task).await.result().await.unwrap().text(), "done");
    assert_eq!(log.lines(), ["0", "1", "2", "3"]);
}

#[tokio::test]
async fn a_task_expires_only_once_it_rests() {
    let (store, log) = (MemoryTaskStore::new(), Log::default());
    let tasks = Tasks::new(store.clone()).limits(|limits| limits.retention = SECOND / 20);
    let client =
        connect(&builder(tasks, [wait(&log, 999 * SECOND), job(&log), confirm()]).build().unwrap(), MODERN).await;
    let running = start(&client, "wait", json!({})).await;
    for task in [start(&client, "job", json!({"steps": 0})).await, start(&client, "confirm", json!({})).await] {
        let error = eventually(async || task.get().await.err()).await;
        assert!(error.to_string().contains("expired"), "{error}");
        eventually(async || store.get(task.id()).await.unwrap().is_none().then_some(())).await;
    }
    assert_eq!(running.get().await.unwrap().ttl_ms, None);
}

#[tokio::test(start_paused = true)]
async fn an_idle_worker_ends_with_its_server() {
    let store = std::sync::Arc::new(MemoryTaskStore::new());
    let server = replica(&store, confirm());
    sleep(3 * SECOND).await;
    drop(server);
    eventually(async || (std::sync::Arc::strong_count(&store) == 1).then_some(())).await;
}
