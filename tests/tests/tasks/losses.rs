//! Redis loses data. That is noticed, and nothing runs twice.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use mcp::prelude::*;
use mcp::server::{NoArguments, Server, ServerTool};
use mcp::tasks::store::{Admission, Condition, Demand, Grant, Phase, Record, RedisTaskStore, Room, TaskStore};
use mcp::tasks::{Started, TaskHandle, TaskTool};
use mcp::transport::in_memory;
use mcp_tests::redis::{RedisSentinel, RedisServer};
use mcp_tests::{HttpProgram, PATIENCE};
use tokio::time::{sleep, timeout};

use crate::redis::{patient, store};

/// The user that the manual recommends, who cannot read `INFO`.
const ACL_USER: &[&str] = &["--user", "mcp", "on", ">secret", "~mcp:*", "+@all", "-@dangerous"];

fn queued(id: &str) -> Record {
    Record { id: id.into(), owner: None, epoch: 0, phase: Phase::Queued, state: String::new() }
}

async fn until<T>(mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let polls = async {
        loop {
            match check().await {
                Some(value) => return value,
                None => sleep(Duration::from_millis(50)).await,
            }
        }
    };
    timeout(PATIENCE, polls).await.expect("it never happened")
}

/// Waits out any outage, and the pause that follows it.
pub(crate) async fn next_grant(store: &RedisTaskStore) -> Grant {
    until(async || store.claim_within(Demand::any(1, Duration::MAX)).await.ok()?.pop()).await
}

/// A client of a new replica whose tool `pay` counts its runs.
async fn replica(url: &str, workers: usize, payments: &Arc<AtomicUsize>) -> Client {
    let payments = payments.clone();
    let pay = ServerTool::new("pay", move |_: NoArguments, _| {
        payments.fetch_add(1, SeqCst);
        async { Ok("paid") }
    });
    let tasks = Tasks::redis(Redis::open(&patient(url)).unwrap()).limits(|limits| {
        limits.max_running = workers;
        limits.poll_interval = Duration::from_millis(50);
    });
    let server = Server::builder("test", "1.0.0").extension(tasks).add(pay.task(true)).build().unwrap();
    let (near, far) = in_memory();
    tokio::spawn(async move { server.serve(far).await });
    Client::builder("test", "1.0.0").extension(FollowTasks).connect(near).await.unwrap()
}

async fn start(client: &Client, tool: &str, arguments: serde_json::Value) -> TaskHandle {
    let Started::Task(task) = client.start_task(tool, arguments).await.unwrap() else { panic!("it is no task") };
    task
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn after_a_restart_from_an_older_snapshot_nothing_that_ended_runs() {
    let mut redis = RedisServer::with(ACL_USER);
    let url = format!("redis://mcp:secret@{}", redis.address);
    let payments = Arc::default();
    let client = replica(&url, 0, &payments).await;
    let mut tasks = Vec::new();
    for _ in 0..20 {
        tasks.push(start(&client, "pay", json!({})).await);
    }
    redis.query::<()>(&["SAVE"]);
    tasks[0].cancel().await.unwrap();
    let _working = replica(&url, 256, &payments).await;
    for task in &tasks[1..] {
        assert_eq!(task.result().await.unwrap().text(), "paid");
    }

    redis.restart();
    for task in &tasks {
        let error = until(async || task.get().await.ok()?.error).await;
        assert!(error.message.contains("has lost data"), "{error}");
    }
    assert_eq!(payments.load(SeqCst), 19);
    assert_eq!(client.call("pay", ()).await.unwrap().text(), "paid");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn after_a_failover_a_replica_that_saw_nothing_waits_for_the_one_that_did() {
    let mut group = RedisSentinel::start();
    let witness = store(&group.url());
    witness.create(queued("lost"), String::new(), Room::ANY).await.unwrap();
    until(async || (group.replica.query::<u32>(&["EXISTS", "mcp:test:{tasks}:task:lost"]) == 1).then_some(())).await;
    group.primary.query::<()>(&["ACL", "SETUSER", "default", "-psync", "-sync"]);
    group.primary.query::<()>(&["CLIENT", "KILL", "TYPE", "replica"]);
    assert_eq!(next_grant(&witness).await.condition, Condition::Sound);
    // With an append-only file, only a witness can show the loss.
    group.replica.query::<()>(&["CONFIG", "SET", "appendonly", "yes"]);
    group.primary.kill();

    let newcomer = store(&group.url());
    until(async || newcomer.create(queued("new"), String::new(), Room::ANY).await.ok()).await;
    until(async || witness.get("lost").await.ok()).await;
    for (id, condition) in [("lost", Condition::Damaged), ("new", Condition::Sound)] {
        let grant = next_grant(&newcomer).await;
        assert_eq!((&*grant.claim.record.id, grant.condition), (id, condition));
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_snapshot_is_trusted_only_if_a_replica_that_knew_the_old_process_agrees_with_it() {
    let case = async |has_witness: bool, condition| {
        let mut redis = RedisServer::start();
        let before = store(&redis.url());
        before.create(queued("a"), String::new(), Room::ANY).await.unwrap();
        redis.query::<()>(&["SAVE"]);
        redis.restart();
        let after = if has_witness { before } else { store(&redis.url()) };
        assert_eq!(next_grant(&after).await.condition, condition);
    };
    tokio::join!(case(true, Condition::Sound), case(false, Condition::Damaged));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_task_whose_steps_were_evicted_is_damaged() {
    let redis = RedisServer::start();
    let store = store(&redis.url());
    store.create(queued("a"), String::new(), Room::ANY).await.unwrap();
    let claim = next_grant(&store).await.claim;
    for step in 0..600 {
        assert!(store.add_step(claim.lease(), step.to_string(), "1".into()).await.unwrap());
    }
    assert_eq!(store.steps("a").await.unwrap().len(), 600);
    redis.query::<()>(&["DEL", "mcp:test:{tasks}:steps:a"]);
    assert!(store.add_step(claim.lease(), "last".into(), "1".into()).await.unwrap());
    assert!(store.steps("a").await.unwrap_err().to_string().contains("noeviction"));
    assert!(store.replace(Record { phase: Phase::Queued, ..claim.record }).await.unwrap());
    assert_eq!(next_grant(&store).await.condition, Condition::Damaged);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn an_evicted_key_neither_strands_a_task_nor_locks_out_its_owner() {
    let redis = RedisServer::start();
    let store = store(&redis.url());
    let room = Room { per_owner: 1, ..Room::ANY };
    let create = |id| store.create(Record { owner: Some("u".into()), ..queued(id) }, String::new(), room);
    create("evicted").await.unwrap();
    redis.query::<()>(&["DEL", "mcp:test:{tasks}:task:evicted"]);
    assert_eq!(create("a").await.unwrap(), Admission::OwnerIsFull);
    assert_eq!(create("a").await.unwrap(), Admission::Added);
    for key in ["lane:small:", "lanes"] {
        redis.query::<()>(&["DEL", &format!("mcp:test:{{tasks}}:{key}")]);
        store.get("a").await.unwrap();
    }
    assert_eq!(next_grant(&store).await.claim.record.id, "a");
    redis.query::<()>(&["DEL", "mcp:test:{tasks}:running"]);
    store.get("a").await.unwrap();
    assert_eq!(store.claim(9, Duration::ZERO).await.unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_running_task_that_is_evicted_or_flushed_is_reported() {
    let redis = RedisServer::start();
    let server = HttpProgram::start(env!("CARGO_BIN_EXE_cluster-server"), &["--redis", &patient(&redis.url())]);
    let client = Client::builder("test", "1.0.0").extension(FollowTasks).connect(server.url()).await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let job = |steps: u32| json!({"log": folder.path().join("log"), "steps": steps, "ms": 20});
    let reports = async |text| until(async || server.program.output().contains(text).then_some(())).await;

    let evicted = start(&client, "job", job(u32::MAX)).await;
    until(async || evicted.get().await.unwrap().status_message).await;
    redis.query::<()>(&["DEL", &format!("mcp:cluster-server:{{tasks}}:task:{}", evicted.id())]);
    reports("tasks have vanished from Redis").await;

    start(&client, "job", job(u32::MAX)).await;
    assert!(!server.program.output().contains("Redis has lost tasks"));
    redis.query::<()>(&["FLUSHALL"]);
    reports("Redis has lost tasks").await;
    assert_eq!(client.call("job", job(1)).await.unwrap().text(), "done");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_replica_whose_clock_is_ahead_removes_nothing_early() {
    const DAY: u64 = 24 * 60 * 60 * 1000;
    let redis = RedisServer::start();
    let store = store(&redis.url());
    let now = store.now().await.unwrap();
    let result = Record { phase: Phase::Ended { until: now + DAY }, ..queued("a") };
    store.create(result, String::new(), Room::ANY).await.unwrap();
    assert_eq!(store.remove_expired(now + 2 * DAY, 9).await.unwrap(), 0);
}
