use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use mcp_core::jsonrpc::RpcError;
use mcp_core::server::{Caller, Context, Json, Next, NoArguments, Principal, ServerTool, ToolError};
use mcp_core::types::{ContentBlock, Method};
use serde_json::{Value, json};

use crate::peer::*;

fn failing(name: &str, error: fn() -> ToolError) -> ServerTool {
    ServerTool::new(name, move |_: NoArguments, _| async move { Err::<(), _>(error()) })
}

fn sleep(name: &str, seconds: u64) -> ServerTool {
    ServerTool::new(name, move |_: NoArguments, _| async move {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        Ok("slept")
    })
}

#[tokio::test]
async fn three_kinds_of_failure_stay_apart() {
    let server = server_of([
        failing("told", || ToolError::new("Out of stock.")),
        failing("private", || std::io::Error::other("password=hunter2").into()),
        failing("protocol", || RpcError::invalid_params("No.").into()),
        failing("panic", || panic!("password=hunter2")),
        ServerTool::blocking("blocking_panic", |_: NoArguments, _| -> Result<(), _> { panic!("password=hunter2") }),
        tools::echo(),
    ]);
    let mut peer = Peer::new(&server, MODERN).await;
    let told = peer.call("told", json!({})).await;
    assert_eq!((text(&told), &told["result"]["isError"]), ("Out of stock.", &json!(true)));
    assert_error(&peer.call("protocol", json!({})).await, -32602, "No.");
    assert_error(&peer.call("absent", json!({})).await, -32602, "Unknown tool: absent");
    for name in ["private", "panic", "blocking_panic"] {
        let response = peer.call(name, json!({})).await.to_string();
        assert!(response.contains("Internal error (id ") && !response.contains("hunter2"), "{response}");
    }
    let wrong = peer.call("echo", json!({"message": 5})).await;
    assert!(wrong["result"]["isError"] == true && text(&wrong).contains("message"), "{wrong}");
}

#[tokio::test]
async fn each_return_type_has_its_result() {
    fn returning<T: mcp_core::server::ToolOutput<M>, M>(name: &str, value: fn() -> T) -> ServerTool {
        ServerTool::new(name, move |_: NoArguments, _| async move { Ok(value()) })
    }
    let server = server_of([
        returning("unit", || ()),
        returning("none", || None::<String>),
        returning("str", || "a\"b"),
        returning("number", || 1.5),
        returning("list", || vec![1, 2]),
        returning("value", || json!({"a": 1})),
        returning("json", || Json([true])),
        returning("blocks", || vec![ContentBlock::text("x")]),
    ]);
    let expected = [
        ("unit", None, None),
        ("none", None, None),
        ("str", Some("a\"b"), None),
        ("number", Some("1.5"), None),
        ("list", Some("[1,2]"), Some(json!([1, 2]))),
        ("value", Some(r#"{"a":1}"#), Some(json!({"a": 1}))),
        ("json", Some("[true]"), Some(json!([true]))),
        ("blocks", Some("x"), None),
    ];
    let mut peer = Peer::new(&server, MODERN).await;
    for (name, text, structured) in expected {
        let result = &peer.call(name, json!({})).await["result"];
        assert_eq!(
            (result["content"][0]["text"].as_str(), result.get("structuredContent")),
            (text, structured.as_ref())
        );
    }
    let listed = peer.request("tools/list", json!({})).await;
    let tools = listed["result"]["tools"].as_array().unwrap().iter();
    let with_schema: Vec<_> =
        tools.filter(|tool| tool.get("outputSchema").is_some()).map(|tool| &tool["name"]).collect();
    assert_eq!(with_schema, ["list"]);
}

#[tokio::test]
async fn a_blocking_handler_holds_up_no_other_call() {
    let barrier = Arc::new(Barrier::new(2));
    let waiting = barrier.clone();
    let block = ServerTool::blocking("block", move |_: NoArguments, _| Ok(waiting.wait().is_leader()));
    let mut peer = Peer::new(&server_of([block, tools::echo()]), MODERN).await;
    let blocked = peer.start("tools/call", json!({"name": "block"})).await;
    assert_eq!(text(&peer.call("echo", json!({"message": "hi"})).await), "hi");
    barrier.wait();
    assert_eq!(peer.next().await["id"], blocked);
}

#[tokio::test]
async fn progress_arrives_whole_in_order_and_before_the_result() {
    let count = ServerTool::new("count", |_: NoArguments, ctx: Context| async move {
        for done in (0..500).flat_map(|done| [done, done]) {
            ctx.progress(done.into(), 500.0).await;
        }
        tokio::spawn(async move {
            ctx.ended().await;
            ctx.progress(1000.0, None).await;
        });
        Ok("done")
    });
    let mut peer = Peer::new(&server_of(count), MODERN).await;
    peer.start("tools/call", json!({"name": "count", "_meta": {"progressToken": "t"}})).await;
    for done in 0..500 {
        let params = &peer.next().await["params"];
        assert_eq!((params["progress"].as_f64(), &params["progressToken"]), (Some(done.into()), &json!("t")));
    }
    assert_eq!(text(&peer.next().await), "done");
    assert_eq!(text(&peer.call("count", json!({})).await), "done", "no token, no progress");
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_call_is_not_answered_and_an_ambiguous_id_cancels_nothing() {
    let mut peer = Peer::new(&server_of([sleep("short", 1), sleep("long", 2)]), MODERN).await;
    let cancelled = peer.start("tools/call", json!({"name": "short"})).await;
    peer.cancel(&cancelled).await;
    assert_eq!(text(&peer.call("long", json!({})).await), "slept");

    let twice = peer.message("tools/call", json!({"name": "short"}));
    peer.send(twice.clone()).await;
    peer.send(twice.clone()).await;
    peer.cancel(&twice["id"]).await;
    assert_eq!([&peer.next().await["id"], &peer.next().await["id"]], [&twice["id"]; 2]);
}

#[tokio::test(start_paused = true)]
async fn at_the_limit_requests_are_busy_and_cancellations_get_through() {
    let server = builder().add([tools::hang(), tools::echo()]).limits(|limits| limits.max_running_requests = 2);
    let mut peer = Peer::new(&server.build().unwrap(), MODERN).await;
    let first = peer.start("tools/call", json!({"name": "hang"})).await;
    peer.start("tools/call", json!({"name": "hang"})).await;
    assert_error(&peer.call("echo", json!({"message": "hi"})).await, -31000, "max_running_requests");
    peer.cancel(&first).await;
    tokio::time::sleep(Duration::from_millis(1)).await;
    assert_eq!(text(&peer.call("echo", json!({"message": "hi"})).await), "hi");
}

#[tokio::test(start_paused = true)]
async fn handlers_wait_while_the_client_leaves_replies_unread() {
    let runs = Arc::new(AtomicUsize::new(0));
    let counted = runs.clone();
    let large = ServerTool::new("large", move |_: NoArguments, _| {
        counted.fetch_add(1, SeqCst);
        async { Ok("x".repeat(100_000)) }
    });
    let mut peer = Peer::new(&server_of(large), MODERN).await;
    for _ in 0..200 {
        peer.start("tools/call", json!({"name": "large"})).await;
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert!(runs.load(SeqCst) < 20, "{runs:?} replies are held");
    for _ in 0..200 {
        assert_eq!(text(&peer.next().await).len(), 100_000);
    }
}

#[tokio::test(start_paused = true)]
async fn at_the_end_of_input_what_was_read_is_answered_within_a_deadline() {
    let mut peer = Peer::new(&server_of([sleep("short", 4), sleep("long", 6)]), MODERN).await;
    peer.start("tools/call", json!({"name": "long"})).await;
    let unterminated = peer.message("tools/call", json!({"name": "short"}));
    peer.write(unterminated.to_string()).await;
    peer.close_input();
    assert_eq!(peer.next().await["id"], unterminated["id"]);
    assert_eq!(peer.next_or_end().await, None);
    peer.serving.await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn shutdown_refuses_new_calls_and_loses_no_reply() {
    let server = server_of(sleep("sleep", 10));
    let mut peer = Peer::new(&server, MODERN).await;
    let listen = peer.start("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}})).await;
    let call = peer.start("tools/call", json!({"name": "sleep"})).await;
    peer.next().await;
    let stopping = tokio::spawn(async move { server.shutdown().await });
    assert_eq!(peer.next().await["result"]["_meta"]["io.modelcontextprotocol/subscriptionId"], listen);
    let end = peer.next().await;
    assert_eq!((&end["method"], &end["params"]["requestId"]), (&json!("notifications/cancelled"), &listen));
    assert_error(&peer.call("sleep", json!({})).await, -31000, "shutting down");
    assert_eq!(peer.next().await["id"], call);
    assert!(stopping.await.unwrap());
    assert_eq!(peer.next_or_end().await, None);
}

#[tokio::test]
async fn middleware_runs_outermost_first_and_can_answer_or_panic() {
    let tag = |name: &'static str| {
        move |ctx: Context, next: Next| async move {
            let so_far = ctx.attached::<String>().unwrap_or_default();
            ctx.attach(format!("{so_far}{name}"));
            match ctx.params().name() {
                Some("refused") => Err(RpcError::invalid_request("Refused.")),
                Some("panics") => panic!("in middleware"),
                _ => next.run().await,
            }
        }
    };
    let seen = ServerTool::new("seen", |_: NoArguments, ctx: Context| async move {
        Ok(ctx.attached::<String>().as_deref().cloned())
    });
    let server = builder().add(seen).intercept(tag("c")).middleware(tag("a")).middleware(tag("b"));
    let mut peer = Peer::new(&server.build().unwrap(), MODERN).await;
    assert_error(&peer.call("refused", json!({})).await, -32600, "Refused.");
    assert_error(&peer.call("panics", json!({})).await, -32603, "Internal error");
    assert_eq!(text(&peer.call("seen", json!({})).await), "abc");
}

#[tokio::test]
async fn scopes_fail_closed_for_all_but_the_local_user() {
    let server = server_of(tools::echo().scope("read write"));
    let holding =
        |scopes: &[&str]| Caller::default().with_principal(Principal::new("i", "user-a").with_scopes(scopes.to_vec()));
    let callers = [
        (Caller::default(), false),
        (holding(&["read"]), false),
        (holding(&["write", "read"]), true),
        (Caller::local(), true),
    ];
    for (caller, allowed) in callers {
        let response =
            Peer::with(&server, MODERN, json!({}), caller).await.call("echo", json!({"message": "hi"})).await;
        match allowed {
            true => assert_eq!(text(&response), "hi"),
            false => assert_eq!(response["error"]["data"], json!({"requiredScopes": ["read", "write"]})),
        }
    }
}

#[tokio::test]
async fn custom_methods_are_typed() {
    struct Double;
    impl Method for Double {
        const NAME: &str = "example/double";
        type Params = std::collections::HashMap<String, Value>;
        type Result = Value;
    }
    let server = builder().on(Double, |params, _| async move { Ok(json!({"n": params["n"].as_i64().map(|n| n * 2)})) });
    let server = server.build().unwrap();
    let modern = Peer::new(&server, MODERN).await.request(Double::NAME, json!({"n": 4})).await;
    assert_eq!((&modern["result"]["n"], &modern["result"]["resultType"]), (&json!(8), &json!("complete")));
    assert_eq!(
        Peer::new(&server, LEGACY).await.request(Double::NAME, json!({"n": 4})).await["result"],
        json!({"n": 8})
    );
}
