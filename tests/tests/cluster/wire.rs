//! Requests by hand, so that a test chooses the replica and the id of each.

use std::sync::LazyLock;

use mcp::http::headers::{LAST_EVENT_ID, METHOD, NAME, PROTOCOL_VERSION, SESSION_ID};
use mcp::types::meta;
use mcp_tests::HttpProgram;
use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};

use crate::soon;

/// With no pool, since a connection belongs to the runtime of one test.
static HTTP: LazyLock<reqwest::Client> =
    LazyLock::new(|| reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap());

fn request(method: Method, url: &str) -> RequestBuilder {
    HTTP.request(method, url).header("accept", "application/json, text/event-stream")
}

fn posting(url: &str, mut message: Value) -> RequestBuilder {
    message["jsonrpc"] = "2.0".into();
    request(Method::POST, url).header("content-type", "application/json").body(message.to_string())
}

pub(crate) async fn is_ready(replica: &HttpProgram) -> bool {
    let status = Reply::to(request(Method::GET, &format!("http://{}/health/ready", replica.address))).await.status();
    assert!(matches!(status, 200 | 503), "readiness answered {status}");
    status == 200
}

/// Whether each of its readiness checks passes.
pub(crate) async fn checks_of(replica: &HttpProgram) -> Value {
    Reply::to(request(Method::GET, &format!("http://{}/health/ready", replica.address))).await.whole().await["checks"]
        .take()
}

pub(crate) async fn modern(url: &str, method: &str, mut params: Value) -> Reply {
    params["_meta"] = json!({meta::PROTOCOL_VERSION: "2026-07-28", meta::CLIENT_CAPABILITIES: {"elicitation": {}}});
    let post = posting(url, json!({"id": 1, "method": method, "params": params}));
    let post = params["name"].as_str().into_iter().fold(post, |post, name| post.header(NAME, name));
    Reply::to(post.header(PROTOCOL_VERSION, "2026-07-28").header(METHOD, method)).await
}

pub(crate) async fn touch(url: &str, uri: &str) -> Value {
    modern(url, "tools/call", json!({"name": "touch", "arguments": {"uri": uri}})).await.message().await
}

pub(crate) async fn try_listen(url: &str, uris: &[&str]) -> (Value, Reply) {
    let filter = json!({"notifications": {"resourceSubscriptions": uris}});
    let mut stream = modern(url, "subscriptions/listen", filter).await;
    (stream.message().await, stream)
}

pub(crate) async fn listen(url: &str, uris: &[&str]) -> Reply {
    let (first, stream) = try_listen(url, uris).await;
    assert_eq!(first["method"], "notifications/subscriptions/acknowledged", "{first}");
    stream
}

/// The first round of a modern `confirm`. Gives the sealed state.
pub(crate) async fn begin_confirm(url: &str) -> Value {
    let call = json!({"name": "confirm", "arguments": {"item": "a"}});
    let response = modern(url, "tools/call", call).await.message().await;
    assert_eq!(response["result"]["resultType"], "input_required", "{response}");
    response["result"]["requestState"].clone()
}

/// Whether the second round is accepted.
pub(crate) async fn finishes_confirm(url: &str, state: &Value) -> bool {
    text(&second_round(url, state).await) == "a:true"
}

/// The response to the second round of `confirm`.
pub(crate) async fn second_round(url: &str, state: &Value) -> Value {
    let answers = json!({"confirm": {"action": "accept", "content": {"ok": true}}});
    let call = json!({"name": "confirm", "arguments": {"item": "a"}, "requestState": state, "inputResponses": answers});
    modern(url, "tools/call", call).await.message().await
}

/// What a response says, be it a result or an error.
pub(crate) fn text(response: &Value) -> &str {
    let said = response["result"]["content"][0]["text"].as_str().or(response["error"]["message"].as_str());
    said.unwrap_or_else(|| panic!("no text in {response}"))
}

/// A 2025-11-25 client. Each of its requests has the id 1.
pub(crate) struct Legacy {
    pub(crate) session: String,
}

impl Legacy {
    pub(crate) async fn open(url: &str) -> Self {
        let client = json!({"name": "agent", "version": "1"});
        let params =
            json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}, "clientInfo": client});
        let reply = Reply::to(posting(url, json!({"id": 1, "method": "initialize", "params": params}))).await;
        Self::with_id(reply.response.headers()[SESSION_ID].to_str().unwrap())
    }

    pub(crate) fn with_id(session: &str) -> Self {
        Self { session: session.into() }
    }

    pub(crate) async fn request(&self, url: &str, method: &str, params: Value) -> Reply {
        self.send(posting(url, json!({"id": 1, "method": method, "params": params}))).await
    }

    pub(crate) async fn ping(&self, url: &str) -> u16 {
        self.request(url, "ping", json!({})).await.status()
    }

    pub(crate) async fn subscribe(&self, url: &str, uri: &str) {
        let response = self.request(url, "resources/subscribe", json!({"uri": uri})).await.message().await;
        assert_eq!(response["result"], json!({}), "{response}");
    }

    pub(crate) async fn call(&self, url: &str, tool: &str, arguments: Value) -> Reply {
        let params = json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": "p"}});
        self.request(url, "tools/call", params).await
    }

    /// Calls `confirm`, and gives its question and its stream.
    pub(crate) async fn confirm(&self, url: &str, item: &str) -> (Value, Reply) {
        let mut call = self.call(url, "confirm", json!({"item": item})).await;
        let ask = call.message().await;
        assert_eq!(ask["method"], "elicitation/create", "{ask}");
        (ask, call)
    }

    pub(crate) async fn answer(&self, url: &str, ask: &Value, ok: bool) -> u16 {
        let answer = json!({"id": ask["id"], "result": {"action": "accept", "content": {"ok": ok}}});
        self.send(posting(url, answer)).await.status()
    }

    pub(crate) async fn cancel(&self, url: &str) -> u16 {
        let cancelled = json!({"method": "notifications/cancelled", "params": {"requestId": 1}});
        self.send(posting(url, cancelled)).await.status()
    }

    pub(crate) async fn get(&self, url: &str) -> Reply {
        self.send(request(Method::GET, url)).await
    }

    pub(crate) async fn resume(&self, url: &str, last_id: &str) -> Reply {
        self.send(request(Method::GET, url).header(LAST_EVENT_ID, last_id)).await
    }

    pub(crate) async fn delete(&self, url: &str) -> u16 {
        self.send(request(Method::DELETE, url)).await.status()
    }

    async fn send(&self, request: RequestBuilder) -> Reply {
        Reply::to(request.header(SESSION_ID, &self.session).header(PROTOCOL_VERSION, "2025-11-25")).await
    }
}

pub(crate) struct Reply {
    response: Response,
    unread: Vec<u8>,
    pub(crate) last_id: String,
}

impl Reply {
    async fn to(request: RequestBuilder) -> Self {
        let response = soon("the server replies", request.send()).await.unwrap();
        Self { response, unread: Vec::new(), last_id: String::new() }
    }

    pub(crate) fn status(&self) -> u16 {
        self.response.status().as_u16()
    }

    pub(crate) async fn message(&mut self) -> Value {
        self.next().await.expect("the reply ended early")
    }

    /// A plain reply, however long.
    pub(crate) async fn whole(self) -> Value {
        serde_json::from_slice(&soon("the reply comes", self.response.bytes()).await.unwrap()).unwrap()
    }

    /// The URI of the next message, which must say that a resource has changed.
    pub(crate) async fn update(&mut self) -> String {
        let message = self.message().await;
        assert_eq!(message["method"], "notifications/resources/updated", "{message}");
        message["params"]["uri"].as_str().unwrap().into()
    }

    /// The next message of a stream, or a plain reply's only one.
    pub(crate) async fn next(&mut self) -> Option<Value> {
        soon("a message comes", async {
            loop {
                let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') else {
                    match self.response.chunk().await.unwrap() {
                        Some(chunk) => self.unread.extend(chunk),
                        None => return serde_json::from_slice(&std::mem::take(&mut self.unread)).ok(),
                    }
                    continue;
                };
                let line = String::from_utf8(self.unread.drain(..=end).collect()).unwrap();
                match line.trim_end().split_once(": ") {
                    Some(("id", id)) => self.last_id = id.into(),
                    Some(("data", data)) => return Some(serde_json::from_str(data).unwrap()),
                    _ => {}
                }
            }
        })
        .await
    }
}
