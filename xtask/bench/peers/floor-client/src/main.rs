//! The same POST with reqwest and no MCP logic. The request is encoded once, and the reply is not decoded.

use common::drive::{Error, Plan, Target};
use serde_json::json;

async fn run() -> Result<(), Error> {
    let plan = Plan::read()?;
    let Target::Url(url) = &plan.target else { return Err("the floor speaks only HTTP".into()) };
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"name": "echo", "arguments": {"message": plan.message}, "_meta": meta});
    let request = reqwest::Client::builder()
        .no_proxy()
        .build()?
        .post(url)
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream")
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", "tools/call")
        .header("mcp-name", "echo")
        .body(json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).to_string());
    let request = std::sync::Arc::new(request);
    plan.drive(move |message| {
        let request = request.try_clone();
        async move {
            let reply = request.ok_or("bad request")?.send().await?.error_for_status()?.bytes().await?;
            Ok(reply.len() > message.len())
        }
    })
    .await
}

fn main() -> Result<(), Error> {
    common::block_on(run())
}
