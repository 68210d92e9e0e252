use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use http::{HeaderMap, HeaderName, Method, StatusCode};
use http_body_util::BodyExt;
use mcp_core::server::{
    Context, InProcess, NoArguments, Principal, Server, ServerBuilder, ServerResource, ServerTool, ToolError,
};
use mcp_core::types::LoggingLevel;
use mcp_http::server::store::Stores;
use mcp_http::server::{Endpoint, HttpContext, HttpOptions, MapMcp};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;
use tower::ServiceExt;

pub(crate) const MODERN: &str = "2026-07-28";
pub(crate) const LEGACY: &str = "2025-11-25";
pub(crate) const SECOND: Duration = Duration::from_secs(1);

/// What the `work` tool has done.
#[derive(Default)]
pub(crate) struct Work {
    started: AtomicU32,
    finished: AtomicU32,
}

impl Work {
    pub(crate) fn counts(&self) -> (u32, u32) {
        (self.started.load(SeqCst), self.finished.load(SeqCst))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Echo {
    text: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Plan {
    steps: u32,
    step_ms: u64,
    then_ms: u64,
    close_after: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
struct Routed {
    #[schemars(extend("x-mcp-header" = "Region"))]
    region: Option<String>,
    #[schemars(extend("x-mcp-header" = "Shard"))]
    shard: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
struct Confirm {
    ok: bool,
}

async fn work(plan: Plan, ctx: Context) -> Result<&'static str, ToolError> {
    let work = ctx.attached::<Work>().unwrap();
    work.started.fetch_add(1, SeqCst);
    for step in 1..=plan.steps {
        ctx.progress(step.into(), None).await;
        if plan.close_after == Some(step) {
            ctx.close_stream(SECOND / 4).await;
        }
        if plan.step_ms > 0 {
            sleep(Duration::from_millis(plan.step_ms)).await;
        }
    }
    sleep(Duration::from_millis(plan.then_ms)).await;
    work.finished.fetch_add(1, SeqCst);
    Ok("done")
}

async fn inspect(_: NoArguments, ctx: Context) -> Result<String, ToolError> {
    let request = ctx.http_request().unwrap();
    #[expect(deprecated)]
    ctx.log(LoggingLevel::Info, None, "inspected").await;
    let seen = json!({
        "tenant": request.headers.get("x-tenant").map(|value| value.to_str().unwrap()),
        "peer": ctx.peer_addr(),
        "user": ctx.principal().map(Principal::subject),
        "capabilities": ctx.client_capabilities(),
        "client": ctx.client_info(),
        "revision": ctx.revision(),
    });
    Ok(seen.to_string())
}

pub(crate) fn builder() -> ServerBuilder {
    let confirm = async |Echo { text }, ctx: Context| {
        let Confirm { ok } = ctx.elicit("confirm", &text).await?;
        Ok(format!("{text}:{ok}"))
    };
    Server::builder("test", "1")
        .attach(Work::default())
        .add([
            ServerTool::new("echo", async |Echo { text }, _| Ok(text)),
            ServerTool::new("routed", async |Routed { region, shard }, _| Ok(format!("{region:?} {shard:?}"))),
            ServerTool::new("panic", async |_: NoArguments, _| -> Result<(), ToolError> { panic!("on purpose") }),
            ServerTool::new("confirm", confirm),
            ServerTool::new("work", work),
            ServerTool::new("inspect", inspect),
        ])
        .add(ServerResource::new("file:///a", "a", async |_: NoArguments, _| Ok("a")))
}

#[derive(Clone)]
pub(crate) struct App {
    pub(crate) server: Server,
    pub(crate) router: Router,
}

impl App {
    pub(crate) fn new(options: HttpOptions) -> Self {
        Self::of(builder(), options)
    }

    pub(crate) fn stateless() -> Self {
        Self::new(HttpOptions::default())
    }

    pub(crate) fn of(builder: ServerBuilder, options: HttpOptions) -> Self {
        let server = builder.build().unwrap();
        Self { router: Router::new().map_mcp("/mcp", &Endpoint::new(&server, options).unwrap()), server }
    }

    pub(crate) fn replicas<const N: usize>(options: HttpOptions) -> [Self; N] {
        let (backplane, stores) = (InProcess::default(), Stores::default());
        std::array::from_fn(|_| {
            Self::of(builder().backplane(backplane.clone()).attach(stores.clone()), options.clone())
        })
    }

    pub(crate) fn work(&self) -> Arc<Work> {
        self.server.attachments().get_shared().unwrap()
    }

    pub(crate) async fn send(&self, request: Request) -> Reply {
        let body = request.body.clone().into();
        self.send_body(request, body).await
    }

    pub(crate) async fn send_body(&self, request: Request, body: Body) -> Reply {
        let mut outgoing = http::Request::builder().method(request.method).uri(request.path).body(body).unwrap();
        *outgoing.headers_mut() = request.headers;
        if let Some(principal) = request.principal {
            outgoing.extensions_mut().insert(principal);
        }
        let (head, body) = self.router.clone().oneshot(outgoing).await.unwrap().into_parts();
        Reply { status: head.status, headers: head.headers, body, unread: String::new() }
    }

    pub(crate) async fn open(&self, revision: &'static str, capabilities: Value) -> Peer {
        self.open_with(initialize(revision, capabilities), revision).await
    }

    pub(crate) async fn open_with(&self, initialize: Request, revision: &'static str) -> Peer {
        let principal = initialize.principal.clone();
        let reply = self.send(initialize).await;
        let id = reply.headers.get("mcp-session-id").map(|id| id.to_str().unwrap().to_owned());
        assert_eq!(reply.json().await["result"]["protocolVersion"], revision);
        Peer { id, revision, principal }
    }
}

/// A legacy client after `initialize`.
#[derive(Clone)]
pub(crate) struct Peer {
    pub(crate) id: Option<String>,
    pub(crate) revision: &'static str,
    pub(crate) principal: Option<Principal>,
}

impl Peer {
    pub(crate) fn post(&self, message: Value) -> Request {
        let request = Request { principal: self.principal.clone(), ..post(message) };
        let request = request.header("mcp-protocol-version", self.revision);
        self.id.iter().fold(request, |request, id| request.header("mcp-session-id", id))
    }

    pub(crate) fn request(&self, method: &str, params: Value) -> Request {
        self.post(message(method, params))
    }

    pub(crate) fn call(&self, tool: &str, arguments: Value) -> Request {
        self.request("tools/call", call_params(tool, arguments))
    }

    pub(crate) fn answer(&self, ask: &Value, ok: bool) -> Request {
        self.post(json!({"jsonrpc": "2.0", "id": ask["id"], "result": {"action": "accept", "content": {"ok": ok}}}))
    }

    pub(crate) fn cancel(&self) -> Request {
        self.post(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}))
    }

    pub(crate) fn get(&self) -> Request {
        Request { method: Method::GET, body: String::new(), ..self.post(json!({})) }
            .header("accept", "text/event-stream")
    }

    pub(crate) fn resume(&self, last: &str) -> Request {
        self.get().header("last-event-id", last)
    }

    pub(crate) fn delete(&self) -> Request {
        Request { method: Method::DELETE, ..self.get() }
    }
}

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) path: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
    pub(crate) principal: Option<Principal>,
}

impl Request {
    pub(crate) fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(HeaderName::from_static(name), value.parse().unwrap());
        self
    }

    pub(crate) fn without(mut self, name: &str) -> Self {
        self.headers.remove(name);
        self
    }

    pub(crate) fn by(self, principal: Principal) -> Self {
        Self { principal: Some(principal), ..self }
    }
}

pub(crate) fn user(name: &str) -> Principal {
    Principal::new("https://issuer.example", name)
}

/// `user-a`, with one claim.
pub(crate) fn member(claim: &str, tenant: &str) -> Principal {
    user("user-a").with_claims([(claim.to_owned(), json!(tenant))].into_iter().collect())
}

pub(crate) fn message(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

pub(crate) fn post(message: Value) -> Request {
    let (headers, body) = (HeaderMap::new(), message.to_string());
    Request { method: Method::POST, path: "/mcp".into(), headers, body, principal: None }
        .header("host", "127.0.0.1:8080")
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream")
}

pub(crate) fn initialize(revision: &str, capabilities: Value) -> Request {
    let info = json!({"name": "agent", "version": "1"});
    post(message("initialize", json!({"protocolVersion": revision, "capabilities": capabilities, "clientInfo": info})))
}

pub(crate) fn modern(method: &str, mut params: Value) -> Request {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    post(message(method, params)).header("mcp-protocol-version", MODERN).header("mcp-method", method)
}

pub(crate) fn call_params(tool: &str, arguments: Value) -> Value {
    json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": "p"}})
}

pub(crate) fn call(tool: &'static str, arguments: Value) -> Request {
    modern("tools/call", call_params(tool, arguments)).header("mcp-name", tool)
}

pub(crate) fn echo() -> Request {
    call("echo", json!({"text": "hi"}))
}

pub(crate) fn listen() -> Request {
    modern("subscriptions/listen", json!({"notifications": {"resourceSubscriptions": ["file:///a"]}}))
}

pub(crate) fn text_of(response: &Value) -> &str {
    response["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {response}"))
}

pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    body: Body,
    unread: String,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Event {
    pub(crate) name: Option<String>,
    pub(crate) id: Option<String>,
    pub(crate) retry: Option<String>,
    pub(crate) data: Option<String>,
}

impl Event {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(self.data.as_deref().unwrap()).unwrap()
    }
}

impl Reply {
    pub(crate) async fn json(self) -> Value {
        assert_eq!(self.headers["content-type"], "application/json");
        serde_json::from_slice(&self.body.collect().await.unwrap().to_bytes()).unwrap()
    }

    pub(crate) async fn text(self) -> String {
        assert_eq!(self.status, 200);
        text_of(&self.json().await).to_owned()
    }

    /// Checks the status and the code, and that the message names `cause`.
    pub(crate) async fn refused(self, status: u16, code: i64, cause: &str) -> Value {
        let (actual, body) = (self.status.as_u16(), self.json().await);
        assert_eq!((actual, body["error"]["code"].as_i64()), (status, Some(code)), "{body}");
        assert!(body["error"]["message"].as_str().unwrap().contains(cause), "{body}");
        body
    }

    /// The next block of a stream. A comment is an event with no fields.
    pub(crate) async fn block(&mut self) -> Option<Event> {
        assert_eq!(self.headers["content-type"], "text/event-stream");
        while !self.unread.contains("\n\n") {
            let chunk = self.body.frame().await?.unwrap().into_data().unwrap();
            self.unread.push_str(str::from_utf8(&chunk).unwrap());
        }
        let block: String = self.unread.drain(..self.unread.find("\n\n").unwrap() + 2).collect();
        let field = |name| block.lines().find_map(|line| line.strip_prefix(name)).map(str::to_owned);
        Some(Event { name: field("event: "), id: field("id: "), retry: field("retry: "), data: field("data: ") })
    }

    pub(crate) async fn event(&mut self) -> Option<Event> {
        for _comment in 0..10_000 {
            match self.block().await? {
                event if event == Event::default() => {}
                event => return Some(event),
            }
        }
        panic!("the stream is open, but silent")
    }

    pub(crate) async fn message(&mut self) -> Option<Value> {
        loop {
            match self.event().await? {
                event if event.data.as_deref() == Some("") => {}
                event => return Some(event.json()),
            }
        }
    }

    pub(crate) async fn messages(mut self) -> Vec<Value> {
        let mut messages = Vec::new();
        while let Some(message) = self.message().await {
            messages.push(message);
        }
        messages
    }
}
