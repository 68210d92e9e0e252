use std::time::Duration;

use futures_util::future::join_all;
use mcp_core::client::{Change, Client};
use mcp_core::types::{Root, SubscriptionFilter};
use mcp_core::{Error, TransportError};
use serde_json::json;
use tokio::join;
use tokio::time::Instant;

use crate::mock::*;

async fn with_stream() -> (Client, Mock, Exchange) {
    let mut mock = Mock::start().await;
    let (client, stream) = join!(builder().connect(&mock.url), async {
        mock.expect("server/discover").await.respond(400, "", "Bad Request: no session").await;
        mock.initialize("s1").await;
        mock.expect("GET").await.stream().await
    });
    (client.unwrap(), mock, stream)
}

#[tokio::test(start_paused = true)]
async fn a_session_ends_with_delete_when_closed_or_dropped() {
    let (client, mut mock, stream) = with_stream().await;
    join!(client.close(), async {
        let delete = mock.expect("DELETE").await;
        assert_eq!(delete.header("mcp-session-id"), Some("s1"));
        delete.status(405).await;
    });
    stream.expect_hang_up().await;
    drop(client);
    mock.expect_silence().await;

    let (client, mut mock, stream) = with_stream().await;
    drop(client);
    mock.expect("DELETE").await.status(200).await;
    stream.expect_hang_up().await;
    // Only the mocks' two listeners are left.
    until_tasks_are_down_to(2).await;
}

#[tokio::test(start_paused = true)]
async fn a_lost_session_is_replaced_once_for_all_callers() {
    let (client, mut mock) = Mock::session(legacy()).await;
    let (results, ()) = join!(join_all([(); 2].map(|()| client.call("a", ()))), async {
        for request in [mock.expect("tools/call").await, mock.expect("tools/call").await] {
            request.error(404, -32001).await;
        }
        mock.initialize("s2").await;
        let (served, lost_again) = (mock.expect("tools/call").await, mock.expect("tools/call").await);
        assert_eq!(served.header("mcp-session-id"), Some("s2"));
        served.result(text("ok")).await;
        lost_again.status(404).await;
    });
    assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 1);
    assert!(results.iter().any(|result| matches!(result, Err(Error::Transport(TransportError::SessionLost)))));
    mock.expect_silence().await;
}

#[tokio::test(start_paused = true)]
async fn a_bad_request_is_a_lost_session_only_if_a_ping_is_refused_too() {
    let (client, mut mock) = Mock::session(legacy()).await;
    let (result, ()) = join!(client.call("a", ()), async {
        mock.expect("tools/call").await.error(400, -32000).await;
        mock.answer("ping", json!({})).await;
    });
    assert!(matches!(result, Err(Error::Protocol(_))), "{result:?}");

    let (result, ()) = join!(client.call("a", ()), async {
        mock.expect("tools/call").await.error(400, -32000).await;
        let ping = mock.expect("ping").await;
        assert_eq!(ping.header("mcp-session-id"), Some("s1"));
        ping.respond(400, "", "Bad Request: No valid session ID provided").await;
        mock.initialize("s2").await;
        mock.answer("tools/call", text("ok")).await;
    });
    assert_eq!(result.unwrap().text(), "ok");
}

#[tokio::test(start_paused = true)]
async fn a_session_can_be_rejoined() {
    let mut mock = Mock::start().await;
    let transport = mock.transport().standalone_stream(false).delete_on_close(false);
    let first = join!(legacy().connect(transport.clone()), mock.initialize("s1")).0.unwrap();
    let saved = serde_json::to_string(&first.session().unwrap()).unwrap();
    first.close().await;

    let second = builder().rejoin(serde_json::from_str(&saved).unwrap()).connect(transport).await.unwrap();
    assert_eq!(second.server(), first.server());
    let (result, ()) = join!(second.call("a", ()), async {
        let request = mock.expect("tools/call").await;
        assert_eq!(
            (request.header("mcp-session-id"), request.header("mcp-protocol-version")),
            (Some("s1"), Some("2025-11-25"))
        );
        assert!(request.body["id"].as_u64().unwrap() > 1 << 32);
        request.result(text("ok")).await;
    });
    result.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_question_on_the_calls_stream_is_answered_and_a_dropped_call_is_cancelled() {
    let (client, mut mock) = Mock::session(legacy().on_roots(|| async { Ok(vec![Root::new("file:///a")]) })).await;
    let asking = async {
        let mut stream = mock.expect("tools/call").await.stream().await;
        stream.event(json!({"jsonrpc": "2.0", "id": stream.body["id"], "method": "roots/list"})).await;
        let answer = mock.expect("POST").await;
        assert_eq!(answer.body, stream.response(json!({"roots": [{"uri": "file:///a"}]})));
        answer.status(202).await;
        stream
    };
    let stream = tokio::select! {
        result = client.call("a", ()) => panic!("{result:?}"),
        stream = asking => stream,
    };
    assert_eq!(mock.expect("notifications/cancelled").await.body["params"]["requestId"], stream.body["id"]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_is_resumed_after_the_wait_that_the_server_asked_for() {
    let (client, mut mock) = Mock::session(legacy()).await;
    let (result, ()) = join!(client.call("a", ()), async {
        let mut stream = mock.expect("tools/call").await.stream().await;
        let response = stream.response(text("ok"));
        stream.chunk("id: e1\nretry: 400\ndata:\n\nid: e2\ndata: {\"cut").await;
        let cut = Instant::now();
        drop(stream);
        let resumption = mock.expect("GET").await;
        assert!(cut.elapsed() >= Duration::from_millis(400));
        resumption.status(503).await;
        let mut stream = mock.expect("GET").await.stream().await;
        assert_eq!((stream.header("last-event-id"), stream.header("mcp-session-id")), (Some("e1"), Some("s1")));
        stream.event(response).await;
    });
    assert_eq!(result.unwrap().text(), "ok");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_may_have_run_is_never_sent_again() {
    for refusals in [&[404][..], &[503; 2]] {
        let mut mock = Mock::start().await;
        let transport = mock.transport().standalone_stream(false).max_resumptions(2);
        let client = join!(legacy().connect(transport), mock.initialize("s1")).0.unwrap();
        let (result, ()) = join!(client.call("a", ()), async {
            let mut stream = mock.expect("tools/call").await.stream().await;
            stream.chunk("id: e1\nretry: 0\ndata:\n\n").await;
            stream.end().await;
            for status in refusals {
                mock.expect("GET").await.status(*status).await;
            }
        });
        assert!(matches!(result, Err(Error::Transport(TransportError::Status { .. } | TransportError::Failed(_)))));
        mock.expect_silence().await;
    }
}

#[tokio::test(start_paused = true)]
async fn changes_go_on_through_a_broken_stream_and_a_lost_session() {
    let (client, mut mock, stream) = with_stream().await;
    let filter = SubscriptionFilter::default().with_resource_subscriptions(["a:1".to_owned()]);
    let mut changes = join!(client.listen(filter), mock.answer("resources/subscribe", json!({}))).0.unwrap();
    let mut next = async || patiently(changes.next()).await.unwrap().unwrap();
    let update = json!({"jsonrpc": "2.0", "method": "notifications/resources/updated", "params": {"uri": "a:1"}});

    drop(stream);
    let mut stream = mock.expect("GET").await.stream().await;
    assert_eq!(next().await, Change::Missed);
    stream.chunk(format!("id: e1\ndata: {update}\n\n")).await;
    assert_eq!(next().await, Change::Resource("a:1".into()));

    stream.end().await;
    for last_id in [Some("e1"), None] {
        let request = mock.expect("GET").await;
        assert_eq!(request.header("last-event-id"), last_id);
        request.status(404).await;
    }
    mock.initialize("s2").await;
    let mut stream = mock.expect("GET").await.stream().await;
    mock.answer("resources/subscribe", json!({})).await;
    assert_eq!(next().await, Change::Missed);
    stream.event(update).await;
    assert_eq!(next().await, Change::Resource("a:1".into()));
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_ends_at_once_is_reopened_ever_more_slowly() {
    let (_client, mut mock, mut stream) = with_stream().await;
    for (round, at_least) in [125, 250, 500, 1000].into_iter().enumerate() {
        if round % 2 == 1 {
            let greeting = json!({"level": "info", "data": "connected"});
            stream.event(json!({"jsonrpc": "2.0", "method": "notifications/message", "params": greeting})).await;
        }
        let ended = Instant::now();
        stream.end().await;
        stream = mock.expect("GET").await.stream().await;
        assert!(ended.elapsed() >= Duration::from_millis(at_least));
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_without_a_stream_is_asked_once_and_offers_no_changes() {
    for status in [405, 404] {
        let mut mock = Mock::start().await;
        let (client, ()) = join!(legacy().connect(&mock.url), async {
            mock.initialize("s1").await;
            mock.expect("GET").await.status(status).await;
        });
        let client = client.unwrap();
        mock.expect_silence().await;
        let mut changes = client.listen(SubscriptionFilter::default().with_tools_list_changed(true)).await.unwrap();
        assert_eq!(*changes.accepted(), SubscriptionFilter::default());
        assert!(changes.next().await.is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn a_question_holds_only_its_own_call_and_ends_with_it() {
    let (asked, mut questions) = tokio::sync::mpsc::unbounded_channel();
    let never_answering = legacy().on_roots(move || {
        let (open, ended) = tokio::sync::oneshot::channel::<()>();
        asked.send(ended).unwrap();
        async move {
            let _open = open;
            std::future::pending().await
        }
    });
    let (client, mut mock) = Mock::session(never_answering).await;
    let asking = tokio::spawn(client.call("a", ()).timeout(Duration::from_secs(2)));
    let mut stream = mock.expect("tools/call").await.stream().await;
    let unanswered = tokio::spawn(client.call("b", ()).timeout(Duration::from_secs(3)));
    let _held = mock.expect("tools/call").await;
    stream.event(json!({"jsonrpc": "2.0", "id": "q", "method": "roots/list"})).await;
    let ended = patiently(questions.recv()).await.unwrap();

    assert!(matches!(patiently(unanswered).await.unwrap(), Err(Error::Timeout(_))));
    assert!(!asking.is_finished());
    asking.abort();
    patiently(ended).await.unwrap_err();

    for _ in 0..2 {
        mock.expect("notifications/cancelled").await.status(202).await;
    }
    let (cut_off, ended) = join!(client.call("c", ()), async {
        let mut stream = mock.expect("tools/call").await.stream().await;
        stream.event(json!({"jsonrpc": "2.0", "id": "r", "method": "roots/list"})).await;
        patiently(questions.recv()).await
    });
    assert!(matches!(cut_off, Err(Error::Transport(_))));
    patiently(ended.unwrap()).await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn calls_and_changes_follow_a_server_that_is_rolled_back() {
    let (client, mut mock) = Mock::modern(builder()).await;
    let filter = SubscriptionFilter::default().with_tools_list_changed(true);
    let (changes, old_stream) = join!(client.listen(filter.clone()), async {
        let mut stream = mock.expect("subscriptions/listen").await.stream().await;
        let method = "notifications/subscriptions/acknowledged";
        stream.event(json!({"jsonrpc": "2.0", "method": method, "params": {"notifications": filter}})).await;
        stream
    });
    let (refused, ()) = join!(client.call("a", ()), async { mock.expect("tools/call").await.error(400, -32000).await });
    refused.unwrap_err();
    old_stream.expect_hang_up().await;

    mock.expect("server/discover").await.error(400, -32000).await;
    mock.initialize("s1").await;
    let _stream = mock.expect("GET").await.stream().await;
    assert_eq!(patiently(changes.unwrap().next()).await.unwrap().unwrap(), Change::Missed);
    join!(client.call("a", ()), mock.answer("tools/call", text("ok"))).0.unwrap();
}
