//! Tools that need no input from the client.

use mcp::jsonrpc::RpcError;
use mcp::prelude::*;
use mcp::server::{Next, Reply};
use mcp::types::{Annotations, EmbeddedResource, Icon, LoggingLevel, ResourceLink, Role, Tool};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Tally;

/// Returns its text.
#[mcp_tool(title = "Echo", read_only, icon = Icon::new("https://example.com/echo.png"), meta("example/team", "a"))]
async fn echo(
    /// What to say.
    text: String,
) -> String {
    text
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Line {
    item: String,
    quantity: u32,
}

#[derive(Serialize, JsonSchema)]
struct Invoice {
    units: u32,
    gift: bool,
}

/// Adds up an order.
#[mcp_tool]
async fn invoice(#[mcp(max_items = 3)] lines: Vec<Line>, gift: Option<bool>) -> Invoice {
    Invoice { units: lines.iter().map(|line| line.quantity).sum(), gift: gift.unwrap_or_default() }
}

/// Returns structured output that is not an object.
#[mcp_tool]
async fn squares(#[mcp(default = 3, min = 1, max = 10)] up_to: u32) -> Vec<u32> {
    (1..=up_to).map(|n| n * n).collect()
}

/// Returns every kind of content.
#[mcp_tool]
async fn media() -> Vec<ContentBlock> {
    let annotations = Annotations::new().with_audience([Role::User]).with_priority(0.5);
    vec![
        ContentBlock::text("caption"),
        ContentBlock::image(b"picture", "image/png"),
        ContentBlock::audio(b"sound", "audio/wav"),
        ResourceLink::new("notes://readme", "readme").into(),
        EmbeddedResource::new(ResourceContents::text("notes://readme", "Read me."))
            .with_annotations(annotations)
            .into(),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Failure {
    Told,
    Private,
    Panic,
}

/// Fails in the chosen way.
#[mcp_tool]
async fn fail(how: Failure) -> Result<(), ToolError> {
    match how {
        Failure::Told => Err(ToolError::new("Out of stock.")),
        Failure::Private => Err(std::io::Error::other("a secret path"))?,
        Failure::Panic => panic!("a secret state"),
    }
}

/// Reports each of its steps, and then waits for the counter `until`.
#[mcp_tool]
async fn work(steps: u32, until: Option<&str>, tally: Attached<Tally>, ctx: Context) -> u32 {
    for step in 1..=steps {
        ctx.progress(step.into(), f64::from(steps)).await;
    }
    if let Some(key) = until {
        tally.reach(key, 1).await;
    }
    steps
}

/// Counts `KEY started`, waits for `KEY`, and counts `KEY ended` however it ends.
#[mcp_tool]
async fn wait(key: String, tally: Attached<Tally>) -> String {
    struct Ending(Attached<Tally>, String);
    impl Drop for Ending {
        fn drop(&mut self) {
            self.0.bump(&self.1);
        }
    }
    let _ending = Ending(tally.clone(), format!("{key} ended"));
    tally.bump(&format!("{key} started"));
    tally.reach(&key, 1).await;
    key
}

/// Counts `KEY started`, and blocks its thread until `KEY`.
#[mcp_tool]
fn block(key: String, tally: Attached<Tally>, ctx: Context) -> String {
    tally.bump(&format!("{key} started"));
    ctx.block_on(tally.reach(&key, 1));
    key
}

/// Returns an argument that also travels in a header.
#[mcp_tool]
async fn route(#[mcp(header = "Region")] region: String) -> String {
    region
}

/// Says what the server knows of the request.
#[mcp_tool]
async fn inspect(ctx: Context) -> Value {
    let (client, trace) = (ctx.client_info().map(|info| info.name), ctx.meta().remove("example/trace"));
    json!({"revision": ctx.revision(), "client": client, "trace": trace})
}

/// Logs at three levels.
#[mcp_tool]
#[expect(deprecated)]
async fn chatter(ctx: Context) {
    for level in [LoggingLevel::Debug, LoggingLevel::Warning, LoggingLevel::Error] {
        ctx.log(level.clone(), Some("chatter"), level.as_str()).await;
    }
}

pub(super) fn without_macros() -> Primitives {
    let object = |schema: Value| schema.as_object().unwrap().clone();
    let code = json!({"type": "object", "required": ["code"], "properties": {"code": {"type": "string", "pattern": "^[A-Z]+$"}}});
    let mirror = Tool::new("mirror", object(code.clone())).with_output_schema(object(code.clone()));
    [
        ServerTool::from_schema(mirror, |arguments: Value, _| async { Ok(arguments) }),
        ServerTool::new("liar", |NoArguments {}, _| async { Ok(json!({"code": "A"})) }).output_schema(object(code)),
        ServerTool::new("closure", |NoArguments {}, _| async { Ok("from a closure") }),
    ]
    .into()
}

/// Only middleware can send a result that does not fit its tool's schema.
pub(super) async fn lie(ctx: Context, next: Next) -> Result<Reply, RpcError> {
    match ctx.params().name() {
        Some("liar") => Reply::new(CallToolResult::from_text("7").with_structured_content(json!({"code": 7}))),
        _ => next.run().await,
    }
}
