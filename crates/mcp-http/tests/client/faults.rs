use std::time::Duration;

use mcp_core::jsonrpc::ErrorCode;
use mcp_core::{Error, TransportError};
use mcp_http::client::HttpTransport;
use tokio::join;

use crate::mock::*;

/// How a call fails when `script` is the server. The call must not be sent again, and the client must still work.
async fn failure(script: impl AsyncFnOnce(Exchange)) -> Error {
    let (client, mut mock) = Mock::modern(builder().limits(|limits| limits.message.max_bytes = 10_000)).await;
    let (result, ()) = join!(patiently(client.call("a", ())), async { script(mock.expect("tools/call").await).await });
    join!(client.get_prompt("p", ()), mock.answer("prompts/get", serde_json::json!({"messages": []}))).0.unwrap();
    result.unwrap_err()
}

#[tokio::test(start_paused = true)]
async fn a_status_is_a_protocol_error_only_if_its_body_is_one() {
    assert_eq!(failure(async |it| it.error(404, -32601).await).await.code(), Some(ErrorCode::METHOD_NOT_FOUND));
    assert_eq!(failure(async |it| it.error(400, -32021).await).await.code(), Some(ErrorCode::MISSING_CAPABILITY));
    let error = failure(async |it| it.respond(502, "", "<h1>Bad Gateway</h1>").await).await;
    assert!(
        matches!(&error, Error::Transport(TransportError::Status { status: 502, body }) if body.contains("Gateway"))
    );
    let error = failure(async |it| it.error(401, -32000).await).await;
    assert!(matches!(error, Error::Transport(TransportError::Status { status: 401, .. })));
}

#[tokio::test(start_paused = true)]
async fn a_reply_without_the_response_is_described() {
    for (status, body, clue) in
        [(200, "<html>Sign in", "text/html"), (202, "", "202"), (200, r#"{"jsonrpc":"2.0","id":77,"result":{}}"#, "77")]
    {
        let error = failure(async |it| it.respond(status, "content-type: text/html\r\n", body).await).await;
        assert!(matches!(error, Error::Decode(_)) && error.to_string().contains(clue), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_breaks_fails_the_call_and_does_not_repeat_it() {
    for start in ["", "HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\n{", "SSH-2.0\r\n"] {
        let error = failure(async |mut it| drop((it.write(start).await, it))).await;
        assert!(matches!(error, Error::Transport(TransportError::Failed(_))), "{error:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_is_too_large_or_endless_is_cut_short() {
    let declared = failure(async |mut it| {
        it.write("HTTP/1.1 200 OK\r\ncontent-length: 99999999999\r\n\r\n").await;
        it.expect_hang_up().await;
    });
    assert!(matches!(declared.await, Error::Limit(_)));
    let (json, events, filler) = ("application/json", "text/event-stream", "x".repeat(1000));
    for (media_type, start, repeated) in [
        (json, "{", &filler),
        (events, "data: ", &format!("{filler}\ndata: ")),
        (events, "data: ", &filler),
        (events, "id: ", &filler),
        (events, "event: ", &filler),
    ] {
        let endless = failure(async |it| {
            let mut reply = it.chunked(media_type).await;
            reply.chunk(start).await;
            patiently(async { while reply.chunk(repeated).await {} }).await;
        });
        assert!(matches!(endless.await, Error::Limit(message) if message.contains("max_bytes")), "{start}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_may_be_as_large_as_the_default_limit_and_no_larger() {
    const LIMIT: usize = 32 << 20;
    let (client, mut mock) = Mock::modern(builder()).await;
    for (framing, bytes) in ["declared", "chunked", "event"].into_iter().flat_map(|it| [(it, LIMIT), (it, LIMIT + 1)]) {
        let (result, ()) = join!(client.request_raw("a", ()), async {
            let request = mock.expect("a").await;
            let empty = request.response(text("")).to_string();
            let body = empty.replace(r#""""#, &format!(r#""{}""#, "x".repeat(bytes - empty.len())));
            let (mut reply, body) = match framing {
                "declared" => return request.respond(200, "", body).await,
                "chunked" => (request.chunked("application/json").await, body),
                _ => (request.stream().await, format!("data: {body}\r\n\r\n")),
            };
            reply.chunk(body).await;
            reply.end().await;
        });
        match result {
            Ok(_) => assert_eq!(bytes, LIMIT, "{framing}"),
            Err(error) => assert!(bytes > LIMIT && matches!(error, Error::Limit(_)), "{framing}: {error}"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_stalls_anywhere_times_out_and_leaves_nothing_behind() {
    let (client, mut mock) = Mock::modern(builder().limits(|limits| limits.timeout = Duration::from_secs(3600))).await;
    for start in [
        "",
        "HTTP/1.1 200 OK\r\ncontent-le",
        "HTTP/1.1 100 Continue\r\n\r\n",
        "HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\n{",
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: {",
    ] {
        let (result, ()) = join!(client.call("a", ()), async {
            let mut request = mock.expect("tools/call").await;
            request.write(start).await;
            tokio::time::sleep(Duration::from_millis(20)).await;
            tokio::time::advance(Duration::from_secs(3600)).await;
            request.expect_hang_up().await;
        });
        assert!(matches!(result, Err(Error::Timeout(_))), "{start}: {result:?}");
    }
    drop(client);
    // Only the mock's listener is left.
    until_tasks_are_down_to(1).await;
}

#[tokio::test(start_paused = true)]
async fn a_refusal_whose_body_stalls_is_still_reported() {
    let stalled = failure(async |mut it| {
        it.write("HTTP/1.1 503 X\r\ncontent-length: 100\r\n\r\n<").await;
        it.expect_hang_up().await;
    });
    assert!(matches!(stalled.await, Error::Transport(TransportError::Status { status: 503, .. })));
}

/// Linux leaves a connection unanswered while the listener's queue is full.
#[cfg(target_os = "linux")]
#[tokio::test(start_paused = true)]
async fn a_connection_that_never_opens_is_known_not_to_have_run() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listener = socket.listen(0).unwrap();
    let address = listener.local_addr().unwrap();
    let connect = |_| std::net::TcpStream::connect_timeout(&address, Duration::from_millis(200)).ok();
    let _queued: Vec<_> = (0..8).map_while(connect).collect();
    let error = builder().connect(format!("http://{address}/mcp")).await.unwrap_err();
    assert!(matches!(error, Error::Transport(TransportError::Unreachable(_))), "{error}");
}

#[tokio::test(start_paused = true)]
async fn keep_alives_do_not_put_the_timeout_off() {
    let (client, mut mock) = Mock::modern(builder()).await;
    let (result, ()) = join!(client.call("a", ()).timeout(Duration::from_secs(1)), async {
        let mut stream = mock.expect("tools/call").await.stream().await;
        patiently(async {
            while stream.chunk(":\n\n").await {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        })
        .await;
    });
    assert!(matches!(result, Err(Error::Timeout(_))));
}

#[tokio::test]
async fn an_address_that_is_wrong_is_explained_without_its_secrets() {
    for url in ["localhost:8080/mcp", "npx server", "ftp://127.0.0.1/secret"] {
        assert!(matches!(builder().connect(url).await, Err(Error::Setup(message)) if !message.contains("secret")));
    }
    // Bound but not listening, so the port refuses and stays ours.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let error = builder().connect(format!("http://me:secret@{address}/secret?key=secret")).await.unwrap_err();
    assert!(matches!(error, Error::Transport(TransportError::Unreachable(_))));
    let shown = format!("{error} {error:?}");
    assert!(shown.contains(&address.to_string()) && !shown.contains("secret"), "{shown}");

    let transport = HttpTransport::new(format!("http://{address}/mcp?key=secret")).unwrap().bearer("secret").unwrap();
    assert!(!format!("{transport:?}").contains("secret"));
    assert!(
        matches!(transport.header("x-key", "a\r\nb: secret"), Err(Error::Setup(message)) if !message.contains("secret"))
    );
}
