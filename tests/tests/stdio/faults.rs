//! Clients that are slow, endless, half-closed or wrong, against default limits. The kernel caps the server's memory,
//! so a server that grows is ended, and fails the test.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use mcp_tests::{PATIENCE, eventually};
use serde_json::{Value, json};

use crate::{SERVER, call, request, text};

const MIB: usize = 1 << 20;
const MAX_BYTES: usize = 32 * MIB;

/// Its streams are sockets, since those can time out.
struct Server {
    process: Child,
    input: UnixStream,
    output: BufReader<UnixStream>,
}

impl Server {
    fn capped(mebibytes: usize) -> Self {
        let ((input, stdin), (output, stdout)) = (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
        input.set_write_timeout(Some(PATIENCE)).and(output.set_read_timeout(Some(PATIENCE))).unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", &format!(r#"ulimit -d {} && exec "$0""#, mebibytes << 10), SERVER]);
        // The stack of each thread counts against the cap.
        command.env("TOKIO_WORKER_THREADS", "2").stdin(OwnedFd::from(stdin)).stdout(OwnedFd::from(stdout));
        command.stderr(Stdio::piped());
        Self { process: command.spawn().unwrap(), input, output: BufReader::new(output) }
    }

    fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.input.write_all(bytes.as_ref()).expect("the server takes its input");
    }

    fn next(&mut self) -> Value {
        let mut line = String::new();
        assert_ne!(self.output.read_line(&mut line).unwrap(), 0, "the server ended: {:?}", self.process.wait());
        serde_json::from_str(&line).unwrap()
    }

    fn ask(&mut self, line: impl AsRef<[u8]>) -> Value {
        self.send(line);
        self.next()
    }

    #[track_caller]
    fn assert_serves(&mut self) {
        assert_eq!(text(&self.ask(call("alive", "echo", json!({"text": "alive"})))), "alive");
    }

    /// Waits until it uses no more processor time.
    fn settle(&mut self) {
        let stat = format!("/proc/{}/stat", self.process.id());
        let ticks = || Vec::from_iter(fs::read_to_string(&stat).unwrap().split(' ').skip(13).take(2).map(String::from));
        eventually("the server is idle", || {
            let before = ticks();
            thread::sleep(Duration::from_millis(300));
            before == ticks()
        });
        assert_eq!(self.process.try_wait().unwrap(), None, "the server ended");
    }

    #[track_caller]
    fn assert_exits(&mut self) {
        eventually("the server exits", || self.process.try_wait().unwrap().is_some());
        assert!(self.process.wait().unwrap().success());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ended_already = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[track_caller]
fn assert_error(response: &Value, code: i64, naming: &str) {
    let error = &response["error"];
    assert!(error["code"] == code && error["message"].as_str().unwrap().contains(naming), "{response}");
}

fn flood_without_reading(tool: &str) {
    let mut server = Server::capped(128);
    let calls = String::from_iter((0..2000).map(|id| call(id, tool, json!({"bytes": MIB}))));
    let mut input = server.input.try_clone().unwrap();
    let writing = thread::spawn(move || input.write_all(calls.as_bytes()));
    server.settle();
    for _ in 0..8 {
        assert_eq!(text(&server.next()).len(), MIB);
    }
    // Closing a socket with replies unread resets it, which is how a parent's death looks.
    drop(std::mem::replace(&mut server.output, BufReader::new(UnixStream::pair().unwrap().0)));
    server.assert_exits();
    let _cut_off = writing.join().unwrap();
}

#[test]
fn replies_that_are_not_read_are_not_made() {
    flood_without_reading("large");
}

#[test]
fn replies_that_are_not_read_are_not_made_by_handlers_that_had_started() {
    flood_without_reading("large_later");
}

#[test]
fn errors_that_are_not_read_do_not_pile_up() {
    let mut server = Server::capped(32);
    let mut input = server.input.try_clone().unwrap();
    let writing = thread::spawn(move || input.write_all(&b"?\n".repeat(4 * MIB)));
    server.settle();
    assert_error(&server.next(), -32700, "Parse error");
    drop(server);
    assert!(writing.join().unwrap().is_err(), "the server read it all");
}

#[test]
fn a_line_that_does_not_end_is_refused_at_once_and_not_kept() {
    let mut server = Server::capped(160);
    server.send(r#"{"jsonrpc":"2.0","id":7,"method":"ping","params":{"pad":""#);
    let padding = vec![b'x'; MIB];
    (0..33).for_each(|_| server.send(&padding));
    let refusal = server.next();
    assert_error(&refusal, -32600, "max_bytes");
    assert_eq!(refusal["id"], 7);
    (0..160).for_each(|_| server.send(&padding));
    server.send("\n");
    server.assert_serves();
}

#[test]
fn a_message_may_be_32_mebibytes() {
    let mut server = Server::capped(192);
    let line = call(1, "echo", json!({"text": "a", "pad": "@"}));
    let padded = |length: usize| line.replace('@', &"x".repeat(length + 2 - line.len()));
    assert_eq!(text(&server.ask(padded(MAX_BYTES))), "a");
    assert_error(&server.ask(padded(MAX_BYTES + 1)), -32600, "max_bytes");
    server.assert_serves();
}

#[test]
fn a_message_may_nest_128_deep() {
    let mut server = Server::capped(64);
    let line = call(1, "echo", json!({"text": "a", "pad": "@"}));
    let nested = |depth: usize| line.replace(r#""@""#, &("[".repeat(depth - 3) + &"]".repeat(depth - 3)));
    assert_eq!(text(&server.ask(nested(128))), "a");
    for depth in [129, MIB] {
        assert_error(&server.ask(nested(depth)), -32600, "max_depth");
    }
}

/// As `serde_json::Value`s, these two mebibytes would take more than the cap.
fn answers_despite_many_values(line: &str) -> Value {
    Server::capped(40).ask(line.replace(r#""@""#, &format!("[{}0]", "0,".repeat(MIB))))
}

#[test]
fn unknown_arguments_are_skipped_and_not_built() {
    for (tool, arguments) in [
        ("echo", json!({"text": "x", "junk": "@"})),
        ("large", json!({"bytes": 1, "junk": "@"})),
        ("large", json!({"bytes": "1", "junk": "@"})),
    ] {
        assert_eq!(text(&answers_despite_many_values(&call(1, tool, arguments))), "x");
    }
}

#[test]
fn junk_in_the_envelope_is_refused_and_not_built() {
    assert_error(&answers_despite_many_values(&request(1, "tools/list", json!({"junk": "@"}))), -32602, "limit");
    assert_error(&answers_despite_many_values(&request("@", "tools/list", json!({}))), -32600, "id");
    assert_error(&answers_despite_many_values("\"@\"\n"), -32600, "batch");
}

#[test]
fn ten_thousand_requests_may_run_and_a_cancellation_makes_room() {
    let mut server = Server::capped(128);
    server.send(String::from_iter((0..=10_000).map(|id| call(id, "hang", json!({})))));
    let refusal = server.next();
    assert_error(&refusal, -31000, "max_running_requests");
    assert_eq!(refusal["id"], 10_000);
    let ping = server.ask("{\"jsonrpc\":\"2.0\",\"id\":0,\"method\":\"ping\"}\n");
    assert_eq!(ping["result"], json!({}), "a busy server is not a dead one");
    server.send(format!(
        "{}\n",
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 0}})
    ));
    eventually("there is room", || server.ask(call("alive", "echo", json!({"text": "a"}))).get("result").is_some());
}

#[test]
fn running_requests_are_charged_eight_times_their_length() {
    let mut server = Server::capped(256);
    let line = call(1, "hang", json!({"pad": "@"}));
    let padded = |length: usize| line.replace('@', &"x".repeat(length + 2 - line.len()));
    // One caller's share of the default budget has room for 336 MiB of large requests.
    server.send(padded(MAX_BYTES));
    server.send(padded(9 * MIB));
    server.assert_serves();
    assert_error(&server.ask(padded(MIB)), -31000, "max_memory_bytes");
}

#[test]
fn a_stream_may_follow_ten_thousand_resources() {
    let mut server = Server::capped(64);
    let listen = |count| {
        let uris = Vec::from_iter((0..count).map(|n| format!("notes://{n}")));
        request(count, "subscriptions/listen", json!({"notifications": {"resourceSubscriptions": uris}}))
    };
    assert_eq!(server.ask(listen(10_000))["method"], "notifications/subscriptions/acknowledged");
    assert_error(&server.ask(listen(10_001)), -32602, "max_subscriptions");
}

#[test]
fn any_first_line_is_answered_and_survived() {
    let lines: [(&[u8], i64); 6] = [
        (b"hello", -32700),
        (b"\xff\xfe{\0}\0", -32700),
        (b"Content-Length: 2\r", -32700),
        (b"null", -32600),
        (br#"{"jsonrpc":"2.0","id":1,"method":"server/discover"}"#, -32602),
        (br#"{"jsonrpc":"2.0","id":1,"method":"initialize"}"#, -32602),
    ];
    for (line, code) in lines {
        let mut server = Server::capped(32);
        assert_error(&server.ask([line, b"\n"].concat()), code, ": ");
        server.assert_serves();
    }
}

#[test]
fn odd_ids_and_line_endings_change_nothing() {
    let mut server = Server::capped(32);
    let ids = [json!(0), json!(-1), json!(""), json!((1_u64 << 53) + 1), json!(u64::MAX), json!("1")];
    for (id, (before, after)) in ids.into_iter().zip([("\u{feff}", "\r\n"), ("\r\n \n", " \n"), ("", "\n")].repeat(2)) {
        let response = server.ask([before, call(id.clone(), "echo", json!({"text": "é"})).trim_end(), after].concat());
        assert_eq!((text(&response), &response["id"]), ("é", &id));
    }
}

#[test]
fn two_calls_with_one_id_are_both_answered() {
    let mut server = Server::capped(32);
    server.send(call(1, "large_later", json!({"bytes": 1})) + &call(1, "large_later", json!({"bytes": 2})));
    let mut answers = [server.next(), server.next()].map(|it| (it["id"].as_u64(), text(&it).len()));
    answers.sort();
    assert_eq!(answers, [(Some(1), 1), (Some(1), 2)]);
}

#[test]
fn after_its_input_closes_it_answers_what_it_can_and_exits() {
    let mut server = Server::capped(32);
    server.send(call(1, "hang", json!({})) + call(2, "large_later", json!({"bytes": 1})).trim_end());
    server.input.shutdown(Shutdown::Write).unwrap();
    assert_eq!(server.next()["id"], 2);
    server.assert_exits();
}

#[test]
fn after_its_input_closes_it_exits_though_replies_and_requests_are_unread() {
    let mut server = Server::capped(64);
    server.send(call(1, "large", json!({"bytes": 4 * MIB})));
    server.output.fill_buf().unwrap();
    server.send(call(2, "echo", json!({"text": "a"})).repeat(3));
    server.input.shutdown(Shutdown::Write).unwrap();
    eventually("the server exits", || server.process.try_wait().unwrap().is_some());
    // The reply had piled up before they were sent, so it has read at most one of the requests.
    assert_eq!(server.process.wait().unwrap().code(), Some(1));
    let report = std::io::read_to_string(server.process.stderr.take().unwrap()).unwrap();
    assert!(report.contains("stopped with input unread"), "{report}");
}
