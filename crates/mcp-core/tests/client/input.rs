use std::sync::Arc;
use std::time::Duration;

use mcp_core::Error;
use mcp_core::client::{ClientBuilder, Round};
use mcp_core::jsonrpc::{ErrorCode, RpcError};
use mcp_core::types::{ElicitResult, Root};
use serde_json::{Value, json};
use tokio::join;
use tokio::time::{Instant, sleep};

use crate::peer::*;

fn form() -> Value {
    let fields = json!({"name": {"type": "string", "default": "x"}, "age": {"type": "integer", "default": 30}, "city": {"type": "string"}});
    json!({"message": "Who?", "requestedSchema": {"type": "object", "properties": fields}})
}

fn asks(requests: Value, state: Option<&str>) -> Value {
    json!({"resultType": "input_required", "inputRequests": requests, "requestState": state})
}

fn asks_form() -> Value {
    asks(json!({"who": {"method": "elicitation/create", "params": form()}}), None)
}

fn accepting() -> ClientBuilder {
    builder().on_elicit(|_| async { Ok(ElicitResult::accept(json!({"name": "user-a", "age": null}))?) })
}

fn accepted() -> Value {
    json!({"action": "accept", "content": {"name": "user-a", "age": 30}})
}

#[tokio::test(start_paused = true)]
async fn handlers_imply_capabilities() {
    let all = || {
        accepting()
            .elicit_urls()
            .on_sample(|_| std::future::pending())
            .sample_with_tools()
            .on_roots(std::future::pending)
    };
    let mut expected = json!({"elicitation": {"form": {}, "url": {}}, "sampling": {"tools": {}}, "roots": {}});
    let (transport, mut peer) = pair();
    let (_, probe) = join!(all().connect(transport), peer.handshake(MODERN));
    assert_eq!(probe["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"], expected);
    let (transport, mut peer) = pair();
    expected["roots"]["listChanged"] = true.into();
    assert_eq!(join!(all().connect(transport), peer.handshake(LEGACY)).1["params"]["capabilities"], expected);
}

#[tokio::test(start_paused = true)]
async fn each_round_carries_its_own_answers_and_state() {
    let (client, mut peer) = connect(accepting(), MODERN).await;
    let (result, requests) = join!(client.call("a", json!({"x": 1})), async {
        [
            peer.answer("tools/call", asks(json!({}), Some("{ \"é\" }"))).await,
            peer.answer("tools/call", asks_form()).await,
            peer.answer("tools/call", text("done")).await,
        ]
    });
    assert_eq!(result.unwrap().text(), "done");
    let sent = |member: &str| requests.each_ref().map(|request| request["params"].get(member).cloned());
    assert_eq!(sent("requestState"), [None, Some(json!("{ \"é\" }")), None]);
    assert_eq!(sent("inputResponses"), [None, None, Some(json!({"who": accepted()}))]);
    assert_eq!(sent("arguments"), [(); 3].map(|()| Some(json!({"x": 1}))));
    assert_ne!(requests[1]["id"], requests[2]["id"]);
}

#[tokio::test(start_paused = true)]
async fn inputs_of_one_round_are_answered_together() {
    let both = Arc::new(tokio::sync::Barrier::new(2));
    let roots = builder().on_roots(move || {
        let both = both.clone();
        async move { Ok((both.wait().await, vec![Root::new("file:///a")]).1) }
    });
    let (client, mut peer) = connect(roots, MODERN).await;
    let (_, retry) = join!(client.call("a", ()), async {
        peer.answer("tools/call", asks(json!({"a": {"method": "roots/list"}, "b": {"method": "roots/list"}}), None))
            .await;
        peer.answer("tools/call", text("done")).await
    });
    assert_eq!(retry["params"]["inputResponses"]["b"], json!({"roots": [{"uri": "file:///a"}]}));
}

#[tokio::test(start_paused = true)]
async fn a_root_that_is_no_file_or_leads_upwards_is_not_sent() {
    for uri in ["/home/project", "https://example.com/", "file:///a/../b", "file:///a/%2E%2e"] {
        let (client, mut peer) =
            connect(builder().on_roots(move || async move { Ok(vec![Root::new(uri)]) }), MODERN).await;
        let ask = asks(json!({"a": {"method": "roots/list"}}), None);
        let (result, _) = join!(client.call("a", ()), peer.answer("tools/call", ask));
        assert!(matches!(&result, Err(Error::Input(cause)) if cause.to_string().contains(uri)), "{result:?}");
        peer.expect_silence().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_use_without_its_result_does_not_reach_the_model() {
    let (client, mut peer) = connect(builder().on_sample(|_| async { Err("reached".into()) }), MODERN).await;
    let message = json!({"role": "assistant", "content": {"type": "tool_use", "id": "1", "name": "a", "input": {}}});
    let ask = json!({"method": "sampling/createMessage", "params": {"messages": [message], "maxTokens": 1}});
    let (result, _) = join!(client.call("a", ()), peer.answer("tools/call", asks(json!({ "a": ask }), None)));
    assert!(matches!(&result, Err(Error::Input(cause)) if cause.to_string().contains("their results")), "{result:?}");
}

#[tokio::test(start_paused = true)]
async fn the_rounds_are_bounded() {
    let (client, mut peer) = connect(accepting(), MODERN).await;
    let (result, _) = join!(client.call("a", ()), async {
        for _ in 0..=32 {
            peer.answer("tools/call", asks_form()).await;
        }
    });
    assert!(matches!(&result, Err(Error::Limit(message)) if message.contains("max_input_rounds")), "{result:?}");
    peer.expect_silence().await;
}

#[tokio::test(start_paused = true)]
async fn the_loop_can_be_driven_by_hand_and_fails_without_a_handler() {
    let (client, mut peer) = connect(builder(), MODERN).await;
    let (round, _) = join!(client.call("a", ()).once(), peer.answer("tools/call", asks_form()));
    let Round::InputRequired(asked) = round.unwrap() else { panic!() };
    let answers = asked.input_requests.unwrap().keys().map(|key| (key.clone(), accepted())).collect();
    let retry = client.call("a", ()).with_input(answers, asked.request_state).once();
    let (round, request) = join!(retry, peer.answer("tools/call", text("done")));
    assert!(matches!(round, Ok(Round::Complete(_))));
    assert_eq!(request["params"]["inputResponses"], json!({"who": accepted()}));

    assert!(matches!(join!(client.call("a", ()), peer.answer("tools/call", asks_form())).0, Err(Error::Input(_))));
}

#[tokio::test(start_paused = true)]
async fn the_time_that_a_user_takes_is_not_counted() {
    let slow = builder().on_elicit(|_| async {
        sleep(Duration::from_secs(600)).await;
        Ok(ElicitResult::decline().with_content(json!({"name": "typed"}).as_object().unwrap().clone()))
    });
    let (client, mut peer) = connect(slow, LEGACY).await;
    let start = Instant::now();
    let (result, answer) = join!(client.call("a", ()), async {
        peer.expect("tools/call").await;
        peer.ask("elicitation/create", form()).await
    });
    assert_eq!(answer["result"], json!({"action": "decline"}));
    assert!(matches!(result, Err(Error::Timeout(_))));
    assert_eq!(start.elapsed().as_secs(), 660);
}

#[tokio::test(start_paused = true)]
async fn a_legacy_server_learns_only_errors_that_were_meant_for_it() {
    let failing = builder()
        .on_elicit(|_| async { Err("password=hunter2".into()) })
        .on_sample(|_| async { Err(RpcError::new(ErrorCode(-1), "User rejected").into()) })
        .on_roots(|| async { panic!("hunter2") });
    let (_client, mut peer) = connect(failing, LEGACY).await;
    for (method, params, code) in [
        ("elicitation/create", form(), -32603),
        ("roots/list", json!({}), -32603),
        ("sampling/createMessage", json!({"messages": [], "maxTokens": 1}), -1),
        ("sampling/createMessage", json!({"messages": [], "maxTokens": 1, "tools": []}), -32602),
        ("elicitation/create", json!({"mode": "url", "message": "", "url": "https://example.com"}), -32602),
        ("elicitation/create", json!([]), -32602),
    ] {
        let response = peer.ask(method, params).await;
        assert!(response["error"]["code"] == code && !response.to_string().contains("hunter2"), "{response}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_legacy_server_can_cancel_its_question() {
    let held = Arc::new(());
    let in_handler = Arc::downgrade(&held);
    let waiting = builder().on_elicit(move |_| {
        let held = in_handler.upgrade();
        async move { (std::future::pending().await, held).0 }
    });
    let (_client, mut peer) = connect(waiting, LEGACY).await;
    peer.write(json!({"jsonrpc": "2.0", "id": 0, "method": "elicitation/create", "params": form()})).await;
    peer.expect_silence().await;
    assert_eq!(Arc::strong_count(&held), 2);
    peer.notify("cancelled", json!({"requestId": 0})).await;
    peer.expect_silence().await;
    assert_eq!(Arc::strong_count(&held), 1);
}

fn url_required() -> Value {
    let visit =
        json!({"mode": "url", "elicitationId": "e1", "url": "https://example.com/connect", "message": "Connect"});
    json!({"code": -32042, "message": "Sign in first", "data": {"elicitations": [visit]}})
}

#[tokio::test(start_paused = true)]
async fn a_call_that_needs_a_url_is_sent_again_once_that_is_complete() {
    let (completed, record) = Seen::new();
    let (client, mut peer) =
        connect(accepting().elicit_urls().on_elicit_complete(move |id| record(id.to_owned())), LEGACY).await;
    let start = Instant::now();
    let (result, _) = join!(client.call("a", ()), async {
        peer.refuse("tools/call", url_required()).await;
        peer.notify("elicitation/complete", json!({"elicitationId": "unknown"})).await;
        peer.expect_silence().await;
        for _ in 0..2 {
            peer.notify("elicitation/complete", json!({"elicitationId": "e1"})).await;
        }
        peer.answer("tools/call", text("done")).await;
    });
    assert_eq!((result.unwrap().text().as_str(), start.elapsed().as_secs()), ("done", 1));
    assert_eq!(completed.all(), ["e1"]);
}

#[tokio::test(start_paused = true)]
async fn a_url_that_is_not_visited_leaves_the_error_to_the_caller() {
    for builder in [accepting(), builder().on_elicit(|_| async { Ok(ElicitResult::decline()) }).elicit_urls()] {
        let (client, mut peer) = connect(builder, LEGACY).await;
        let (result, _) = join!(client.call("a", ()), peer.refuse("tools/call", url_required()));
        assert_eq!(result.unwrap_err().code(), Some(ErrorCode::URL_ELICITATION_REQUIRED));
    }
}

#[tokio::test(start_paused = true)]
async fn an_open_question_does_not_hold_the_timeout_of_a_later_call() {
    let (client, mut peer) = connect(builder().on_elicit(|_| std::future::pending()), LEGACY).await;
    peer.write(json!({"jsonrpc": "2.0", "id": "open", "method": "elicitation/create", "params": form()})).await;
    peer.ask("ping", json!({})).await;
    let result = tokio::time::timeout(Duration::from_secs(61), client.call("a", ())).await;
    assert!(matches!(result, Ok(Err(Error::Timeout(_)))), "{result:?}");
}

#[tokio::test(start_paused = true)]
async fn a_change_of_roots_is_announced_only_by_a_client_that_declared_them() {
    let (client, mut peer) = connect(builder(), LEGACY).await;
    client.roots_changed().await.unwrap();
    peer.expect_silence().await;
    let (client, mut peer) = connect(builder().on_roots(|| async { Ok(Vec::new()) }), LEGACY).await;
    client.roots_changed().await.unwrap();
    peer.expect("notifications/roots/list_changed").await;
}

#[cfg(feature = "validation")]
#[tokio::test(start_paused = true)]
async fn an_answer_is_repaired_and_one_that_does_not_fit_its_form_is_not_sent() {
    let answering = |age: &'static str| {
        builder().on_elicit(move |_| async move { Ok(ElicitResult::accept(json!({"name": "user-a", "age": age}))?) })
    };
    let (_client, mut peer) = connect(answering("30"), LEGACY).await;
    assert_eq!(peer.ask("elicitation/create", form()).await["result"], accepted());
    let mut unusable = form();
    unusable["requestedSchema"]["$schema"] = "https://example.com/another-dialect".into();
    assert_eq!(peer.ask("elicitation/create", unusable).await["error"]["code"], -32602);

    let (client, mut peer) = connect(answering("thirty"), MODERN).await;
    let (result, _) = join!(client.call("a", ()), peer.answer("tools/call", asks_form()));
    assert!(matches!(&result, Err(Error::Input(why)) if why.to_string().contains("age: expected an")), "{result:?}");
    peer.expect_silence().await;
}
