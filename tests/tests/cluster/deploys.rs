//! Restarting replicas under load fails no call.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use futures_util::future::join_all;
use mcp::Revision;
use mcp::prelude::*;
use mcp_tests::redis::RedisServer;
use mcp_tests::{HttpProgram, Program, Replicas};
use rustix::process::Signal;
use tempfile::NamedTempFile;

use crate::wire::{Legacy, text, touch};
use crate::{soon, until};

const SERVER: &str = env!("CARGO_BIN_EXE_cluster-server");
const ERAS: [Revision; 2] = [Revision::V2026_07_28, Revision::V2025_11_25];

#[derive(Clone, Copy, Debug)]
enum Work {
    Calls,
    Dialogs,
    Tasks,
    Listening,
}

/// One client that does one kind of work over and over. Any failure panics.
struct Load {
    done: AtomicU32,
    is_over: AtomicBool,
}

impl Load {
    async fn run(self: Arc<Self>, url: String, revision: Revision, work: Work) {
        let slow_user = async |_| {
            tokio::time::sleep(Duration::from_millis(700)).await;
            Ok(ElicitResult::accept(json!({"ok": true}))?)
        };
        let client = Client::builder("agent", "1").revision(revision).on_elicit(slow_user).extension(FollowTasks);
        let client = client.connect(url).await.unwrap();
        let call = async |tool, arguments| match client.call(tool, arguments).await {
            Ok(result) => result.text(),
            Err(error) => panic!("{work:?} in {revision}: {error}"),
        };
        let filter = SubscriptionFilter::default().with_resource_subscriptions(["file:///a".into()]);
        let mut changes = if let Work::Listening = work { Some(client.listen(filter).await.unwrap()) } else { None };
        while !self.is_over.load(SeqCst) {
            match work {
                Work::Calls => assert_eq!(call("touch", json!({"uri": "file:///a"})).await, "touched"),
                Work::Dialogs => assert_eq!(call("confirm", json!({"item": "a"})).await, "a:true"),
                Work::Tasks => {
                    let log = NamedTempFile::new().unwrap();
                    let job = client.start_task("job", json!({"log": log.path(), "steps": 4, "ms": 100})).await;
                    let mcp::tasks::Started::Task(job) = job.unwrap() else { panic!("it is no task") };
                    assert_eq!(job.result().await.unwrap().text(), "done");
                    assert_eq!(std::fs::read_to_string(log).unwrap(), "0\n1\n2\n3\n");
                }
                Work::Listening => {
                    let next = tokio::time::timeout(Duration::from_millis(100), changes.as_mut().unwrap().next());
                    let Ok(change) = next.await else { continue };
                    change.unwrap().unwrap();
                }
            }
            self.done.fetch_add(1, SeqCst);
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

async fn restart(server: &mut HttpProgram, flags: &[&str]) {
    server.program.signal(Signal::TERM);
    tokio::task::block_in_place(|| {
        assert_eq!(server.program.wait().code(), Some(0));
        assert!(!server.program.output().contains("shutdown_drain"), "{}", server.program.output());
        let mut command = Command::new(SERVER);
        server.program =
            Program::listening(command.args(["--http", &server.address.to_string()]).args(flags), server.address);
    });
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis and nginx"]
async fn a_rolling_restart_under_mixed_load_fails_no_call() {
    for mode in [&[][..], &["--sessions"]] {
        let redis = RedisServer::start();
        let url = redis.url();
        let flags = [&["--redis", &url], mode].concat();
        let mut replicas = Replicas::start(SERVER, 3, &flags);
        let (mut loads, mut clients) = (Vec::new(), Vec::new());
        for revision in ERAS {
            let can_listen = revision.is_modern() || !mode.is_empty();
            for work in [Work::Calls, Work::Dialogs, Work::Dialogs, Work::Tasks]
                .into_iter()
                .chain(can_listen.then_some(Work::Listening))
            {
                let load = Arc::new(Load { done: AtomicU32::new(0), is_over: AtomicBool::new(false) });
                clients.push(tokio::spawn(load.clone().run(replicas.url(), revision, work)));
                loads.push(load);
            }
        }
        let every_client_gets_further = async || {
            let before: Vec<_> = loads.iter().map(|load| load.done.load(SeqCst)).collect();
            let has_failed = || clients.iter().any(|client| client.is_finished());
            let got_further = || loads.iter().zip(&before).all(|(load, before)| load.done.load(SeqCst) > *before);
            until("every client gets further", async || got_further() || has_failed()).await;
        };
        every_client_gets_further().await;
        for server in &mut replicas.servers {
            restart(server, &flags).await;
            let before = replicas.nginx.requests_to(server.address);
            until("nginx uses it again", async || replicas.nginx.requests_to(server.address) > before).await;
            every_client_gets_further().await;
        }
        loads.iter().for_each(|load| load.is_over.store(true, SeqCst));
        soon("the clients end", join_all(clients)).await.into_iter().for_each(Result::unwrap);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis and nginx"]
async fn a_replica_that_drains_with_a_dialog_open_fails_no_other_call() {
    let redis = RedisServer::start();
    let url = redis.url();
    for shares_redis in [true, false] {
        let flags = if shares_redis { vec!["--redis", &url] } else { Vec::new() };
        let mut replicas = Replicas::start(SERVER, 3, &flags);
        let (balancer, draining) = (replicas.url(), replicas.servers[0].url());
        let client = Legacy::open(&draining).await;
        let (ask, mut dialog) = client.confirm(&draining, "a").await;
        replicas.servers[0].program.signal(Signal::TERM);
        for _ in 0..150 {
            assert_eq!(text(&touch(&balancer, "file:///a").await), "touched");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        // Without Redis, only the replica itself can take the answer.
        assert_eq!(client.answer(if shares_redis { &balancer } else { &draining }, &ask, true).await, 202);
        assert_eq!(text(&dialog.message().await), "a:true");
        assert_eq!(replicas.servers[0].program.wait().code(), Some(0));
    }
}
