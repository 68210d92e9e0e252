//! The memory that all callers share, and who gives way when it is short.

use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use mcp_core::jsonrpc::{Message, Request};
use mcp_core::server::{Caller, Exchange, Kind, Limits, Outgoing, Principal, Server, ServerTool};
use mcp_core::types::meta;
use serde_json::{Value, json};

use crate::peer::*;

const MAX_BYTES: usize = 64 << 10;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Length {
    length: usize,
}

/// A server with 1 MiB, the least that its `max_bytes` allows.
fn server(change: impl FnOnce(&mut Limits)) -> Server {
    let fill = ServerTool::new("fill", async |Length { length }, _| Ok("x".repeat(length)));
    let report = ServerTool::new("report", async |Length { length }, ctx| {
        ctx.progress_with(1.0, None, "x".repeat(length)).await;
        ctx.progress(2.0, None).await;
        Ok("reported")
    });
    let small = |limits: &mut Limits| {
        limits.message.max_bytes = MAX_BYTES;
        limits.max_memory_bytes = Some(16 * MAX_BYTES);
    };
    let tools = [fill, report, tools::hang(), tools::echo(), tools::confirm()];
    builder().add(tools).offer(Kind::Resource).limits(small).limits(change).build().unwrap()
}

fn user(name: &str) -> Caller {
    Caller::default().with_principal(Principal::new("issuer", name))
}

fn dispatch(server: &Server, caller: Caller, method: &str, mut params: Value) -> Exchange {
    params["_meta"] = json!({meta::PROTOCOL_VERSION: MODERN, meta::CLIENT_CAPABILITIES: {}});
    server.dispatch(Message::Request(Request::new(1, method, &params).unwrap()), caller)
}

fn call(server: &Server, caller: Caller, name: &str, arguments: Value) -> Exchange {
    dispatch(server, caller, "tools/call", json!({"name": name, "arguments": arguments}))
}

fn listen(server: &Server, caller: Caller, uris: usize) -> Exchange {
    let uris = Vec::from_iter((0..uris).map(|n| format!("file:///{n}")));
    dispatch(server, caller, "subscriptions/listen", json!({"notifications": {"resourceSubscriptions": uris}}))
}

/// What `exchange` has to say now.
fn ready(exchange: &mut Exchange) -> Option<Value> {
    let message = tokio::task::unconstrained(exchange.next()).now_or_never()??;
    Some(serde_json::from_slice(&message.into_frame().into_bytes()).unwrap())
}

/// Starts exchanges until one is refused for the limit `naming`, and gives those that were not.
fn until_busy(naming: &str, start: impl Fn() -> Exchange) -> Vec<Exchange> {
    let mut started = Vec::new();
    for _ in 0..1000 {
        let mut exchange = start();
        if let Some(refusal) = ready(&mut exchange).filter(|message| message.get("error").is_some()) {
            assert_error(&refusal, -31000, naming);
            return started;
        }
        started.push(exchange);
    }
    panic!("nothing was refused");
}

fn fill_share(server: &Server, caller: &Caller) -> Vec<Exchange> {
    until_busy("max_memory_bytes", || call(server, caller.clone(), "hang", json!({})))
}

#[tokio::test]
async fn a_caller_who_fills_their_share_leaves_room_for_others() {
    let from = |address: &str| Caller::default().with_address(address.parse().ok());
    for (heavy, same, other) in [
        (user("user-a"), user("user-a").with_address("192.0.2.1".parse().ok()), user("user-b")),
        (from("192.0.2.1"), from("::ffff:192.0.2.1"), from("192.0.2.2")),
        (from("2001:db8:0:1::1"), from("2001:db8:0:1::2"), from("2001:db8:0:2::1")),
    ] {
        let server = server(|_| ());
        let mut running = fill_share(&server, &heavy);
        let echo = |caller| ready(&mut call(&server, caller, "echo", json!({"message": "x".repeat(8000)}))).unwrap();
        assert_error(&echo(same), -31000, "max_memory_bytes");
        assert_eq!(text(&echo(other)).len(), 8000);
        assert!(running.iter_mut().all(|call| call.next().now_or_never().is_none()), "no running call was ended");
        drop(running);
        assert_eq!(server.memory_in_use(), 0);
    }
}

#[tokio::test]
async fn waiting_calls_leave_the_share_and_their_answers_get_in() {
    for revision in [MODERN, LEGACY] {
        let server = server(|_| ());
        let mut peer = Peer::with(&server, revision, json!({"elicitation": {}}), user("user-a")).await;
        let at_rest = server.memory_in_use();
        let mut params = json!({"name": "confirm", "arguments": {"message": "Sure?"}});
        peer.start("tools/call", params.clone()).await;
        let ask = peer.next().await;
        tokio::task::yield_now().await;
        assert_eq!(server.memory_in_use(), at_rest);

        let _running = fill_share(&server, &user("user-a"));
        if revision.is_modern() {
            params["requestState"] = ask["result"]["requestState"].clone();
            params["inputResponses"] = json!({"confirm": accept(json!({"ok": true}))});
            peer.start("tools/call", params).await;
        } else {
            peer.send(json!({"jsonrpc": "2.0", "id": ask["id"], "result": accept(json!({"ok": true}))})).await;
        }
        assert_eq!(text(&peer.next().await), "true");
    }
}

#[tokio::test]
async fn arguments_that_decode_to_a_large_tree_count_as_that() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Tree {
        tree: Value,
    }
    let server = server_of(ServerTool::new("keep", async |Tree { tree }, _| {
        std::future::pending::<()>().await;
        Ok(tree.to_string())
    }));
    let mut running = call(&server, user("user-a"), "keep", json!({"tree": vec![json!([[[[0]]]]); 2000]}));
    let charged_by_length = server.memory_in_use();
    assert_eq!(ready(&mut running), None);
    assert!(server.memory_in_use() > 10 * charged_by_length, "{} from {charged_by_length}", server.memory_in_use());
}

#[tokio::test]
async fn a_reply_counts_until_its_bytes_are_dropped() {
    let server = server(|_| ());
    let mut unwritten = Vec::new();
    let mut calls = Vec::from_iter((0..14).map(|_| call(&server, user("user-a"), "fill", json!({"length": 60_000}))));
    let failure = loop {
        match calls.pop().unwrap().next().await.unwrap() {
            Outgoing::Response { error: Some(error), .. } => break error,
            reply if unwritten.len() % 2 == 0 => unwritten.push(reply.into_frame().into_parts()[0].slice(1..)),
            reply => unwritten.push(reply.into_frame().enclose(&[b"data: "], b"\n\n")),
        }
    };
    assert_eq!((unwritten.len(), failure.code.0), (13, -32603));
    assert!(failure.message.contains("The tool has run") && failure.message.contains("max_memory_bytes"), "{failure}");
    drop(unwritten);
    assert_eq!(server.memory_in_use(), 0);
}

#[tokio::test]
async fn a_result_may_have_max_bytes_and_no_more() {
    let server = server(|_| ());
    let fill = |length: usize| call(&server, Caller::default(), "fill", json!({"length": length}));
    let room = MAX_BYTES - fill(0).next().await.unwrap().into_frame().len();
    assert_eq!(text(&ready(&mut fill(room)).unwrap()).len(), room);
    let expected =
        "The tool has run, but its result was not sent: it has 65537 bytes, over the limit of 65536 (max_bytes)";
    assert_error(&ready(&mut fill(room + 1)).unwrap(), -32603, expected);
}

#[tokio::test]
async fn a_notification_over_max_bytes_is_left_out() {
    let mut peer = Peer::new(&server(|_| ()), MODERN).await;
    for (length, expected) in [(MAX_BYTES - 1000, &[1, 2][..]), (MAX_BYTES, &[2])] {
        let params = json!({"name": "report", "arguments": {"length": length}, "_meta": {"progressToken": 1}});
        peer.start("tools/call", params).await;
        for done in expected {
            assert_eq!(peer.next().await["params"]["progress"], *done);
        }
        assert_eq!(text(&peer.next().await), "reported");
    }
}

#[tokio::test(start_paused = true)]
async fn the_oldest_stream_of_the_heaviest_caller_gives_way() {
    for (limit, max_listen_streams) in [("max_listen_streams", 5), ("max_memory_bytes", 1000)] {
        let server = server(|limits| limits.max_listen_streams = max_listen_streams);
        let open = |name| {
            let mut stream = listen(&server, user(name), 100);
            assert_eq!(ready(&mut stream).unwrap()["method"], "notifications/subscriptions/acknowledged", "{limit}");
            stream
        };
        let mut light = open("light");
        let mut heavy = until_busy(limit, || listen(&server, user("heavy"), 100));
        let mut ended = || {
            Vec::from_iter(
                (0..heavy.len()).filter(|&n| ready(&mut heavy[n]).is_some_and(|end| end["result"].is_object())),
            )
        };
        assert_eq!(ended(), [0; 0], "its own new streams are refused");

        tokio::time::advance(Duration::from_mins(1)).await;
        let _renewed = open("heavy");
        assert_eq!(ended(), [0], "{limit}: an old stream gives way to its own caller");

        let mut newcomers = Vec::new();
        let gave_way = loop {
            newcomers.push(open(["a", "b", "c", "d", "e", "f", "g", "h"][newcomers.len()]));
            if let [oldest, ..] = ended()[..] {
                break oldest;
            }
        };
        assert_eq!(gave_way, 1, "{limit}");
        assert_eq!(ready(&mut light), None);
    }
}

#[tokio::test]
async fn a_connections_subscriptions_count() {
    let server = server(|_| ());
    let mut peer = Peer::new(&server, LEGACY).await;
    let at_rest = server.memory_in_use();
    let uri = |n: usize| json!({"uri": format!("file:///{n}/{}", "x".repeat(4000))});
    let mut count = 0;
    let refusal = loop {
        match peer.request("resources/subscribe", uri(count)).await {
            reply if reply.get("error").is_some() => break reply,
            _ => count += 1,
        }
        assert!(count < 128);
    };
    assert_error(&refusal, -31000, "max_memory_bytes");
    for n in 0..count {
        assert_eq!(peer.request("resources/unsubscribe", uri(n)).await["result"], json!({}));
    }
    assert_eq!(server.memory_in_use(), at_rest);
}

#[test]
fn the_budget_must_have_room_for_the_longest_message() {
    let error = builder().limits(|limits| limits.max_memory_bytes = Some(100 << 20)).build().unwrap_err().to_string();
    assert!(
        error.contains("max_memory_bytes must be at least 536870912") && error.contains("lower max_bytes"),
        "{error}"
    );
    assert!(builder().limits(|limits| limits.message.max_bytes = usize::MAX).build().is_ok());
}
