//! Real sockets, on loopback.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use mcp_core::server::{NoArguments, Server, ServerTool};
use mcp_http::server::{HttpOptions, HttpServer};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::support::*;

const PATIENCE: Duration = Duration::from_secs(20);

struct Running {
    server: Server,
    address: SocketAddr,
    task: JoinHandle<mcp_core::Result<()>>,
}

async fn start(server: mcp_core::server::ServerBuilder) -> Running {
    tokio::spawn(crate::clock::tick());
    let server = server.build().unwrap();
    let http = HttpServer::bind("127.0.0.1:0", &server).await.unwrap();
    let http = http.fallback(Router::new().route("/hello", get(async || "hello")));
    Running { server, address: http.local_addr(), task: tokio::spawn(http.run()) }
}

fn head(request: &Request, length: usize) -> String {
    let headers = request.headers.iter().map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap()));
    format!(
        "{} {} HTTP/1.1\r\n{}content-length: {length}\r\n\r\n",
        request.method,
        request.path,
        String::from_iter(headers)
    )
}

async fn write(socket: &mut TcpStream, request: &Request) {
    socket.write_all((head(request, request.body.len()) + &request.body).as_bytes()).await.unwrap();
}

async fn read_until(socket: &mut TcpStream, end: &str) -> String {
    let mut received = Vec::new();
    while !String::from_utf8_lossy(&received).contains(end) {
        let count = timeout(PATIENCE, socket.read_buf(&mut received)).await.unwrap().unwrap();
        assert!(count > 0, "closed before {end:?}: {}", String::from_utf8_lossy(&received));
    }
    String::from_utf8(received).unwrap()
}

async fn until(condition: impl Fn() -> bool) {
    let waiting = async {
        while !condition() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(PATIENCE, waiting).await.unwrap();
}

impl Running {
    async fn send(&self, request: &Request) -> TcpStream {
        let mut socket = TcpStream::connect(self.address).await.unwrap();
        write(&mut socket, request).await;
        socket
    }

    fn counts(&self) -> (u32, u32) {
        self.server.attachments().get::<Work>().unwrap().counts()
    }
}

#[tokio::test(start_paused = true)]
async fn it_speaks_both_versions_of_http_and_serves_other_routes() {
    let running = start(builder()).await;
    let (url, client) =
        (format!("http://{}", running.address), || reqwest::Client::builder().no_proxy().tls_certs_only([]));
    for (client, version) in
        [(client(), http::Version::HTTP_11), (client().http2_prior_knowledge(), http::Version::HTTP_2)]
    {
        let client = client.build().unwrap();
        let post = |request| post_on(&client, &running, request).send();
        let reply = post(call("inspect", json!({}))).await.unwrap();
        assert_eq!(reply.version(), version);
        assert!(reply.text().await.unwrap().contains(r#"peer\":\"127.0.0.1:"#));
        let large = "é".repeat(1 << 20);
        let reply = post(call("echo", json!({"text": large}))).await.unwrap().bytes().await.unwrap();
        assert!(text_of(&serde_json::from_slice(&reply).unwrap()) == large);
        assert_eq!(client.get(format!("{url}/hello")).send().await.unwrap().text().await.unwrap(), "hello");
        assert_eq!(client.get(format!("{url}/nothing")).send().await.unwrap().status(), 404);
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_writes_an_oversized_body_reads_the_refusal_and_goes_on() {
    let running = start(builder().limits(|limits| limits.message.max_bytes = 1000)).await;
    let mut socket = running.send(&call("echo", json!({"text": "x".repeat(8 << 20)}))).await;
    assert!(read_until(&mut socket, "max_bytes").await.starts_with("HTTP/1.1 413"));
    write(&mut socket, &echo()).await;
    read_until(&mut socket, r#""text":"hi""#).await;
    for request in [echo(), echo().header("expect", "100-continue")] {
        let mut socket = TcpStream::connect(running.address).await.unwrap();
        socket.write_all(head(&request, 1 << 40).as_bytes()).await.unwrap();
        assert!(read_until(&mut socket, "max_bytes").await.starts_with("HTTP/1.1 413"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_listen_stream_is_whole_in_both_versions_of_http() {
    let client = || reqwest::Client::builder().no_proxy().tls_certs_only([]);
    for client in [client(), client().http2_prior_knowledge()] {
        let running = start(builder()).await;
        let reply = post_on(&client.build().unwrap(), &running, listen()).send().await.unwrap();
        for _ in 0..100 {
            running.server.resource_updated("file:///a").await.unwrap();
        }
        let (text, drained) = tokio::join!(reply.text(), running.server.shutdown());
        let text = text.unwrap();
        let messages: Vec<Value> =
            text.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok()).collect();
        assert!(drained && messages.len() == 102 && messages[101]["result"].is_object(), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_listen_stream_follows_an_unread_reply_and_ends_with_its_socket() {
    let running = start(builder().limits(|limits| limits.max_listen_streams = 1)).await;
    let mut socket = running.send(&call("echo", json!({"text": "x".repeat(16 << 20)}))).await;
    write(&mut socket, &listen()).await;
    let mut first_reply = vec![0; 16 << 20];
    socket.read_exact(&mut first_reply).await.unwrap();
    assert!(read_until(&mut socket, "acknowledged").await.contains("}HTTP/1.1 200 OK"));
    read_until(&mut running.send(&listen()).await, "max_listen_streams").await;
    drop(socket);
    let reopening = async { while !read_until(&mut running.send(&listen()).await, "\r\n").await.contains(" 200 ") {} };
    timeout(PATIENCE, reopening).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn silent_and_stalled_connections_are_closed() {
    let options = HttpOptions::default().limits(|limits| limits.header_timeout = SECOND / 10);
    let running = start(builder().attach(options)).await;
    for start in ["", "POST /mcp HTTP/1.1\r\nhost: "] {
        let mut socket = TcpStream::connect(running.address).await.unwrap();
        socket.write_all(start.as_bytes()).await.unwrap();
        assert!(timeout(PATIENCE, socket.read_to_end(&mut Vec::new())).await.is_ok());
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_connection_has_longer_than_a_request_that_stalls() {
    let limits =
        |idle| HttpOptions::default().limits(move |it| (it.header_timeout, it.idle_timeout) = (SECOND / 10, idle));
    for (idle_timeout, next_request) in [(SECOND, ""), (600 * SECOND, "POST /mcp HTTP/1.1\r\nhost: ")] {
        let running = start(builder().attach(limits(idle_timeout))).await;
        let mut socket = running.send(&echo()).await;
        read_until(&mut socket, r#""text":"hi""#).await;
        sleep(SECOND / 2).await;
        write(&mut socket, &echo()).await;
        read_until(&mut socket, r#""text":"hi""#).await;
        socket.write_all(next_request.as_bytes()).await.unwrap();
        assert!(timeout(PATIENCE, socket.read_to_end(&mut Vec::new())).await.is_ok());
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_call_is_kept_alive_in_either_kind_of_response() {
    let running =
        start(builder().attach(HttpOptions::default().limits(|limits| limits.keep_alive = SECOND / 20))).await;
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let silent = || call("work", json!({"then_ms": 400}));
    let events = post_on(&client, &running, silent()).send().await.unwrap().text().await.unwrap();
    assert!(events.starts_with(":\n\n:\n\n:\n\n") && events.contains("done"), "{events}");
    let only_json = silent().without("accept").header("accept", "application/json");
    let json = post_on(&client, &running, only_json).send().await.unwrap().text().await.unwrap();
    assert!(json.starts_with("   "), "{json}");
    assert_eq!(text_of(&serde_json::from_str(&json).unwrap()), "done");
}

#[tokio::test(start_paused = true)]
async fn at_the_limit_idle_connections_give_way_and_running_calls_go_on() {
    let running = start(builder().attach(HttpOptions::default().limits(|limits| limits.max_connections = 50))).await;
    let mut working = running.send(&call("work", json!({"then_ms": 1000}))).await;
    until(|| running.counts().0 == 1).await;
    let mut idle = Vec::new();
    for _ in 0..120 {
        idle.push(TcpStream::connect(running.address).await.unwrap());
    }
    read_until(&mut running.send(&echo()).await, r#""text":"hi""#).await;
    for socket in &mut idle[..70] {
        assert_eq!(timeout(PATIENCE, socket.read(&mut [0])).await.unwrap().unwrap(), 0, "the oldest are closed");
    }
    read_until(&mut working, "done").await;
}

#[cfg(target_os = "linux")]
#[tokio::test(start_paused = true)]
async fn other_callers_idle_connections_go_before_the_calls_of_the_busiest() {
    let running = start(builder().attach(HttpOptions::default().limits(|limits| limits.max_connections = 20))).await;
    let (mut working, mut idle) = (Vec::new(), Vec::new());
    for host in 2..12 {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, host], 0).into()).unwrap();
        idle.push(socket.connect(running.address).await.unwrap());
    }
    sleep(2 * SECOND).await;
    for _ in 0..15 {
        working.push(running.send(&call("work", json!({"then_ms": 1000}))).await);
    }
    for socket in &mut working {
        read_until(socket, "done").await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_http_2_connection_counts_as_several() {
    let running = start(builder().attach(HttpOptions::default().limits(|limits| limits.max_connections = 64))).await;
    let peer_of = async |client: &reqwest::Client| {
        let reply = post_on(client, &running, call("inspect", json!({}))).send().await.unwrap().text().await.unwrap();
        reply.split("127.0.0.1:").last().unwrap().chars().take_while(char::is_ascii_digit).collect::<String>()
    };
    let clients: Vec<_> = (0..10).map(|_| http_2().build().unwrap()).collect();
    let mut ports = Vec::new();
    for client in &clients {
        ports.push(peer_of(client).await);
        sleep(SECOND).await;
    }
    assert_eq!(peer_of(&clients[9]).await, ports[9]);
    assert_ne!(peer_of(&clients[0]).await, ports[0], "the oldest has had to connect again");
}

#[tokio::test(start_paused = true)]
async fn only_so_many_connections_keep_a_large_buffer() {
    let running = start(builder()).await;
    let large = echo().header("authorization", &"x".repeat(40 << 10));
    let mut sockets = Vec::new();
    for number in 0..130 {
        sockets.push(running.send(&large).await);
        let reply = read_until(&mut sockets[number], r#""text":"hi""#).await;
        assert_eq!(reply.contains("connection: close"), number >= 128);
    }
}

#[tokio::test(start_paused = true)]
async fn closing_the_socket_cancels_a_modern_call_and_not_a_legacy_one() {
    let running = start(builder()).await;
    let legacy = Peer { id: None, revision: LEGACY, principal: None }.call("work", json!({"then_ms": 1000}));
    let sockets = (running.send(&call("work", json!({"then_ms": 600_000}))).await, running.send(&legacy).await);
    until(|| running.counts().0 == 2).await;
    drop(sockets);
    assert!(running.server.shutdown().await);
    assert_eq!(running.counts(), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn shutdown_loses_no_reply_and_serves_for_as_long_as_its_port_is_open() {
    let running = start(builder()).await;
    let peer = App::stateless().open(LEGACY, json!({"elicitation": {}})).await;
    let mut asking = running.send(&peer.call("confirm", json!({"text": "x"}))).await;
    let received = read_until(&mut asking, "}\n\n").await;
    let ask: Value =
        serde_json::from_str(received.lines().find_map(|line| line.strip_prefix("data: ")).unwrap()).unwrap();
    let (mut listening, _idle) = (running.send(&listen()).await, TcpStream::connect(running.address).await.unwrap());
    read_until(&mut listening, "acknowledged").await;
    let mut working = running.send(&call("work", json!({"then_ms": 500}))).await;
    until(|| running.counts().0 == 1).await;

    let server = running.server.clone();
    let stopped = tokio::spawn(async move { server.shutdown().await });
    read_until(&mut listening, r#""result""#).await;
    read_until(&mut running.send(&echo()).await, "HTTP/1.1 200").await;
    read_until(&mut running.send(&peer.answer(&ask, true)).await, "HTTP/1.1 202").await;
    read_until(&mut asking, "x:true").await;
    read_until(&mut working, "done").await;
    assert!(stopped.await.unwrap());
    timeout(PATIENCE, running.task).await.unwrap().unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn shutdown_gives_up_at_its_deadline() {
    let running = start(builder().limits(|limits| limits.shutdown_drain = SECOND / 10)).await;
    let mut socket = running.send(&call("work", json!({"then_ms": 600_000}))).await;
    until(|| running.counts().0 == 1).await;
    assert!(!running.server.shutdown().await);
    timeout(PATIENCE, running.task).await.unwrap().unwrap().unwrap();
    assert!(timeout(PATIENCE, socket.read_to_end(&mut Vec::new())).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_taken_address_is_an_error() {
    let running = start(builder()).await;
    let error = HttpServer::bind(running.address, &running.server).await.unwrap_err();
    assert!(error.to_string().contains("cannot listen"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_client_that_does_not_read_its_reply_is_dropped() {
    let large = ServerTool::new("large", async |_: NoArguments, _| Ok("x".repeat(16 << 20)));
    let options = HttpOptions::default().limits(|limits| limits.write_timeout = SECOND / 10);
    let running =
        start(builder().add(large).attach(options).limits(|limits| limits.shutdown_drain = 600 * SECOND)).await;
    let socket = running.send(&call("large", json!({}))).await;
    socket.peek(&mut [0]).await.unwrap();
    // The server returns once it has no connection left.
    running.server.begin_shutdown();
    timeout(PATIENCE, running.task).await.unwrap().unwrap().unwrap();
}

fn post_on(client: &reqwest::Client, running: &Running, request: Request) -> reqwest::RequestBuilder {
    let Request { headers, body, .. } = request.without("host");
    client.post(format!("http://{}/mcp", running.address)).headers(headers).body(body)
}

fn http_2() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).http2_prior_knowledge()
}

#[tokio::test(start_paused = true)]
async fn an_http_2_stream_without_a_window_is_reset_and_its_neighbours_go_on() {
    let large = ServerTool::new("large", async |_: NoArguments, _| Ok("x".repeat(1 << 20)));
    let options = HttpOptions::default().limits(|limits| limits.write_timeout = SECOND);
    let running =
        start(builder().add(large).attach(options).limits(|limits| limits.shutdown_drain = 600 * SECOND)).await;
    let client = http_2().http2_initial_stream_window_size(1000).build().unwrap();
    let mut unread = Vec::new();
    for request in [call("large", json!({})), call("work", json!({"steps": 1_000_000}))] {
        unread.push(post_on(&client, &running, request).send().await.unwrap());
    }
    let silent = post_on(&client, &running, call("work", json!({"steps": 1, "then_ms": 2000})));
    assert!(silent.send().await.unwrap().text().await.unwrap().contains("done"));
    // The server returns once it has no stream left.
    running.server.begin_shutdown();
    timeout(PATIENCE, running.task).await.unwrap().unwrap().unwrap();
    for reply in unread {
        assert!(reply.bytes().await.is_err());
    }
}

#[tokio::test(start_paused = true)]
async fn short_http_2_replies_count_until_they_are_read() {
    let running = start(builder()).await;
    let client = http_2().http2_initial_stream_window_size(1).build().unwrap();
    let mut unread = Vec::new();
    for _ in 0..50 {
        unread.push(post_on(&client, &running, echo()).send().await.unwrap());
    }
    until(|| running.server.memory_in_use() > 50 * 4096).await;
    drop(unread);
    until(|| running.server.memory_in_use() == 0).await;
}

#[tokio::test(start_paused = true)]
async fn one_http_2_connection_carries_many_streams_and_large_headers() {
    let (running, client, mut streams) = (start(builder()).await, http_2().build().unwrap(), Vec::new());
    for _ in 0..250 {
        streams.push(timeout(PATIENCE, post_on(&client, &running, listen()).send()).await.unwrap().unwrap());
    }
    let request = echo().header("authorization", &"x".repeat(100 << 10));
    assert_eq!(post_on(&client, &running, request).send().await.unwrap().status(), 200);
}

#[tokio::test(start_paused = true)]
#[expect(deprecated)]
async fn shutdown_still_takes_the_answers_of_an_http_sse_client() {
    let running = start(builder().attach(HttpOptions::default().legacy_sse(true))).await;
    let peer = Peer { id: None, revision: LEGACY, principal: None };
    let mut stream = running.send(&Request { path: "/mcp/sse".into(), ..peer.get() }).await;
    let mut data_until = async |end| {
        let received = read_until(&mut stream, end).await;
        received.lines().rev().find_map(|line| line.strip_prefix("data: ")).unwrap().to_owned()
    };
    let path = format!("/mcp/{}", data_until("\n\n").await);
    let send = async |request| {
        read_until(&mut running.send(&Request { path: path.clone(), ..request }).await, "HTTP/1.1 202").await
    };
    send(initialize(LEGACY, json!({"elicitation": {}}))).await;
    data_until("}\n\n").await;
    send(peer.call("confirm", json!({"text": "x"}))).await;
    let ask: Value = serde_json::from_str(&data_until("}\n\n").await).unwrap();

    running.server.begin_shutdown();
    sleep(SECOND / 10).await;
    send(peer.answer(&ask, true)).await;
    data_until("x:true").await;
    timeout(PATIENCE, running.task).await.unwrap().unwrap().unwrap();
}
