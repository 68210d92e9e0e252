use mcp_http::server::HttpOptions;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::support::*;

async fn inspect(app: &App, request: Request) -> Value {
    serde_json::from_str(&app.send(request).await.text().await).unwrap()
}

#[tokio::test]
async fn a_client_that_cannot_be_asked_gets_no_id() {
    let app = App::stateless();
    for revision in [LEGACY, "2025-06-18", "2025-03-26", "2024-11-05"] {
        let peer = app.open(revision, json!({"experimental": {}})).await;
        assert_eq!(peer.id, None);
        assert_eq!(
            app.send(peer.post(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))).await.status,
            202
        );
        assert_eq!(inspect(&app, peer.call("inspect", json!({}))).await["revision"], revision);
        let unlabelled = peer.call("inspect", json!({})).without("mcp-protocol-version");
        assert_eq!(inspect(&app, unlabelled).await["revision"], "2025-03-26");
    }
}

#[tokio::test]
async fn an_id_describes_its_client_to_a_server_that_never_met_it() {
    for capabilities in [
        json!({"elicitation": {}}),
        json!({"elicitation": {"url": {}}, "roots": {}}),
        json!({"elicitation": {"form": {}, "url": {}}, "sampling": {"context": {}, "tools": {}}}),
    ] {
        let peer = App::stateless().open("2025-06-18", capabilities.clone()).await;
        let seen = inspect(&App::stateless(), peer.call("inspect", json!({})).without("mcp-protocol-version")).await;
        assert_eq!((&seen["capabilities"], &seen["revision"]), (&capabilities, &json!("2025-06-18")));
    }
}

#[tokio::test]
async fn initialize_takes_an_unknown_version_header_only_as_its_own_proposal() {
    let app = App::stateless();
    let hello = |proposal, header| app.send(initialize(proposal, json!({})).header("mcp-protocol-version", header));
    for header in ["2031-01-01", "nonsense"] {
        assert_eq!(hello(LEGACY, header).await.refused(400, -32022, header).await["id"], 1);
    }
    for (proposal, header) in [("2031-01-01", "2031-01-01"), (LEGACY, MODERN), (LEGACY, "2025-03-26")] {
        assert_eq!(hello(proposal, header).await.json().await["result"]["protocolVersion"], LEGACY);
    }
}

#[tokio::test]
async fn a_stream_that_cannot_be_resumed_does_not_invite_its_client_to_try() {
    let app = App::stateless();
    let peer = app.open(LEGACY, json!({})).await;
    let mut stream = app.send(peer.call("work", json!({"steps": 1}))).await;
    for _progress_and_result in 0..2 {
        assert_eq!(stream.event().await.unwrap().id, None);
    }
    assert_eq!(stream.event().await, None);
}

#[tokio::test]
async fn an_id_of_the_first_format_still_opens() {
    let id = include_str!("fixtures/session-id-1.txt").trim().to_owned();
    let peer = Peer { id: Some(id), revision: LEGACY, principal: Some(user("user-a")) };
    let seen = inspect(&App::stateless(), peer.call("inspect", json!({}))).await;
    assert_eq!(seen["capabilities"], json!({"elicitation": {"form": {}}, "roots": {}}));
}

#[tokio::test]
async fn legacy_errors_never_look_like_a_lost_session() {
    let app = App::stateless();
    let peer = app.open(LEGACY, json!({"roots": {}})).await;
    app.send(peer.request("nothing", json!({}))).await.refused(200, -32601, "nothing").await;
    app.send(peer.call("confirm", json!({"text": "a"}))).await.refused(200, -32021, "elicitation").await;
    let ping = || peer.request("ping", json!({}));
    app.send(ping().header("mcp-protocol-version", "1999")).await.refused(400, -32022, "1999").await;
    app.send(ping().header("mcp-method", "tools/list")).await.refused(400, -32020, "mcp-method").await;
    assert_eq!(app.send(peer.call("routed", json!({"region": "eu"}))).await.text().await, "Some(\"eu\") None");
    app.send(ping().header("mcp-session-id", "from-elsewhere")).await.refused(404, -32600, "initialize").await;
}

#[tokio::test]
async fn overlapping_calls_with_one_id_get_their_own_answers_on_any_replica() {
    let [a, b, c] = App::replicas(HttpOptions::default());
    let peer = a.open(LEGACY, json!({"elicitation": {}})).await;
    let mut first = b.send(peer.call("confirm", json!({"text": "x"}))).await;
    let mut second = b.send(peer.call("confirm", json!({"text": "y"}))).await;
    let asks = [first.message().await.unwrap(), second.message().await.unwrap()];
    assert_eq!(c.send(peer.answer(&asks[1], false)).await.status, 202);
    assert_eq!(b.send(peer.answer(&asks[0], true)).await.status, 202);
    assert_eq!(text_of(&first.messages().await[0]), "x:true");
    assert_eq!(text_of(&second.messages().await[0]), "y:false");
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_answer_fails_its_ask_from_any_replica() {
    let replicas = App::replicas::<2>(HttpOptions::default());
    let peer = replicas[0].open(LEGACY, json!({"elicitation": {}})).await;
    for replica in &replicas {
        let mut call = replicas[0].send(peer.call("confirm", json!({"text": "x"}))).await;
        let answer = json!({"jsonrpc": "2.0", "id": call.message().await.unwrap()["id"], "error": "no"});
        replica.send(peer.post(answer)).await.refused(400, -32600, "error").await;
        assert_eq!(call.messages().await[0]["result"]["isError"], true);
    }
}

#[tokio::test(start_paused = true)]
async fn a_disconnect_does_not_cancel_below_the_limit() {
    let app = App::new(HttpOptions::default().limits(|limits| limits.max_detached_calls = 2));
    let peer = app.open(LEGACY, json!({})).await;
    assert!(timeout(SECOND, app.send(peer.call("work", json!({"then_ms": 5000})))).await.is_err());
    for _ in 0..2 {
        drop(app.send(peer.call("work", json!({"steps": 100, "then_ms": 5000}))).await);
    }
    sleep(60 * SECOND).await;
    assert_eq!(app.work().counts(), (3, 2));
    drop(app.send(peer.call("work", json!({"steps": 1, "then_ms": 5000}))).await);
    assert!(app.server.shutdown().await);
    assert_eq!(app.work().counts(), (4, 3), "finished calls make room, and shutdown waits for a detached one");
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_reaches_the_replica_with_the_call() {
    let [a, b] = App::replicas(HttpOptions::default());
    let peer = a.open(LEGACY, json!({"roots": {}})).await;
    let (call, _) = tokio::join!(a.send(peer.call("work", json!({"then_ms": 5000}))), async {
        sleep(SECOND).await;
        b.send(peer.cancel()).await
    });
    assert_eq!(call.messages().await, [] as [Value; 0]);
    sleep(60 * SECOND).await;
    assert_eq!(a.work().counts(), (1, 0));
}

#[tokio::test]
async fn only_2025_03_26_has_batches() {
    let app = App::stateless();
    let note = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let batch = json!([message("ping", json!({})), note, {"jsonrpc": "2.0", "id": 2, "method": "nothing"}]);
    let peer = app.open("2025-03-26", json!({})).await;
    let mut replies = app.send(peer.post(batch.clone())).await.json().await.as_array().unwrap().clone();
    replies.sort_by_key(|reply| reply["id"].as_u64());
    assert_eq!((replies.len(), &replies[0]["result"], &replies[1]["error"]["code"]), (2, &json!({}), &json!(-32601)));
    assert_eq!(app.send(peer.post(json!([note]))).await.status, 202);
    let streamed = app.send(peer.post(json!([message("tools/call", call_params("work", json!({"steps": 1})))]))).await;
    assert_eq!(text_of(&streamed.messages().await[1][0]), "done");
    for revision in [LEGACY, "2025-06-18", "2024-11-05"] {
        app.send(Peer { revision, ..peer.clone() }.post(batch.clone())).await.refused(400, -32600, "batches").await;
    }
}
