//! A client that is told to call again, for a scope or after a visit, finds the call's steps done.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use mcp_core::Revision;
use mcp_core::server::{Caller, Context, InProcess, Principal, Server, ServerTool, ToolError};
use serde_json::{Value, json};

use crate::peer::tools::{Confirm, Message};
use crate::peer::*;

#[derive(Default)]
struct Bank {
    charges: AtomicU32,
    is_linked: AtomicBool,
    keys: std::sync::Mutex<Vec<String>>,
}

/// Charges, and then needs whatever its `message` lists.
async fn pay(Message { message }: Message, ctx: Context) -> Result<u32, ToolError> {
    let bank: Arc<Arc<Bank>> = ctx.attached().unwrap();
    bank.keys.lock().unwrap().push(ctx.idempotency_key());
    let padding = if message.contains("long") { "x".repeat(1 << 20) } else { String::new() };
    let (charge, _) = ctx.step("charge", async { Ok((bank.charges.fetch_add(1, SeqCst) + 1, padding)) }).await?;
    if message.contains("answer") {
        ctx.elicit::<Confirm>("confirm", "?").await?;
    }
    if message.contains("scope") {
        ctx.require_scopes(&["pay"])?;
    }
    if message.contains("visit") && !bank.is_linked.swap(true, SeqCst) {
        return Err(ctx.require_url("link", "Link your account.", "https://example.com/link"));
    }
    Ok(charge)
}

#[derive(Default)]
struct Cluster {
    bank: Arc<Bank>,
    backplane: InProcess,
    replay: bool,
}

impl Cluster {
    fn replica(&self) -> Server {
        let tool = ServerTool::new("pay", pay).replay(self.replay);
        builder().attach(self.bank.clone()).backplane(self.backplane.clone()).add(tool).build().unwrap()
    }

    fn charges(&self) -> u32 {
        self.bank.charges.load(SeqCst)
    }

    fn distinct_keys(&self) -> usize {
        self.bank.keys.lock().unwrap().iter().collect::<std::collections::HashSet<_>>().len()
    }
}

async fn client(server: &Server, revision: Revision, subject: &str, scopes: &[&str]) -> Peer {
    let caller = Caller::default().with_principal(Principal::new("issuer", subject).with_scopes(scopes.to_vec()));
    Peer::with(server, revision, json!({"elicitation": {"form": {}, "url": {}}}), caller).await
}

fn paying(message: &str) -> Value {
    json!({"name": "pay", "arguments": {"message": message}})
}

fn yes(_: &Value) -> Value {
    accept(json!({"ok": true}))
}

#[tokio::test]
async fn a_call_that_is_sent_again_with_more_scopes_repeats_nothing() {
    for (revision, replay) in [(MODERN, false), (MODERN, true), (LEGACY, false), (LEGACY, true)] {
        let cluster = Cluster { replay, ..Cluster::default() };
        let [a, b] = [(); 2].map(|()| cluster.replica());
        let call = paying("answer, scope");
        let (refusal, _) = client(&a, revision, "user", &[]).await.converse("tools/call", call.clone(), yes).await;
        assert_error(&refusal, -31001, "pay");
        let mut stepped_up = client(&b, revision, "user", &["pay"]).await;
        let (response, asks) = stepped_up.converse("tools/call", call.clone(), yes).await;
        assert_eq!((text(&response), asks.len(), cluster.distinct_keys()), ("1", 0, 1));

        let (response, asks) = stepped_up.converse("tools/call", call, yes).await;
        assert_eq!((text(&response), asks.len(), cluster.distinct_keys()), ("2", 1, 2), "this is a new call");
    }
}

#[tokio::test]
async fn a_round_that_is_sent_again_with_more_scopes_is_good_once() {
    for replay in [false, true] {
        let cluster = Cluster { replay, ..Cluster::default() };
        let [a, b] = [(); 2].map(|()| cluster.replica());
        let mut weak = client(&a, MODERN, "user", &[]).await;
        let mut second = paying("answer, scope");
        second["requestState"] = weak.request("tools/call", second.clone()).await["result"]["requestState"].take();
        second["inputResponses"] = json!({"confirm": accept(json!({"ok": true}))});
        assert_error(&weak.request("tools/call", second.clone()).await, -31001, "pay");
        let mut strong = client(&b, MODERN, "user", &["pay"]).await;
        assert_eq!(text(&strong.request("tools/call", second.clone()).await), "1");
        assert_error(&strong.request("tools/call", second).await, -32602, "requestState");
        assert_eq!(cluster.charges(), 1);
    }
}

#[tokio::test]
async fn the_steps_are_found_by_a_replica_that_started_later_and_only_for_the_same_call() {
    let cluster = Cluster::default();
    let mut weak = client(&cluster.replica(), MODERN, "user", &[]).await;
    for _two_calls in 0..2 {
        assert_error(&weak.request("tools/call", paying("scope")).await, -31001, "pay");
    }
    assert_eq!(cluster.charges(), 1, "the second was the first again");
    let late = cluster.replica();
    let cases = [("other", "scope", "2"), ("user", "scope, and more", "3"), ("user", "scope", "1")];
    for (subject, message, charge) in cases {
        let response = client(&late, MODERN, subject, &["pay"]).await.request("tools/call", paying(message)).await;
        assert_eq!(text(&response), charge);
    }
    assert_eq!(cluster.distinct_keys(), 3);
}

#[tokio::test]
async fn a_call_that_is_made_again_after_a_visit_repeats_nothing() {
    for revision in [MODERN, LEGACY] {
        let cluster = Cluster::default();
        let mut anonymous = Peer::new(&cluster.replica(), revision).await;
        let (mut response, _) = anonymous.converse("tools/call", paying("answer, visit"), yes).await;
        if revision == LEGACY {
            assert_error(&response, -32042, "URL");
            response = anonymous.request("tools/call", paying("answer, visit")).await;
        }
        assert_eq!((text(&response), cluster.charges(), cluster.distinct_keys()), ("1", 1, 1));
    }
}

#[tokio::test]
async fn a_client_is_not_told_to_call_again_if_that_would_repeat_a_step() {
    let server = Cluster::default().replica();
    let anonymous = Peer::new(&server, MODERN).await.request("tools/call", paying("scope")).await;
    assert_error(&anonymous, -32603, "has not signed in");
    let too_long = client(&server, MODERN, "user", &[]).await.request("tools/call", paying("long, scope")).await;
    assert_error(&too_long, -32603, "would repeat");
}
