//! A handler runs once: for every revision, over every transport, as a task, and through a balancer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use mcp::Revision;
use mcp::client::{ClientBuilder, Round};
use mcp::jsonrpc::ErrorCode;
use mcp::prelude::*;
use mcp::tasks::Started;
use mcp::types::{CreateMessageResult, Role};
use mcp_tests::redis::RedisServer;
use mcp_tests::{HttpProgram, Replicas};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::matrix::*;

/// A user who agrees until told otherwise.
#[derive(Clone, Default)]
struct User {
    declines: Arc<AtomicBool>,
}

impl User {
    fn client(&self) -> ClientBuilder {
        let form = self.declines.clone();
        let model = self.declines.clone();
        let fill_in = move |_| {
            let declines = form.load(SeqCst);
            async move { Ok(if declines { ElicitResult::decline() } else { ElicitResult::accept(json!({"ok": true}))? }) }
        };
        builder().on_elicit(fill_in).on_sample(move |_| {
            let reply = if model.load(SeqCst) { "no" } else { "yes" };
            async move { Ok(CreateMessageResult::new(Role::Assistant, [reply.into()], "model-a")) }
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Called {
    Directly,
    AsTask,
}

/// The text of the result, and the effects.
async fn effects_of(client: &Client, called: Called, tool: &str, mut arguments: Value) -> (String, String) {
    let ledger = NamedTempFile::new().unwrap();
    arguments["ledger"] = json!(ledger.path());
    let result = match called {
        Called::Directly => client.call(tool, arguments).await,
        Called::AsTask => match client.start_task(&format!("task_{tool}"), arguments).await.unwrap() {
            Started::Task(task) => task.result().await,
            Started::Done(result) => panic!("no task, but {result:?}"),
        },
    };
    (result.unwrap().text(), lines_of(&ledger))
}

fn lines_of(ledger: &NamedTempFile) -> String {
    std::fs::read_to_string(ledger).unwrap().lines().collect::<Vec<_>>().join(" ")
}

async fn every_effect_happens_once(client: &Client, user: &User, called: Called) {
    let effects = async |tool, arguments| effects_of(client, called, tool, arguments).await;
    for tool in ["charge_then_ask", "charge_then_ask_blocking"] {
        assert_eq!(effects(tool, json!({})).await, ("true".into(), "charge".into()));
        user.declines.store(true, SeqCst);
        let (result, charges) = effects(tool, json!({})).await;
        assert_eq!((result == "true", charges.as_str()), (false, "charge"));
        user.declines.store(false, SeqCst);
    }
    assert_eq!(effects("refund_items", json!({"items": 4})).await.1, "refund-0 refund-1 refund-2 refund-3");
    assert_eq!(effects("invoice_then_ask", json!({})).await, ("true".into(), "invoice".into()));
    assert_eq!(effects("close_tickets", json!({})).await, ("ABCD".into(), "A B C D".into()));
    if client.revision().is_modern() && called == Called::Directly {
        the_last_round_counts_once(client, "refund_items").await;
        the_last_round_counts_once(client, "refund_confirmed").await;
    }
}

async fn the_last_round_counts_once(client: &Client, tool: &str) {
    let ledger = NamedTempFile::new().unwrap();
    let call = || client.call(tool, json!({"ledger": ledger.path(), "items": 1}));
    let Round::InputRequired(asked) = call().once().await.unwrap() else { panic!("it did not ask") };
    let answers = client.answer(asked.input_requests.unwrap()).await.unwrap();
    let last_round = || call().with_input(answers.clone(), asked.request_state.clone());
    let (first, second) = tokio::join!(last_round(), last_round());
    let mut refusals = [first, second, last_round().await].map(|outcome| outcome.err().and_then(|error| error.code()));
    refusals.sort_by_key(Option::is_some);
    assert_eq!(refusals, [None, Some(ErrorCode::INVALID_PARAMS), Some(ErrorCode::INVALID_PARAMS)]);
    assert_eq!(lines_of(&ledger), "refund-0");
}

/// Each revision calls directly, and those that have tasks also as a task.
async fn every_client_of(url: &str) {
    for &revision in Revision::ALL {
        println!("{revision}");
        let user = User::default();
        let client = user.client().revision(revision).connect(url).await.unwrap();
        every_effect_happens_once(&client, &user, Called::Directly).await;
        if revision >= Revision::V2025_11_25 {
            let client = user.client().revision(revision).extension(FollowTasks).connect(url).await.unwrap();
            every_effect_happens_once(&client, &user, Called::AsTask).await;
        }
    }
}

#[tokio::test]
async fn a_handler_runs_once_everywhere() {
    everywhere(async |cell| {
        let user = User::default();
        every_effect_happens_once(&cell.connect(user.client()).await, &user, Called::Directly).await;
    })
    .await;
}

#[tokio::test]
async fn a_handler_runs_once_as_a_task() {
    let transcript = NamedTempFile::new().unwrap();
    let server = HttpProgram::start(SERVER, &["--tasks", "--transcript", transcript.path().to_str().unwrap()]);
    every_client_of(&server.url()).await;
}

#[tokio::test]
#[ignore = "needs Redis and nginx"]
async fn a_handler_runs_once_through_three_replicas() {
    for mode in [&[][..], &["--sessions"]] {
        let redis = RedisServer::start();
        let url = redis.url();
        let transcript = NamedTempFile::new().unwrap();
        let flags = ["--tasks", "--redis", &url, "--transcript", transcript.path().to_str().unwrap()];
        let replicas = Replicas::start(SERVER, 3, &[&flags, mode].concat());
        every_client_of(&replicas.url()).await;
        for server in &replicas.servers {
            assert!(replicas.nginx.requests_to(server.address) >= 10, "the balancer spreads the requests");
        }
    }
}
