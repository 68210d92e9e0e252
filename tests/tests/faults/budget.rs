//! One caller who asks for more memory than the cap, in each way that there is, and another who must still be served.

use std::io::Read;

use mcp_tests::CappedServer;
use mcp_tests::raw::{Connection, Request, Session, text};
use serde_json::{Value, json};

use crate::{MAX_BYTES, echo, refused, server};

const MIB: usize = 1 << 20;
/// A smaller budget is filled sooner.
const SMALL: [(&str, &str); 2] = [("MCP_LIMITS_MAX_BYTES", "4194304"), ("MCP_LIMITS_MAX_MEMORY_BYTES", "67108864")];
const SMALL_BUDGET: usize = 64 * MIB;

/// Sends `request` on new connections until the server is busy, and gives those that it took.
fn until_busy(server: &CappedServer, request: &Request) -> Vec<Connection> {
    let mut taken = Vec::new();
    for _ in 0..200 {
        let mut connection = server.connect_from(2);
        if connection.send(request) == 503 {
            assert!(error_of(&connection.last_message()).contains("max_memory_bytes"));
            return taken;
        }
        taken.push(connection);
    }
    panic!("nothing was refused");
}

fn error_of(response: &Value) -> &str {
    response["error"]["message"].as_str().unwrap_or_else(|| panic!("no error in a response to {}", response["id"]))
}

#[track_caller]
fn assert_within(server: &CappedServer, bytes: usize) {
    let usage = server.usage();
    assert!(usage.peak_kib < server.at_rest.peak_kib + (bytes >> 10), "{usage:?}, from {:?}", server.at_rest);
}

#[test]
fn the_responses_to_a_batch_share_the_limit_of_one_message() {
    let server = server(&[("STRESS_FILLERS", "1000"), ("MCP_LOG_FILTER", "error")]);
    let members = (0..10_000).map(|id| json!({"jsonrpc": "2.0", "id": id, "method": "tools/list"}));
    let mut connection = server.connect();
    let batch = Session::open_for(&mut connection, "2025-03-26")
        .post(json!({}))
        .edit(|_| Value::from_iter(members).to_string());
    assert_eq!(connection.send(&batch), 200);
    assert!(connection.header("content-length").unwrap().parse::<usize>().unwrap() <= MAX_BYTES);
    let responses = connection.last_message();
    let (listed, failed): (Vec<_>, Vec<_>) =
        responses.as_array().unwrap().iter().partition(|one| one.get("result").is_some());
    assert_eq!((listed[0]["result"]["tools"].as_array().unwrap().len(), listed.len() + failed.len()), (1000, 10_000));
    assert!(failed.iter().all(|one| error_of(one).contains("no room in a batch of 33554432 bytes (max_bytes)")));
    assert_within(&server, 128 * MIB);
}

#[test]
fn a_result_over_the_default_limit_is_a_failure() {
    let server = server(&[]);
    let response = server.connect().ask(&Request::call("fill", json!({"length": 41_000_000})));
    let message = error_of(&response);
    assert!(message.starts_with("The tool has run") && message.ends_with("limit of 33554432 (max_bytes)"), "{message}");
}

#[test]
fn running_calls_are_bounded_and_are_left_alone() {
    let server = server(&SMALL);
    // Each empty string takes eight times its text, and the list has room for more.
    let running = until_busy(&server, &Request::call("hold", json!({"items": vec![""; 100_000]})));
    assert_eq!(text(&server.connect_from(2).ask(&echo())), "hi", "small calls of the same caller still get in");
    let long = Request::call("echo", json!({"text": "x".repeat(MIB)}));
    refused(server.connect_from(2).write(long.whole()), 503, "max_memory_bytes");
    assert_eq!(text(&server.connect_from(3).ask(&long)).len(), MIB);
    assert_eq!((running.len(), server.usage().endless_calls), (13, 13));
    assert_within(&server, SMALL_BUDGET + 16 * MIB);
    drop(running);
    server.settles();
}

#[test]
fn replies_that_are_not_read_are_bounded() {
    let server = server(&[
        ("MCP_HTTP_LIMITS__WRITE_TIMEOUT", "1h"),
        ("MCP_LIMITS_MAX_BYTES", "16777216"),
        ("MCP_LIMITS_MAX_MEMORY_BYTES", "268435456"),
    ]);
    let fill = Request::call("fill", json!({"length": 16_000_000}));
    let mut unread = Vec::new();
    let mut is_sent = || {
        let mut connection = server.connect_from(2);
        connection.write(fill.whole()).read_head();
        let is_sent = connection.header("content-length").unwrap().len() == "16000000".len();
        unread.push(connection);
        is_sent
    };
    assert_eq!((0..14).map(|_| is_sent()).filter(|&is_sent| is_sent).count(), 12);
    assert!(error_of(&server.connect_from(2).ask(&fill)).contains("max_memory_bytes"));
    assert_eq!(text(&server.connect_from(3).ask(&fill)).len(), 16_000_000);
    drop(unread);
    server.settles();
}

#[test]
fn an_event_that_is_not_read_stays_charged() {
    let server = server(&[("MCP_HTTP_LIMITS__WRITE_TIMEOUT", "1h")]);
    let length = 30 * MIB;
    let report = Request::call("report", json!({"length": length}));
    let fill = Request::call("fill", json!({"length": length})).header("accept", "text/event-stream");
    let recorded = Session::open(&mut server.connect()).call("report", json!({"length": length}));
    for request in [report, fill, recorded] {
        let mut connection = server.connect();
        connection.write(request.whole()).read_head();
        // By now the event is being written, and most of it is not.
        connection.socket().read_exact(&mut vec![0; MIB]).unwrap();
        assert!(server.usage().charged_bytes > length);
        drop(connection);
        server.settles();
    }
}

fn listen(stream: usize) -> Request {
    let uris = Vec::from_iter((0..10_000).map(|n| format!("file:///{stream}/{n}")));
    Request::modern("subscriptions/listen", json!({"notifications": {"resourceSubscriptions": uris}}))
}

#[test]
fn memory_goes_back_after_a_burst_of_small_blocks() {
    let server = server(&[]);
    let open = |stream| {
        let mut connection = server.connect();
        assert_eq!(connection.send(&listen(stream)), 200);
        connection
    };
    let mut streams: Vec<_> = (0..50).map(open).collect();
    // The server looks at its load once a second.
    std::thread::sleep(std::time::Duration::from_secs(3));
    let growth = server.usage().resident_kib - server.at_rest.resident_kib;
    // The latest stream stays, so that the top of the heap is in use.
    streams.drain(..49);
    server.until("the memory has gone back", |usage| usage.resident_kib < server.at_rest.resident_kib + growth / 2);
}

#[test]
fn listen_streams_are_bounded_and_give_way() {
    let server = server(&SMALL);
    let mut streams = Vec::new();
    let mut open = |host| {
        let mut connection = server.connect_from(host);
        let status = connection.send(&listen(streams.len()));
        streams.push(connection);
        status
    };
    assert_eq!([2; 9].map(&mut open), [200, 200, 200, 200, 200, 200, 200, 200, 503]);
    assert_eq!([3, 4, 5].map(open), [200; 3]);
    assert_eq!(streams[0].last_message()["result"]["resultType"], "complete");
    assert_within(&server, SMALL_BUDGET + 16 * MIB);
    drop(streams);
    server.settles();
}

#[test]
fn a_flood_of_sessions_from_one_address_evicts_only_its_own() {
    let server = server(&[("MCP_HTTP_LIMITS__MAX_SESSIONS", "50")]);
    let mut light = server.connect_from(3);
    let mut heavy = server.connect_from(2);
    let before = Session::open(&mut light);
    let flood = Vec::from_iter((0..200).map(|_| Session::open(&mut heavy)));
    let after = Session::open(&mut light);
    let ping = |session: &Session| light.send(&session.post(json!({"id": 1, "method": "ping"})));
    assert_eq!([&before, &after, &flood[0], &flood[199]].map(ping), [200, 200, 404, 200]);
}
