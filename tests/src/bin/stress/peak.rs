//! Fills everything that a server bounds, all at once, and reports the most memory that it took.

use std::io::Write;
use std::time::Duration;

use mcp::BoxError;
use mcp_tests::CappedServer;
use mcp_tests::raw::{Connection, Request, Session};
use serde_json::{Value, json};

const MIB: usize = 1 << 20;
/// The kernel ends the server at this much, which counts memory that is only reserved too.
const CAP_MIB: usize = 4096;
/// The limits on size are the defaults. Those on time are lifted, so that all is held at once on a slow machine too.
const SETTINGS: [(&str, &str); 4] = [
    ("MCP_HTTP_LIMITS__HEADER_TIMEOUT", "1h"),
    ("MCP_HTTP_LIMITS__BODY_TIMEOUT", "1h"),
    ("MCP_HTTP_LIMITS__WRITE_TIMEOUT", "1h"),
    ("MCP_LOG_FILTER", "off"),
];

pub(crate) fn run(connections: usize, stores: bool) -> Result<(), BoxError> {
    mcp_tests::raise_descriptor_limit();
    let server = CappedServer::with_cap(CAP_MIB, std::env::current_exe()?, &SETTINGS);
    let report = |what: &str| {
        let usage = server.usage();
        let [charged, resident, peak] =
            [usage.charged_bytes >> 10, usage.resident_kib, usage.peak_kib].map(|kib| kib >> 10);
        println!("{what:24}  {charged:11}  {resident:12}  {peak:8}");
    };
    println!("after                     charged MiB  resident MiB  peak MiB");
    report("starting");
    if stores {
        fill_stores(&server);
        report("sessions and events");
    }
    ask_without_answering(&server);
    report("waiting calls");
    let mut held = Vec::new();
    held.extend((0..connections).map(|n| stall_in_head(&server, n)));
    report("connections");
    for (what, fill) in [
        ("listen streams", listen as Fill),
        ("unfinished bodies", upload),
        ("unread replies", leave_unread),
        ("running calls", hold),
    ] {
        // Each caller leaves room for the next, so it takes many to fill the budget.
        for host in 2..18 {
            held.extend(fill(&server, host));
        }
        report(what);
    }
    drop(held);
    server.until("the clients are gone", |usage| usage.charged_bytes <= server.at_rest.charged_bytes);
    std::thread::sleep(Duration::from_secs(5));
    report("all have disconnected");
    Ok(())
}

/// Takes what one caller can get in one way.
type Fill = fn(&CappedServer, u8) -> Vec<Connection>;

fn fill_stores(server: &CappedServer) {
    let mut connection = server.connect();
    let capabilities = json!({"experimental": {"a": {"b": "x".repeat(7400)}}});
    let info = json!({"name": "agent", "version": "1"});
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": info});
    let initialize = Request::post(json!({"id": 1, "method": "initialize", "params": params}));
    for _ in 0..20_000 {
        assert_eq!(connection.send(&initialize), 200);
    }
    let session = Session::open(&mut connection);
    for _ in 0..127 {
        connection.ask(&session.call("report", json!({"length": MIB})));
    }
}

fn ask_without_answering(server: &CappedServer) {
    let mut connection = server.connect();
    for arguments in [json!({"item": "x".repeat(MIB)}), json!({"item": "", "tree": dense_tree()})] {
        let ask = Request::call("confirm", arguments);
        for _ in 0..100 {
            assert_eq!(connection.send(&ask), 200);
        }
    }
}

/// This takes over a hundred times its text, and is nearly the largest of its kind that is let in.
fn dense_tree() -> Value {
    json!(vec![json!([[[[0]]]]); 2500])
}

fn stall_in_head(server: &CappedServer, number: usize) -> Connection {
    let mut connection = server.connect_from(100 + (number % 100) as u8);
    connection.write(format!("POST /mcp HTTP/1.1\r\nx: {}", "x".repeat(30 << 10)));
    connection
}

fn listen(server: &CappedServer, host: u8) -> Vec<Connection> {
    let requests = (0..4).map(|stream| {
        let uris = Vec::from_iter((0..10_000).map(|n| format!("file:///{host}/{stream}/{n}")));
        Request::modern("subscriptions/listen", json!({"notifications": {"resourceSubscriptions": uris}}))
    });
    until_refused(server, host, requests)
}

fn upload(server: &CappedServer, host: u8) -> Vec<Connection> {
    let connection = server.connect_from(host + 20);
    let start = Request::call("echo", json!({})).header("content-length", 32 * MIB).head() + &" ".repeat(31 * MIB);
    let _refused = connection.socket().write_all(start.as_bytes());
    vec![connection]
}

fn leave_unread(server: &CappedServer, host: u8) -> Vec<Connection> {
    let mut connection = server.connect_from(host + 40);
    connection
        .write(
            Request::call("fill", json!({"length": if host.is_multiple_of(4) { 31 * MIB } else { 6 * MIB }})).whole(),
        )
        .read_head();
    vec![connection]
}

/// Each empty string takes eight times its text.
fn hold(server: &CappedServer, host: u8) -> Vec<Connection> {
    let strings = |count| json!({"items": vec![""; count]});
    let kinds = [json!({"items": [], "tree": dense_tree()}), strings(500_000), strings(30_000)];
    let calls = |arguments| std::iter::repeat_n(Request::call("hold", arguments), 40);
    kinds.into_iter().flat_map(|arguments| until_refused(server, host + 60, calls(arguments))).collect()
}

fn until_refused(server: &CappedServer, host: u8, requests: impl Iterator<Item = Request>) -> Vec<Connection> {
    let send = |request: Request| {
        let mut connection = server.connect_from(host);
        (connection.send(&request) == 200).then_some(connection)
    };
    requests.map_while(send).collect()
}
