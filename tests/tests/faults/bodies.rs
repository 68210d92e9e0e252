//! Bodies and heads that are too large, or that only claim to be.

use std::io::Write;

use mcp_tests::raw::{Connection, Request, text};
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
    let (mut connection, length) = (server.connect(), MAX_BYTES - echo().body.len() + "hi".len());
    let largest = echo().edit(|body| body.replace("\"hi\"", &format!("\"{}\"", "x".repeat(length))));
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
    // A refused body may be cut off while it is written. Its refusal can still be read.
    let write = |connection: &Connection, text: &str| drop(connection.socket().write_all(text.as_bytes()));
    let refusals_among = |count: usize| {
        let mut unfinished = Vec::from_iter((0..count).map(|_| server.connect()).inspect(|one| write(one, most)));
        assert_eq!(server.connect().send(&Request::call("echo", json!({"text": "x".repeat(30_000)}))), 200);
        unfinished.retain_mut(|connection| {
            write(connection, last);
            connection.status() != 200
        });
        Vec::from_iter(unfinished.iter_mut().map(Connection::last_message))
    };
    // Eight of them are the default limit, and twice that would be the memory cap. Which ones are refused depends on
    // the order in which the server reads its sockets.
    let refusals = refusals_among(16);
    assert!((4..16).contains(&refusals.len()), "{refusals:?}");
    for refusal in refusals {
        assert!(refusal["id"] == 1 && refusal["error"]["message"].as_str().unwrap().contains("max_incoming_bytes"));
    }
    assert!(refusals_among(8).is_empty());
    server.settles();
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
