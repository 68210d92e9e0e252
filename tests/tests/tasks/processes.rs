//! `cluster-server`'s `job` on several processes, which are killed, paused and stopped.
//!
//! On a busy machine a short lease can lapse though its worker lives. So repeats are bounded by the takeovers that
//! the servers log, and not by the number of kills.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use mcp::prelude::*;
use mcp::tasks::store::{Phase, RedisTaskStore, SqliteTaskStore, TaskStore};
use mcp::tasks::{Started, Task, TaskStatus};
use mcp_tests::redis::RedisServer;
use mcp_tests::{HttpProgram, PATIENCE, Program};
use rustix::process::{Pid, Signal, WaitOptions, waitpid};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

const SERVER: &str = env!("CARGO_BIN_EXE_cluster-server");

macro_rules! on_both_stores {
    ($($test:ident),*) => {
        mod sqlite {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
            async fn $test() {
                super::$test(super::Deployment::sqlite()).await;
            }
        )*}

        mod redis {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
            #[ignore = "needs Redis"]
            async fn $test() {
                super::$test(super::Deployment::redis(&[])).await;
            }
        )*}
    };
}

on_both_stores!(
    a_listener_on_another_process_hears_progress_and_the_result,
    one_call_outlives_repeated_kills,
    a_thousand_tasks_outlive_twenty_kills,
    a_paused_worker_is_fenced,
    a_stopped_server_hands_over_with_no_step_repeated
);

async fn a_listener_on_another_process_hears_progress_and_the_result(mut deployment: Deployment) {
    deployment.lease = Duration::from_secs(3600);
    let working = deployment.replica().await;
    let job = deployment.start(&working.client, u32::MAX, 50).await;
    eventually(async || !lines(&job.log).is_empty()).await;
    let listening = deployment.replica().await;
    let short = deployment.start(&working.client, 2, 100).await;
    let mut filter = SubscriptionFilter::default();
    filter.extra.insert("taskIds".into(), json!([job.id, short.id]));
    let mut changes = listening.client.listen(filter).await.unwrap();

    let (mut messages, mut ended) = (BTreeSet::new(), HashMap::new());
    while ended.len() < 2 {
        let change = timeout(PATIENCE, changes.next()).await.unwrap().unwrap().unwrap();
        let Change::Other(note) = change else { continue };
        assert_eq!(note.method(), "notifications/tasks");
        let task: Task = note.params.parse().unwrap();
        if task.status.is_final() {
            ended.insert(task.task_id.clone(), task);
        } else if task.task_id == job.id && messages.insert(task.status_message) && messages.len() == 3 {
            working.client.task(&job.id).cancel().await.unwrap();
        }
    }
    assert_eq!(ended[&job.id].status, TaskStatus::Cancelled);
    assert_eq!(text_of(&ended[&short.id]), "done");
}

async fn one_call_outlives_repeated_kills(deployment: Deployment) {
    let mut replica = deployment.replica().await;
    let log = deployment.new_log();
    let call = tokio::spawn(replica.client.call("job", json!({"log": log, "steps": 12, "ms": 100})));
    for _ in 0..4 {
        let before = lines(&log).len();
        eventually(async || lines(&log).len() >= before + 2 || call.is_finished()).await;
        deployment.crash(&mut replica);
    }
    assert_eq!(timeout(PATIENCE, call).await.unwrap().unwrap().unwrap().text(), "done");
    // A lone worker runs the steps in turn, so only the one that a kill cut off can come again.
    assert!(lines(&log).is_sorted(), "{:?}", lines(&log));
    assert!(repeats_in(&log, 12) <= replica.takeovers(), "{:?}", lines(&log));
}

async fn a_thousand_tasks_outlive_twenty_kills(mut deployment: Deployment) {
    const STEPS: u32 = 2;
    deployment.lease = Duration::from_secs(3);
    // Every kill may hit the same task before it has recorded a step.
    deployment.max_attempts = 1000;
    let mut replicas = [deployment.replica().await, deployment.replica().await, deployment.replica().await];
    let clients = replicas.each_ref().map(|replica| replica.client.clone());
    let (mut jobs, mut sightings, mut endings) = (Vec::<Job>::new(), Vec::new(), HashMap::new());
    let takeovers = |replicas: &[Replica]| replicas.iter().map(Replica::takeovers).sum::<usize>();
    let (mut round, began) = (0, Instant::now());
    // A kill may hit a replica that runs nothing.
    while round < 20 || takeovers(&replicas) < 20 {
        assert!(round < 20 || began.elapsed() < 2 * PATIENCE, "the kills hit too few running tasks");
        let starts = join_all((0..50).map(|n| deployment.start(&clients[n % 3], STEPS, 100)));
        let kill = async {
            sleep(Duration::from_millis(round as u64 * 37 % 200)).await;
            tokio::task::block_in_place(|| deployment.crash(&mut replicas[round % 3]));
        };
        jobs.extend(tokio::join!(starts, kill).0);
        let open: Vec<_> = jobs.iter().filter(|job| !endings.contains_key(&job.id)).collect();
        for sighting in join_all(open.into_iter().map(|job| deployment.sight(job))).await {
            endings.extend(sighting.ending.clone().map(|ending| (sighting.job.id.clone(), ending)));
            sightings.push(sighting);
        }
        round += 1;
    }

    let check = async |(n, job): (usize, &Job)| {
        eventually(async || deployment.sight(job).await.ending.is_some()).await;
        assert_eq!(clients[n % 3].task(&job.id).result().await.unwrap().text(), "done");
        let ending = deployment.sight(job).await.ending.unwrap();
        assert!(endings.get(&job.id).is_none_or(|first| *first == ending), "a task ended twice");
        repeats_in(&job.log, STEPS)
    };
    let checked: Vec<_> = stream::iter(jobs.iter().enumerate()).map(check).buffer_unordered(16).collect().await;
    sightings.iter().for_each(Sighting::check_no_recorded_step_ran_again);
    let (repeats, resumed) = (checked.iter().sum::<usize>(), takeovers(&replicas));
    println!("{resumed} tasks were taken over, and {repeats} unrecorded steps ran again");
    assert!(repeats <= resumed);
}

async fn a_paused_worker_is_fenced(deployment: Deployment) {
    let mut paused = deployment.replica().await;
    let job = deployment.start(&paused.client, 8, 400).await;
    eventually(async || !deployment.sight(&job).await.recorded.is_empty()).await;
    // A process that is stopped inside a SQLite transaction stops all others too, so that moment is avoided.
    loop {
        paused.pause();
        if timeout(Duration::from_secs(2), deployment.store.remove_expired(0, 1)).await.is_ok() {
            break;
        }
        paused.server.program.signal(Signal::CONT);
        sleep(Duration::from_millis(50)).await;
    }
    let before = deployment.sight(&job).await;
    let successor = deployment.replica().await;
    eventually(async || deployment.sight(&job).await.recorded.len() >= (before.recorded.len() + 2).min(8)).await;
    let mut at_waking = deployment.sight(&job).await;
    paused.server.program.signal(Signal::CONT);

    for replica in [&paused, &successor] {
        assert_eq!(replica.client.task(&job.id).result().await.unwrap().text(), "done");
    }
    before.check_no_recorded_step_ran_again();
    // The line of the step that was under way may have been on its way to the file, and then lands at the waking.
    at_waking.recorded.remove(&(before.recorded.len() as u32));
    at_waking.check_no_recorded_step_ran_again();
    assert!(repeats_in(&job.log, 8) <= paused.takeovers() + successor.takeovers(), "{:?}", lines(&job.log));
}

async fn a_stopped_server_hands_over_with_no_step_repeated(mut deployment: Deployment) {
    deployment.lease = Duration::from_secs(3600);
    let mut first = deployment.replica().await;
    let job = deployment.start(&first.client, 10, 200).await;
    eventually(async || !lines(&job.log).is_empty()).await;
    first.server.program.signal(Signal::TERM);
    assert!(first.server.program.wait().success());
    let task = deployment.replica().await;
    assert_eq!(timeout(PATIENCE, task.client.task(&job.id).result()).await.unwrap().unwrap().text(), "done");
    assert_eq!(repeats_in(&job.log, 10), 0);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn tasks_outlive_a_crash_of_redis_and_none_is_acknowledged_meanwhile() {
    let mut deployment = Deployment::redis(&["--appendonly", "yes", "--appendfsync", "always"]);
    // No lease lapses, so nothing may repeat.
    deployment.lease = Duration::from_secs(3600);
    let replica = deployment.replica().await;
    let job = deployment.start(&replica.client, 6, 100).await;
    eventually(async || !lines(&job.log).is_empty()).await;
    deployment.redis.as_mut().unwrap().kill();
    let refused = replica.client.start_task("job", json!({"log": deployment.new_log(), "steps": 1, "ms": 0})).await;
    assert!(refused.unwrap_err().to_string().contains("task store is unavailable"));
    deployment.redis.as_mut().unwrap().restart();
    let task = replica.client.task(&job.id);
    assert_eq!(timeout(PATIENCE, task.result()).await.unwrap().unwrap().text(), "done");
    assert_eq!(repeats_in(&job.log, 6), 0);
}

/// A store, and what it takes to start replicas on it.
struct Deployment {
    flags: [String; 2],
    lease: Duration,
    max_attempts: u32,
    store: Box<dyn TaskStore>,
    redis: Option<RedisServer>,
    folder: TempDir,
    logs: AtomicUsize,
}

struct Replica {
    server: HttpProgram,
    client: Client,
    /// Those of the processes that it had before.
    earlier_takeovers: usize,
}

#[derive(Clone)]
struct Job {
    id: String,
    log: PathBuf,
}

/// What the store held about a job at one moment, and how long its log was just after.
struct Sighting {
    job: Job,
    recorded: BTreeSet<u32>,
    logged: usize,
    /// The epoch and the state, once it has ended.
    ending: Option<(u64, String)>,
}

impl Deployment {
    fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("tasks.db").display().to_string();
        Self::new(Box::new(SqliteTaskStore::open(&path).unwrap()), ["--sqlite".into(), path], None, folder)
    }

    fn redis(flags: &[&str]) -> Self {
        let redis = RedisServer::with(flags);
        let store = RedisTaskStore::new(Redis::open(&crate::redis::patient(&redis.url())).unwrap(), "cluster-server");
        Self::new(Box::new(store), ["--redis".into(), redis.url()], Some(redis), tempfile::tempdir().unwrap())
    }

    fn new(store: Box<dyn TaskStore>, flags: [String; 2], redis: Option<RedisServer>, folder: TempDir) -> Self {
        Self { flags, lease: Duration::from_secs(1), max_attempts: 10, store, redis, folder, logs: AtomicUsize::new(0) }
    }

    fn run_at(&self, address: std::net::SocketAddr) -> Program {
        let (mut command, lease) = (Command::new(SERVER), self.lease.as_millis().to_string());
        command.args(["--http", &address.to_string(), "--lease-ms", &lease]).args(&self.flags);
        command.envs([
            ("MCP_TASKS_MAX_ATTEMPTS", &*self.max_attempts.to_string()),
            ("MCP_TASKS_HANDOVER", "100s"),
            ("MCP_LIMITS_SHUTDOWN_DRAIN", "100s"),
        ]);
        Program::listening(&mut command, address)
    }

    async fn replica(&self) -> Replica {
        let address = mcp_tests::free_address();
        let server = HttpProgram { program: self.run_at(address), address };
        let client = Client::builder("test", "1.0.0").revision(mcp::Revision::LATEST).extension(FollowTasks);
        Replica { client: client.connect(server.url()).await.unwrap(), server, earlier_takeovers: 0 }
    }

    /// `kill -9`, and a new process at the same address.
    fn crash(&self, replica: &mut Replica) {
        replica.server.program.kill();
        replica.earlier_takeovers = replica.takeovers();
        replica.server.program = self.run_at(replica.server.address);
    }

    fn new_log(&self) -> PathBuf {
        self.folder.path().join(format!("{}.log", self.logs.fetch_add(1, Ordering::Relaxed)))
    }

    /// Calls until a task is acknowledged. A call that a kill cut off may have made one too, so each has its own log.
    async fn start(&self, client: &Client, steps: u32, ms: u64) -> Job {
        let began = Instant::now();
        loop {
            let log = self.new_log();
            match client.start_task("job", json!({"log": log, "steps": steps, "ms": ms})).await {
                Ok(Started::Task(task)) => return Job { id: task.id().into(), log },
                Err(error) if error.is_transient() && began.elapsed() < PATIENCE => {
                    sleep(Duration::from_millis(50)).await
                }
                other => panic!("{other:?}"),
            }
        }
    }

    async fn sight(&self, job: &Job) -> Sighting {
        let record = self.store.get(&job.id).await.unwrap().expect("an acknowledged task is in the store");
        let steps = self.store.steps(&job.id).await.unwrap().into_keys();
        let has_ended = matches!(record.phase, Phase::Ended { .. });
        Sighting {
            job: job.clone(),
            // A task that has ended keeps no steps, and none of them may run.
            recorded: if has_ended { (0..99).collect() } else { steps.map(|key| key.parse().unwrap()).collect() },
            logged: lines(&job.log).len(),
            ending: has_ended.then_some((record.epoch, record.state)),
        }
    }
}

impl Replica {
    /// How many tasks it has taken from a silent worker. Each may repeat the one step that was not yet recorded.
    fn takeovers(&self) -> usize {
        self.earlier_takeovers + self.server.program.output().matches("worker has gone silent").count()
    }

    /// Returns once all of its threads have stopped.
    fn pause(&mut self) {
        self.server.program.signal(Signal::STOP);
        let pid = Pid::from_raw(self.server.program.id().cast_signed());
        assert!(waitpid(pid, WaitOptions::UNTRACED).unwrap().is_some_and(|(_, status)| status.stopped()));
    }
}

impl Sighting {
    fn check_no_recorded_step_ran_again(&self) {
        let (log, Self { recorded, logged, .. }) = (lines(&self.job.log), self);
        let again = log[*logged..].iter().find(|step| recorded.contains(step));
        assert_eq!(again, None, "the log is {log:?}, and {recorded:?} were recorded by line {logged}");
    }
}

fn text_of(task: &Task) -> String {
    task.result.as_ref().unwrap_or_else(|| panic!("{task:?}")).parse::<CallToolResult>().unwrap().text()
}

fn lines(log: &Path) -> Vec<u32> {
    std::fs::read_to_string(log).unwrap_or_default().lines().map(|line| line.parse().unwrap()).collect()
}

/// Checks that every step ran, and first ran in order, and counts the repeats. A kill can fall between a step and its record.
fn repeats_in(log: &Path, steps: u32) -> usize {
    let all = lines(log);
    let (mut distinct, mut seen) = (all.clone(), BTreeSet::new());
    distinct.retain(|step| seen.insert(*step));
    assert_eq!(distinct, Vec::from_iter(0..steps), "{all:?}");
    all.len() - distinct.len()
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(began.elapsed() < PATIENCE, "it never happened");
        sleep(Duration::from_millis(25)).await;
    }
}
