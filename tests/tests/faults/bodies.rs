//! Bodies and heads that are too large, or that only claim to be.

use std::io::Write;

use mcp_tests::raw::{Request, text};
use serde_json::json;

use crate::{MAX_BYTES, echo, refused, server};

fn chunk(data: &str) -> String {
    format!("{:x}\r\n{data}\r\n", data.len())
}

fn chunked_head() -> String {
    echo().header("transfer-encoding", "chunked").head()
}

#[test]
fn a_body_of_the_default_limit_is_served_and_one_byte_more_is_not() {
    let server = server(&[]);
    let mut connection = server.connect();
    // The reply has the same limit, and its own envelope.
    let length = MAX_BYTES - 1000;
    let long = Request::call("echo", json!({"text": "x".repeat(length)}));
    let largest = long.edit(|body| body.to_owned() + &" ".repeat(MAX_BYTES - body.len()));
    assert_eq!(largest.body.len(), MAX_BYTES);
    assert_eq!(text(&connection.ask(&largest)).len(), length);
    assert_eq!(connection.write(chunked_head() + &chunk(&largest.body) + &chunk("")).status(), 200);

    let oversized = largest.edit(|body| format!("{body} "));
    for request in [oversized.whole(), chunked_head() + &chunk(&oversized.body) + &chunk("")] {
        let mut connection = server.connect();
        let _cut_off = connection.socket().write_all(request.as_bytes());
        assert_eq!(refused(&mut connection, 413, "max_bytes"), 1);
    }
    drop(connection);
    server.settles();
}

#[test]
fn a_body_without_end_is_refused_and_then_cut_off() {
    let server = server(&[]);
    let mut connection = server.connect();
    let mut socket = connection.write(chunked_head() + &chunk(&echo().body)).socket().try_clone().unwrap();
    let writer = std::thread::spawn(move || {
        let spaces = chunk(&" ".repeat(1 << 20));
        while socket.write_all(spaces.as_bytes()).is_ok() {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    });
    assert_eq!(refused(&mut connection, 413, "max_bytes"), 1);
    writer.join().unwrap();
    server.settles();
}

#[test]
fn declared_lengths_take_no_memory() {
    let server = server(&[]);
    let claim = |length: u64| {
        let mut connection = server.connect();
        connection.write(echo().header("content-length", length).head() + &echo().body);
        connection
    };
    let waiting: Vec<_> = (0..500).map(|_| claim(MAX_BYTES as u64)).collect();
    for length in [MAX_BYTES as u64 + 1, 1 << 40, 1 << 63] {
        assert_eq!(refused(&mut claim(length), 413, "max_bytes"), 1);
    }
    let usage = server.until("all are accepted", |usage| usage.descriptors > waiting.len());
    assert!(usage.resident_kib < server.at_rest.resident_kib + 100 * waiting.len(), "{usage:?}");
    drop(waiting);
    server.settles();
}

#[test]
fn large_bodies_that_never_finish_share_a_limit() {
    let server = server(&[("MCP_HTTP_LIMITS__BODY_TIMEOUT", "1h")]);
    let largest = echo().edit(|body| body.to_owned() + &" ".repeat(MAX_BYTES - body.len())).whole();
    let (most, last) = largest.split_at(largest.len() - 1);
    let mut first = server.connect_from(2);
    first.write(&most[..most.len() - (MAX_BYTES - 1)]);
    let waiting = server.until("its head is read", |usage| usage.charged_bytes > server.at_rest.charged_bytes);
    let overhead = waiting.charged_bytes - server.at_rest.charged_bytes;
    drop(first);
    // Each is read to its end before the next begins, so the order in which sockets are read decides nothing.
    let begin = |count: usize| {
        let mut connection = server.connect_from(2);
        connection.write(most);
        let charged = server.at_rest.charged_bytes + count * (MAX_BYTES - 1 + overhead);
        server.until("it is read", |usage| usage.charged_bytes == charged);
        connection
    };
    // Ten of them are one caller's share of the default budget.
    let mut admitted = Vec::from_iter((1..=10).map(begin));
    for _ in 0..6 {
        let mut connection = server.connect_from(2);
        // A refused body may be cut off while it is written. Its refusal can still be read.
        let _cut_off = connection.socket().write_all(most.as_bytes());
        assert_eq!(refused(&mut connection, 503, "max_memory_bytes"), 1);
    }
    assert_eq!(server.connect_from(2).send(&Request::call("echo", json!({"text": "x".repeat(30_000)}))), 200);

    // Another caller needs half of the budget for one message, and the oldest bodies give way to it.
    assert_eq!(server.connect_from(3).write(&largest).status(), 200);
    for mut connection in admitted.drain(..7) {
        assert_eq!(refused(&mut connection, 503, "max_memory_bytes"), 1);
    }
    let left = server.at_rest.charged_bytes + 3 * (MAX_BYTES - 1 + overhead);
    server.until("three are left", |usage| usage.charged_bytes == left);
    admitted.truncate(1);
    server.until("one is left", |usage| usage.charged_bytes < 2 * MAX_BYTES);
    assert_eq!(admitted[0].write(last).status(), 200);

    drop(admitted);
    server.settles();
    // The memory goes back to the system.
    server.until("the memory is given back", |usage| usage.resident_kib < server.at_rest.resident_kib + (64 << 10));
}

#[test]
fn broken_framing_is_refused() {
    let server = server(&[]);
    let with_length = |length| echo().header("content-length", length).head() + &echo().body;
    let twice = echo().header("Content-Length", 1).whole();
    for request in [with_length("-1"), with_length("many"), twice, "\u{16}\u{3}\u{1}\r\n\r\n".into()] {
        assert_eq!(server.connect().write(&request).status(), 400, "{request}");
    }
    refused(server.connect().write(chunked_head() + "z\r\n"), 400, "could not be read");
    server.settles();
}

#[test]
fn a_head_without_end_is_refused() {
    let server = server(&[]);
    let long = Request::call("echo", json!({"text": "hi"})).header("authorization", "x".repeat(100 << 10));
    assert_eq!(text(&server.connect().ask(&long)), "hi");
    for line in ["x", "x: y\r\n"] {
        let mut connection = server.connect();
        let mut socket = connection.write("POST /mcp HTTP/1.1\r\nx").socket();
        let _cut_off = socket.write_all(line.repeat(1 << 20).as_bytes());
        assert_eq!(connection.status(), 431);
    }
    server.settles();
}
