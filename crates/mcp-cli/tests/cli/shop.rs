//! The server that these tests talk to, on a loopback port.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use mcp::jsonrpc::{ErrorCode, RpcError};
use mcp::prelude::*;
use mcp::server::{Next, ServerBuilder};
use mcp::tasks::store::MemoryTaskStore;
use mcp::types::{Implementation, LoggingLevel};
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

/// Sets the window's title, clears the screen by C0 and by C1, overwrites its line, and reverses what follows.
pub(crate) const HOSTILE: &str = "a\u{1b}]0;title\u{7}\u{1b}[2J\u{9b}2J\rb\u{8}\u{7f}\u{202e}z";

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Size {
    Small,
    Large,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Order {
    /// Where it goes.
    zip: String,
    #[schemars(range(max = 9))]
    count: u32,
    size: Size,
    gift: Option<bool>,
    extras: Option<Vec<Size>>,
}

#[derive(Default)]
pub(crate) struct Jobs {
    pub(crate) started: AtomicUsize,
    pub(crate) ended: AtomicUsize,
    pub(crate) polls: AtomicUsize,
}

/// Gives the arguments as they were sent, before any repair.
#[mcp_tool]
async fn echo(zip: Option<String>, count: Option<u32>, tags: Option<Vec<String>>, ctx: Context) -> String {
    let _decoded = (zip, count, tags);
    ctx.arguments().to_owned()
}

/// Takes an order.
#[mcp_tool]
async fn order(ctx: Context) -> Result<Order, ToolError> {
    ctx.progress_with(1.0, 4.0, "warming up").await;
    Ok(ctx.elicit("order", "What would you like?").await?)
}

#[mcp_tool]
async fn pay(url: String, ctx: Context) -> Result<&'static str, ToolError> {
    ctx.elicit_url("pay", "Please pay.", url).await?;
    Ok("paid")
}

#[mcp_tool(task = "required")]
async fn bake(seconds: u64, jobs: Attached<Jobs>, ctx: Context) -> &'static str {
    jobs.started.fetch_add(1, SeqCst);
    ctx.defer(move |_| async move {
        jobs.ended.fetch_add(1, SeqCst);
        Ok(())
    });
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    "baked"
}

#[mcp_tool]
async fn stall() {
    std::future::pending().await
}

#[mcp_tool(description = HOSTILE)]
#[expect(deprecated, reason = "log messages reach the terminal too")]
async fn hostile(by: String, ctx: Context) -> Result<String, ToolError> {
    ctx.progress_with(1.0, 2.0, HOSTILE).await;
    ctx.log(LoggingLevel::Error, Some(HOSTILE), HOSTILE).await;
    let field =
        json!({"type": "string", "title": HOSTILE, "description": HOSTILE, "enum": [HOSTILE], "default": HOSTILE});
    let form = json!({"type": "object", "properties": {HOSTILE: field}}).as_object().unwrap().clone();
    match by.as_str() {
        "failure" => Err(ToolError::new(HOSTILE)),
        "error" => Err(RpcError::new(ErrorCode(1), HOSTILE).into()),
        "form" => Ok(ctx.elicit_schema::<serde_json::Value>("form", HOSTILE, form).await?.to_string()),
        _ => Ok(HOSTILE.into()),
    }
}

pub(crate) fn builder() -> ServerBuilder {
    let hostile_text = |_: NoArguments, _| async { Ok(HOSTILE) };
    ServerBuilder::new(Implementation::new("shop", "1.2.3").with_title(HOSTILE))
        .instructions(HOSTILE)
        .add(discover!())
        .add(ServerPrompt::new("hostile", hostile_text).description(HOSTILE))
        .add(ServerResource::new("shop://hostile", "hostile", hostile_text).description(HOSTILE))
        .add(ServerResource::new("shop://logo", "logo", |_: NoArguments, _| async { Ok(vec![0_u8, 255, 27, 10]) }))
        .attach(Jobs::default())
        .middleware(|ctx: Context, next: Next| {
            ctx.attached::<Jobs>().unwrap().polls.fetch_add((ctx.method() == "tasks/get").into(), SeqCst);
            next.run()
        })
        .extension(Tasks::new(MemoryTaskStore::new()))
}

pub(crate) struct Shop {
    pub(crate) url: String,
    pub(crate) server: Server,
    pub(crate) runtime: Runtime,
}

impl Shop {
    pub(crate) fn open() -> Self {
        Self::serve(async || builder())
    }

    pub(crate) fn serve(builder: impl AsyncFnOnce() -> ServerBuilder) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (server, http) = runtime.block_on(async {
            let server = builder().await.build().unwrap();
            (server.clone(), HttpServer::bind("127.0.0.1:0", &server).await.unwrap())
        });
        let url = format!("http://{}/mcp", http.local_addr());
        runtime.spawn(http.run());
        Self { url, server, runtime }
    }
}
