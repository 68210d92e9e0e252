use std::sync::{Arc, Mutex};

use mcp_core::jsonrpc::RpcError;
use mcp_core::server::{Context, Next};
use mcp_http::server::store::{MemoryEventStore, MemorySessionStore, SessionStore, Stores};
use mcp_http::server::{Endpoint, HttpOptions, MapMcp, SessionEnd};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::support::*;

const HOUR: std::time::Duration = std::time::Duration::from_hours(1);

fn options() -> HttpOptions {
    HttpOptions::default().sessions(true)
}

type Log = Arc<Mutex<Vec<(String, Option<SessionEnd>)>>>;

fn logged(log: &Log) -> HttpOptions {
    let log = log.clone();
    let note = move |id: Arc<str>, end| {
        log.lock().unwrap().push((id.to_string(), end));
        async {}
    };
    let note_end = note.clone();
    options().on_session_start(move |start| note(start.id, None)).on_session_end(move |id, why| note_end(id, Some(why)))
}

async fn ping(app: &App, peer: &Peer) -> u16 {
    app.send(peer.request("ping", json!({}))).await.status.as_u16()
}

#[tokio::test]
async fn a_legacy_client_needs_its_session_and_a_modern_one_none() {
    let app = App::new(options());
    let peer = app.open(LEGACY, json!({})).await;
    assert_eq!(ping(&app, &peer).await, 200);
    for request in [peer.request("ping", json!({})), peer.get(), peer.delete()] {
        app.send(request.clone().without("mcp-session-id")).await.refused(400, -32600, "initialize").await;
        app.send(request.header("mcp-session-id", &"x".repeat(22))).await.refused(404, -32600, "initialize").await;
    }
    app.send(peer.get().header("accept", "application/json")).await.refused(406, -32600, "event-stream").await;
    assert_eq!(app.send(echo()).await.text().await, "hi");
    assert_eq!(app.send(peer.get().header("mcp-protocol-version", MODERN)).await.status, 405);
}

#[tokio::test(start_paused = true)]
async fn any_replica_serves_subscriptions_and_the_log_level() {
    let [a, b, c] = App::replicas(options());
    let peer = a.open(LEGACY, json!({})).await;
    let uri = json!({"uri": "file:///a"});
    a.send(peer.request("resources/subscribe", uri.clone())).await;
    b.send(peer.request("logging/setLevel", json!({"level": "info"}))).await;
    assert_eq!(c.send(peer.call("inspect", json!({}))).await.messages().await[0]["params"]["data"], "inspected");
    let mut stream = b.send(peer.get()).await;
    c.server.resource_updated("file:///a").await.unwrap();
    assert_eq!(stream.message().await.unwrap()["params"], uri);
    c.send(peer.request("resources/unsubscribe", uri)).await;
    a.server.resource_updated("file:///a").await.unwrap();
    a.server.list_changed(mcp_core::server::Kind::Tool).await.unwrap();
    assert_eq!(stream.message().await.unwrap()["method"], "notifications/tools/list_changed");
    let _newer = c.send(peer.get()).await;
    assert_eq!(stream.message().await, None, "a new stream replaces the old one");
}

#[tokio::test(start_paused = true)]
async fn a_resumed_stream_of_changes_assumes_that_it_missed_some() {
    let app = App::new(options());
    let peer = app.open(LEGACY, json!({})).await;
    app.send(peer.request("resources/subscribe", json!({"uri": "file:///a"}))).await;
    let last = app.send(peer.get()).await.event().await.unwrap().id.unwrap();
    let stream = app.send(peer.resume(&last)).await;
    app.send(peer.delete()).await;
    let methods: Vec<_> = stream.messages().await.iter().map(|message| message["method"].clone()).collect();
    let expected = ["tools/list_changed", "resources/list_changed", "resources/updated"];
    assert_eq!(methods, expected.map(|method| format!("notifications/{method}")));
}

#[tokio::test(start_paused = true)]
async fn delete_ends_everything_everywhere_once() {
    let log = Log::default();
    let [a, b] = App::replicas(logged(&log));
    let peer = a.open(LEGACY, json!({})).await;
    let (stream, call) =
        (a.send(peer.get()).await, a.send(peer.call("work", json!({"steps": 1, "then_ms": 5000}))).await);
    assert_eq!(b.send(peer.delete()).await.status, 200);
    assert_eq!(stream.messages().await, [] as [Value; 0]);
    assert!(call.messages().await.iter().all(|message| message["id"].is_null()));
    assert_eq!((ping(&a, &peer).await, a.send(peer.delete()).await.status.as_u16()), (404, 404));
    sleep(3 * HOUR).await;
    let id = peer.id.unwrap();
    assert_eq!(*log.lock().unwrap(), [(id.clone(), None), (id, Some(SessionEnd::Closed))]);
    assert_eq!(a.work().counts(), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_session_expires_only_when_nothing_uses_it() {
    let log = Log::default();
    let [a, b] = App::replicas(logged(&log));
    let open = || a.open(LEGACY, json!({}));
    let (idle, pinging, listening, calling) = tokio::join!(open(), open(), open(), open());
    let stream = b.send(listening.get()).await;
    let call = async { b.send(calling.call("work", json!({"then_ms": 5 * 3_600_000}))).await.message().await };
    let (call, ()) = tokio::join!(call, async {
        for _ in 0..5 {
            sleep(HOUR).await;
            assert_eq!(ping(&b, &pinging).await, 200);
        }
    });
    assert_eq!(text_of(&call.unwrap()), "done");
    assert_eq!(ping(&a, &idle).await, 404);
    assert_eq!(log.lock().unwrap()[4..], [(idle.id.unwrap(), Some(SessionEnd::Expired))]);
    sleep(HOUR / 3).await;
    drop(stream);
    sleep(2 * HOUR - 10 * SECOND).await;
    assert_eq!(ping(&a, &listening).await, 200, "the idle time starts when the stream ends");
    sleep(3 * HOUR).await;
    assert_eq!(log.lock().unwrap().len(), 8);
}

#[tokio::test]
async fn a_failed_handshake_stores_nothing() {
    let log = Log::default();
    let refuse = async |ctx: Context, next: Next| match ctx.client_capabilities().supports_roots() {
        true => Err(RpcError::invalid_params("not welcome")),
        false => next.run().await,
    };
    let app = App::of(builder().middleware(refuse), logged(&log));
    for (request, status, cause) in [
        (initialize(LEGACY, json!({"roots": {}})), 200, "not welcome"),
        (post(message("initialize", json!({}))), 400, "protocolVersion"),
        (initialize(LEGACY, json!({"experimental": {"x": {"y": "z".repeat(9000)}}})), 400, "exceed"),
    ] {
        let reply = app.send(request).await;
        assert!(!reply.headers.contains_key("mcp-session-id"));
        reply.refused(status, -32602, cause).await;
    }
    assert_eq!(*log.lock().unwrap(), []);
}

#[tokio::test]
async fn an_idle_session_is_small_and_has_no_task() {
    let store = MemorySessionStore::default();
    let app = App::of(builder().attach(Stores::new(store.clone(), MemoryEventStore::default())), options());
    let icon = format!(r#""icons":[{{"src":"data:image/png;base64,{}"}}],"name":"#, "A".repeat(50_000));
    let hello = initialize(LEGACY, json!({"elicitation": {}}));
    let hello = Request { body: hello.body.replace(r#""name":"#, &icon), ..hello };
    for _ in 0..20 {
        let peer = app.open_with(hello.clone(), LEGACY).await;
        assert!(app.send(peer.call("inspect", json!({}))).await.text().await.contains(r#"{"name":"agent""#));
        assert!(store.touch(&peer.id.unwrap(), HOUR).await.unwrap().unwrap().encode().len() < 256);
    }
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 1);
}

#[tokio::test]
async fn a_session_cannot_be_filled_with_long_subscriptions() {
    let app = App::new(options());
    let peer = app.open(LEGACY, json!({})).await;
    let subscribe = |length| app.send(peer.request("resources/subscribe", json!({"uri": "a".repeat(length)})));
    assert_eq!(subscribe(8192).await.json().await["result"], json!({}));
    subscribe(8193).await.refused(200, -32602, "8192 bytes").await;
}

#[tokio::test]
async fn a_panicking_hook_harms_nothing() {
    let app = App::new(options().on_session_start(async |_| panic!()).on_session_end(async |_, _| panic!()));
    let peer = app.open(LEGACY, json!({})).await;
    assert_eq!(app.send(peer.delete()).await.status, 200);
}

#[tokio::test(start_paused = true)]
async fn shutdown_ends_the_sessions_that_no_other_replica_can_serve() {
    for (builder, ends) in [(builder(), vec![SessionEnd::Shutdown]), (builder().attach(Stores::default()), vec![])] {
        let (log, server) = (Log::default(), builder.build().unwrap());
        let endpoint = Endpoint::new(&server, logged(&log)).unwrap();
        let app = App { server, router: axum::Router::new().map_mcp("/mcp", &endpoint) };
        app.open(LEGACY, json!({})).await;
        assert!(endpoint.shutdown().await && endpoint.shutdown().await);
        assert_eq!(Vec::from_iter(log.lock().unwrap().iter().filter_map(|(_, end)| *end)), ends);
    }
}
