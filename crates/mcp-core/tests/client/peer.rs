//! A server that the test plays, one message at a time.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcp_core::client::{Client, ClientBuilder};
use mcp_core::transport::{InMemory, Lines};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};

pub(crate) const MODERN: &str = "2026-07-28";
pub(crate) const LEGACY: &str = "2025-11-25";

pub(crate) struct Peer(pub(crate) BufReader<DuplexStream>);

pub(crate) fn builder() -> ClientBuilder {
    Client::builder("test", "1.0.0")
}

pub(crate) fn pair() -> (InMemory, Peer) {
    let (near, far) = tokio::io::duplex(64 << 10);
    (Lines::from_stream(near), Peer(BufReader::new(far)))
}

pub(crate) async fn connect(builder: ClientBuilder, revision: &str) -> (Client, Peer) {
    let (transport, mut peer) = pair();
    let (client, _) = tokio::join!(builder.connect(transport), peer.handshake(revision));
    (client.unwrap(), peer)
}

pub(crate) fn text(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

pub(crate) fn capabilities() -> Value {
    json!({"tools": {"listChanged": true}, "prompts": {}, "resources": {"subscribe": true}, "logging": {}})
}

pub(crate) fn initialize_result(revision: &str) -> Value {
    json!({"protocolVersion": revision, "capabilities": capabilities(), "serverInfo": {"name": "old", "version": "1"}})
}

impl Peer {
    /// Gives the request that declared the client's capabilities.
    pub(crate) async fn handshake(&mut self, revision: &str) -> Value {
        if revision == MODERN {
            return self
                .answer("server/discover", json!({"supportedVersions": [MODERN], "capabilities": capabilities()}))
                .await;
        }
        self.refuse("server/discover", json!({"code": -32601, "message": "no"})).await;
        self.initialize(revision).await
    }

    pub(crate) async fn initialize(&mut self, revision: &str) -> Value {
        let request = self.answer("initialize", initialize_result(revision)).await;
        self.expect("notifications/initialized").await;
        request
    }

    pub(crate) async fn read(&mut self) -> Option<Value> {
        let mut line = String::new();
        let read = tokio::time::timeout(Duration::from_secs(100_000), self.0.read_line(&mut line)).await;
        (read.expect("the client sent nothing").unwrap() > 0).then(|| serde_json::from_str(&line).unwrap())
    }

    pub(crate) async fn expect(&mut self, method: &str) -> Value {
        let message = self.read().await.expect("the client closed");
        assert_eq!(message["method"], method, "{message}");
        message
    }

    pub(crate) async fn expect_silence(&mut self) {
        let message = tokio::time::timeout(Duration::from_secs(1), self.read()).await;
        assert!(message.is_err(), "{message:?}");
    }

    pub(crate) async fn write(&mut self, line: impl std::fmt::Display) {
        self.0.write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    pub(crate) async fn reply(&mut self, request: &Value, result: Value) {
        self.write(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).await;
    }

    pub(crate) async fn answer(&mut self, method: &str, result: Value) -> Value {
        let request = self.expect(method).await;
        self.reply(&request, result).await;
        request
    }

    pub(crate) async fn refuse(&mut self, method: &str, error: Value) -> Value {
        let request = self.expect(method).await;
        self.write(json!({"jsonrpc": "2.0", "id": request["id"], "error": error})).await;
        request
    }

    pub(crate) async fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({"jsonrpc": "2.0", "method": format!("notifications/{method}"), "params": params})).await;
    }

    pub(crate) async fn progress(&mut self, request: &Value, progress: u32) {
        let token = &request["params"]["_meta"]["progressToken"];
        self.notify("progress", json!({"progressToken": token, "progress": progress})).await;
    }

    /// Sends a request, and gives the client's response.
    pub(crate) async fn ask(&mut self, method: &str, params: Value) -> Value {
        self.write(json!({"jsonrpc": "2.0", "id": "ask", "method": method, "params": params})).await;
        self.read().await.unwrap()
    }

    /// Shows that the connection works, and that the client has read all that was sent before.
    pub(crate) async fn still_serves(&mut self, client: &Client) {
        let (result, _) = tokio::join!(client.call("probe", ()), self.answer("tools/call", text("alive")));
        assert_eq!(result.unwrap().text(), "alive");
    }
}

/// What callbacks saw.
pub(crate) struct Seen<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone + Send + 'static> Seen<T> {
    pub(crate) fn new() -> (Self, impl Fn(T) + Clone + Send + Sync + 'static) {
        let list = Arc::new(Mutex::new(Vec::new()));
        (Self(list.clone()), move |item| list.lock().unwrap().push(item))
    }

    pub(crate) fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}
