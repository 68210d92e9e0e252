//! Clients that stop writing, or stop reading. Their sockets stay open, so it is the server that must let go.

use std::io::Write;
use std::net::Shutdown;
use std::time::Duration;

use mcp_tests::raw::{Connection, Request, Session};
use serde_json::json;

use crate::{echo, refused, server};

#[test]
fn stalled_heads_and_idle_connections_are_closed() {
    let server = server(&[("MCP_HTTP_LIMITS__HEADER_TIMEOUT", "2s"), ("MCP_HTTP_LIMITS__IDLE_TIMEOUT", "2s")]);
    let http_2 = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    let starts = ["", "POST /m", "POST /mcp HTTP/1.1\r\nhost: ", &http_2[..20], http_2, &echo().whole()];
    let stall = |start| {
        let mut connection = server.connect();
        connection.write(start);
        connection
    };
    let mut stalled: Vec<_> = starts.into_iter().cycle().take(300).map(stall).collect();
    stalled.iter_mut().for_each(|connection| drop(connection.rest()));
    server.settles();
}

#[test]
fn a_body_that_stalls_or_trickles_gets_408() {
    let server = server(&[("MCP_HTTP_LIMITS__BODY_TIMEOUT", "1s")]);
    let start = echo().header("content-length", 1 << 20).head() + &echo().body;
    let (mut stalled, mut trickling) = (server.connect(), server.connect());
    stalled.write(&start);
    let mut socket = trickling.write(&start).socket().try_clone().unwrap();
    let writer = std::thread::spawn(move || {
        while socket.write_all(b" ").is_ok() {
            std::thread::sleep(Duration::from_millis(50));
        }
    });
    for connection in [&mut stalled, &mut trickling] {
        assert_eq!(refused(connection, 408, "body_timeout"), 1);
    }
    writer.join().unwrap();
    server.settles();
}

#[test]
fn a_caller_that_never_reads_holds_up_only_itself_and_is_dropped() {
    let server = server(&[("MCP_HTTP_LIMITS__WRITE_TIMEOUT", "1s")]);
    // Together these replies would be twice the memory cap, and the last never ends.
    let pipelined = Request::call("fill", json!({"length": 8 << 20})).whole().repeat(128);
    let _unread = [pipelined, Request::call("chatter", json!({})).whole()].map(|requests| {
        let mut connection = server.connect();
        connection.write(requests).socket().peek(&mut [0]).unwrap();
        connection
    });
    server.settles();
}

#[test]
fn a_listener_that_never_reads_is_dropped() {
    let server = server(&[("MCP_HTTP_LIMITS__WRITE_TIMEOUT", "1s")]);
    let (uri, mut listener) = (format!("file:///{}", "x".repeat(4000)), server.connect());
    assert_eq!(listener.send(&Request::listen(&uri)), 200);
    let touch = Request::call("touch", json!({"uri": uri}));
    server.until("the listener is dropped", |usage| {
        let mut connection = server.connect();
        (0..200).for_each(|_| assert_eq!(connection.send(&touch), 200));
        usage.descriptors <= server.at_rest.descriptors
    });
    server.settles();
}

/// The end of a client's input cannot be told from a disconnect, which is how a modern client cancels.
#[test]
fn a_half_closed_socket_counts_as_a_disconnect() {
    let server = server(&[]);
    let half_close = |connection: &mut Connection| connection.socket().shutdown(Shutdown::Write).unwrap();
    let session = Session::open(&mut server.connect());
    for request in [Request::call("hang", json!({})), Request::listen("file:///a"), session.without_body("GET")] {
        let mut connection = server.connect();
        assert_eq!(connection.send(&request), 200);
        half_close(&mut connection);
        connection.rest();
    }
    let (mut connection, whole) = (server.connect(), echo().whole());
    half_close(connection.write(&whole[..whole.len() - 1]));
    assert_eq!(refused(&mut connection, 400, "could not be read"), 1);
    server.settles();
}
