//! One round of what clients do over HTTP/1.1, well and badly. Every reply is checked.

use mcp_tests::CappedServer;
use mcp_tests::raw::{Connection, Request, Session, text};
use serde_json::{Value, json};

pub(crate) fn round(server: &CappedServer, kept_alive: &mut Connection, name: &str) {
    calls(kept_alive, name);
    listening(server, kept_alive, name);
    session(server, kept_alive, name);
    tasks(kept_alive);
    abandoning(server, kept_alive);
    bad_input(server, kept_alive, name);
}

fn calls(connection: &mut Connection, name: &str) {
    let long = name.repeat(1000);
    assert!(text(&connection.ask(&Request::call("echo", json!({"text": long})))) == long);
    assert_eq!(text(&connection.ask(&Request::call("count", json!({"steps": 5})))), "counted");
    assert!(connection.ask(&Request::modern("tools/list", json!({})))["result"]["tools"].is_array());
    let mut call = json!({"name": "confirm", "arguments": {"item": name}});
    call["requestState"] =
        connection.ask(&Request::modern("tools/call", call.clone()))["result"]["requestState"].take();
    call["inputResponses"] = json!({"confirm": {"action": "accept", "content": {"ok": true}}});
    assert_eq!(text(&connection.ask(&Request::modern("tools/call", call))), format!("{name}:true"));
}

fn listening(server: &CappedServer, connection: &mut Connection, uri: &str) {
    let mut stream = begin(server, &Request::listen(uri)).0;
    connection.ask(&Request::call("touch", json!({"uri": uri})));
    assert_eq!(stream.message().unwrap()["params"]["uri"], uri);
}

fn session(server: &CappedServer, connection: &mut Connection, uri: &str) {
    let (session, mut changes) = (Session::open(connection), server.connect());
    connection.ask(&session.post(json!({"id": 1, "method": "resources/subscribe", "params": {"uri": uri}})));
    assert_eq!(changes.send(&session.without_body("GET")), 200);
    connection.ask(&session.call("touch", json!({"uri": uri})));
    assert_eq!(changes.message().unwrap()["params"]["uri"], uri);

    let (mut asking, ask) = begin(server, &session.call("confirm", json!({"item": "a"})));
    assert_eq!(connection.send(&session.answer(&ask, false)), 202);
    assert_eq!(text(&asking.last_message()), "a:false");

    let mut hanging = begin(server, &session.call("hang", json!({}))).0;
    let cancellation = json!({"method": "notifications/cancelled", "params": {"requestId": 1}});
    assert_eq!(connection.send(&session.post(cancellation)), 202);
    assert_eq!(hanging.message(), None);

    drop(begin(server, &session.call("confirm", json!({"item": "never answered"}))));
    assert_eq!(connection.send(&session.without_body("DELETE")), 200);
    assert_eq!(changes.message(), None);
}

fn tasks(connection: &mut Connection) {
    for (seconds, outcome) in [(0, "completed"), (3600, "cancelled")] {
        let mut created = connection.ask(&Request::call("job", json!({"seconds": seconds})));
        let task = json!({"taskId": created["result"]["taskId"].take()});
        if outcome == "cancelled" {
            connection.ask(&Request::modern("tasks/cancel", task.clone()));
        }
        let polls = std::iter::repeat_with(|| connection.ask(&Request::modern("tasks/get", task.clone())));
        let ended = polls.take(100_000).find(|reply| reply["result"]["status"] != "working").unwrap();
        assert_eq!(ended["result"]["status"], outcome, "{ended}");
    }
}

fn abandoning(server: &CappedServer, connection: &mut Connection) {
    drop(begin(server, &Request::call("hang", json!({}))));
    let session = Session::open(connection);
    assert_eq!(server.connect().send(&session.without_body("GET")), 200);
    drop(begin(server, &session.call("count", json!({"steps": 5}))));
    let whole = Request::call("fill", json!({"length": 20_000})).whole();
    for length in [0, 20, whole.len() - 1, whole.len()] {
        server.connect().write(&whole[..length]);
    }
}

fn bad_input(server: &CappedServer, connection: &mut Connection, name: &str) {
    let echo = || Request::call("echo", json!({"text": "a"}));
    for (request, status, code) in [
        (echo().edit(|body| body[..40].into()), 400, -32700),
        (echo().edit(|_| "[".repeat(1000)), 400, -32600),
        (echo().header("mcp-name", name), 400, mcp::jsonrpc::ErrorCode::HEADER_MISMATCH.0),
        (echo().header("origin", name), 403, -32600),
        (Request::modern(name, json!({})), 404, -32601),
        (Request::call("crash", json!({})), 200, -32603),
    ] {
        assert_eq!(connection.send(&request), status);
        assert_eq!(connection.last_message()["error"]["code"], code);
    }
    assert_eq!(connection.ask(&Request::call("echo", json!({"text": [null]})))["result"]["isError"], true);
    assert_eq!(server.connect().write("not HTTP\r\n\r\n").status(), 400);
    let oversized = echo().header("content-length", 1_u64 << 40);
    assert_eq!(server.connect().write(oversized.head() + &oversized.body).status(), 413);
}

/// A new connection, and the first message of its stream.
fn begin(server: &CappedServer, request: &Request) -> (Connection, Value) {
    let mut connection = server.connect();
    assert_eq!(connection.send(request), 200);
    let first = connection.message().unwrap();
    assert!(first["method"].is_string(), "{first}");
    (connection, first)
}
