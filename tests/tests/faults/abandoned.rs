//! Thousands of clients that leave without a word.

use mcp_tests::raw::{Connection, Request, Session};
use mcp_tests::{CappedServer, eventually};
use serde_json::json;

use crate::server;

const WAVE: usize = 500;

fn open_all(server: &CappedServer, requests: impl Iterator<Item = Request>) -> Vec<Connection> {
    let open = |request| {
        let mut connection = server.connect();
        assert_eq!(connection.send(&request), 200);
        connection
    };
    requests.map(open).collect()
}

#[test]
fn streams_and_calls_leave_nothing_behind() {
    // A stream that kept its place would make the next wave fail.
    let server = server(&[("MCP_LIMITS_MAX_LISTEN_STREAMS", &WAVE.to_string())]);
    for wave in 0..4 {
        let streams = open_all(&server, (0..WAVE).map(|n| Request::listen(&format!("file:///{wave}/{n}"))));
        let calls = open_all(&server, (0..WAVE / 2).map(|_| Request::call("hang", json!({}))));
        assert_eq!(server.usage().endless_calls, calls.len());
        drop((streams, calls));
        server.settles();
    }
}

#[test]
fn sessions_leave_nothing_behind_and_expire() {
    let server = server(&[("MCP_HTTP_LIMITS__SESSION_IDLE", "3s")]);
    let abandon = |_| {
        let mut connection = server.connect();
        let session = Session::open(&mut connection);
        // One that was opened just before the machine stalled has expired by now.
        (connection.send(&session.without_body("GET")) == 200).then_some(session)
    };
    let sessions: Vec<_> = (0..4 * WAVE).filter_map(abandon).collect();
    assert!(sessions.len() > 4 * WAVE - 10, "only {} streams were opened", sessions.len());
    server.settles();
    // A request keeps its session alive, so each try asks about another.
    let mut pings = sessions.iter().rev().map(|session| session.post(json!({"id": 1, "method": "ping"})));
    eventually("they expire", || server.connect().send(&pings.next().unwrap()) == 404);
}

#[test]
fn legacy_calls_run_on_up_to_their_limit_and_end_with_their_session() {
    let server = server(&[("MCP_HTTP_LIMITS__MAX_DETACHED_CALLS", "100"), ("MCP_LOG_FILTER", "error")]);
    let session = Session::open(&mut server.connect());
    drop(open_all(&server, (0..WAVE).map(|_| session.call("hang", json!({})))));
    server.until("the calls past the limit are cancelled", |usage| usage.endless_calls == 100);
    assert_eq!(server.connect().send(&session.without_body("DELETE")), 200);
    server.settles();
}
