use std::time::Duration;

use mcp_core::server::{Context, Edits, InProcess, Kind, Next, NoArguments, Server, ServerTool};
use mcp_core::types::{LoggingLevel, LoggingMessageParams, notification};
use serde_json::json;

use crate::peer::*;

const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

fn replica(backplane: &InProcess) -> Server {
    builder().add(tools::echo()).offer(Kind::Resource).backplane(backplane.clone()).build().unwrap()
}

#[tokio::test]
async fn a_listener_gets_what_it_asked_for_from_any_replica() {
    let backplane = InProcess::default();
    let (near, far) = (replica(&backplane), replica(&backplane));
    let mut peer = Peer::new(&near, MODERN).await;
    let wanted = json!({"toolsListChanged": true, "promptsListChanged": true, "resourceSubscriptions": ["a://1"]});
    let id = peer.start("subscriptions/listen", json!({ "notifications": wanted })).await;
    let granted = json!({"toolsListChanged": true, "resourceSubscriptions": ["a://1"]});
    assert_eq!(peer.next().await["params"], json!({"notifications": granted, "_meta": {SUBSCRIPTION: id}}));

    far.resource_updated("a://2").await.unwrap();
    far.list_changed(Kind::Resource).await.unwrap();
    far.change(Edits::default().add(tools::hang()).remove(Kind::Tool, "echo")).await.unwrap();
    far.resource_updated("a://1").await.unwrap();
    assert_eq!(peer.next().await["method"], "notifications/tools/list_changed");
    assert_eq!(peer.next().await["params"], json!({"uri": "a://1", "_meta": {SUBSCRIPTION: id}}));

    peer.cancel(&id).await;
    peer.request("tools/list", json!({})).await;
    far.resource_updated("a://1").await.unwrap();
    peer.request("tools/list", json!({})).await;
}

#[tokio::test]
async fn a_legacy_client_subscribes_and_unsubscribes() {
    let server = replica(&InProcess::default());
    let mut peer = Peer::new(&server, LEGACY).await;
    peer.request("resources/subscribe", json!({"uri": "a://1"})).await;
    server.resource_updated("a://1").await.unwrap();
    assert_eq!(peer.next().await["params"], json!({"uri": "a://1"}));
    peer.request("resources/unsubscribe", json!({"uri": "a://1"})).await;
    server.resource_updated("a://1").await.unwrap();
    server.add(tools::hang()).await.unwrap();
    assert_eq!(peer.next().await["method"], "notifications/tools/list_changed");
}

#[tokio::test(start_paused = true)]
async fn a_listener_that_does_not_read_stalls_nobody_and_keeps_the_latest_of_each_topic() {
    let server = replica(&InProcess::default());
    let mut peer = Peer::new(&server, MODERN).await;
    peer.start(
        "subscriptions/listen",
        json!({"notifications": {"resourceSubscriptions": ["a://rare", "a://busy", "a://last"]}}),
    )
    .await;
    peer.next().await;
    server.resource_updated("a://rare").await.unwrap();
    for _ in 0..50_000 {
        server.resource_updated("a://busy").await.unwrap();
    }
    server.resource_updated("a://last").await.unwrap();
    assert_eq!(peer.next().await["params"]["uri"], "a://rare");
    let mut kept = 0;
    while peer.next().await["params"]["uri"] == "a://busy" {
        kept += 1;
    }
    assert!((1..1100).contains(&kept), "{kept} notes were kept");
}

#[tokio::test(start_paused = true)]
async fn streams_and_subscriptions_are_capped() {
    let server =
        builder().offer(Kind::Resource).limits(|limits| (limits.max_listen_streams, limits.max_subscriptions) = (1, 1));
    let mut peer = Peer::new(&server.build().unwrap(), MODERN).await;
    let listen = |uris| json!({"notifications": {"resourceSubscriptions": uris}});
    assert_error(
        &peer.request("subscriptions/listen", listen(json!(["a:1", "a:2"]))).await,
        -32602,
        "max_subscriptions",
    );
    let open = peer.start("subscriptions/listen", listen(json!(["a:1"]))).await;
    peer.next().await;
    assert_error(&peer.request("subscriptions/listen", listen(json!([]))).await, -31000, "max_listen_streams");
    peer.cancel(&open).await;
    tokio::time::sleep(Duration::from_millis(1)).await;
    peer.start("subscriptions/listen", listen(json!([]))).await;
    assert_eq!(peer.next().await["method"], "notifications/subscriptions/acknowledged");
}

#[tokio::test]
async fn logs_are_sent_only_at_the_level_asked_for() {
    #[expect(deprecated)]
    let server = server_of(ServerTool::new("log", |_: NoArguments, ctx: Context| async move {
        ctx.log(LoggingLevel::Info, None, "minor").await;
        ctx.log(LoggingLevel::Error, Some("db"), "major").await;
        Ok(())
    }));
    let major = json!({"level": "error", "logger": "db", "data": "major"});
    let mut modern = Peer::new(&server, MODERN).await;
    modern.call("log", json!({})).await;
    modern.start("tools/call", json!({"name": "log", "_meta": {"io.modelcontextprotocol/logLevel": "warning"}})).await;
    assert_eq!(modern.next().await["params"], major);

    let mut legacy = Peer::new(&server, LEGACY).await;
    legacy.call("log", json!({})).await;
    assert_error(&legacy.request("logging/setLevel", json!({"level": "loud"})).await, -32602, "level");
    legacy.request("logging/setLevel", json!({"level": "warning"})).await;
    legacy.start("tools/call", json!({"name": "log"})).await;
    assert_eq!(legacy.next().await["params"], major);
}

#[tokio::test]
async fn a_modern_request_without_a_level_gets_no_log_by_any_means() {
    let server = server_of(ServerTool::new("log", |_: NoArguments, ctx: Context| async move {
        ctx.notify(notification::LoggingMessage, &LoggingMessageParams::new(LoggingLevel::Error, "unasked")).await;
        Ok("done")
    }));
    assert_eq!(text(&Peer::new(&server, MODERN).await.call("log", json!({})).await), "done");
}

#[tokio::test]
async fn a_legacy_client_hears_only_of_the_lists_that_it_was_offered() {
    let server = builder().offer(Kind::Resource).build().unwrap();
    let mut peer = Peer::new(&server, LEGACY).await;
    server.add(tools::echo()).await.unwrap();
    server.list_changed(Kind::Resource).await.unwrap();
    assert_eq!(peer.next().await["method"], "notifications/resources/list_changed");
}

#[tokio::test(start_paused = true)]
async fn a_legacy_client_that_never_says_initialized_hears_of_changes() {
    let server = replica(&InProcess::default());
    let mut peer = Peer::new(&server, MODERN).await;
    let hello = json!({"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "peer", "version": "1"}});
    for (method, params) in [("initialize", hello), ("resources/subscribe", json!({"uri": "a://1"}))] {
        peer.send(json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params})).await;
        assert!(peer.next().await["result"].is_object());
    }
    server.resource_updated("a://1").await.unwrap();
    assert_eq!(peer.next().await["params"], json!({"uri": "a://1"}));
}

#[tokio::test]
async fn a_listen_stream_carries_no_log() {
    #[expect(deprecated)]
    let server = builder().middleware(async |ctx: Context, next: Next| {
        ctx.log(LoggingLevel::Error, None, "seen").await;
        next.run().await
    });
    let mut peer = Peer::new(&server.build().unwrap(), MODERN).await;
    let params = json!({"notifications": {}, "_meta": {"io.modelcontextprotocol/logLevel": "debug"}});
    for (method, first) in [("subscriptions/listen", "subscriptions/acknowledged"), ("server/discover", "message")] {
        peer.start(method, params.clone()).await;
        assert_eq!(peer.next().await["method"], format!("notifications/{first}"));
    }
}
