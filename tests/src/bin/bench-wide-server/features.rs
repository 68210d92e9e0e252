//! One small use of each feature.

use std::sync::Arc;

use mcp::prelude::*;
use serde::Deserialize;

/// Echoes from a plain function, which may block.
#[mcp_tool]
fn echo_blocking(message: String) -> String {
    message
}

/// Echoes as a task.
#[mcp_tool(task)]
async fn echo_task(message: String) -> String {
    message
}

pub(crate) struct Pool;

pub(crate) struct Transaction;

impl Transaction {
    pub(crate) async fn begin(_: Arc<Pool>) -> std::io::Result<Self> {
        Ok(Self)
    }

    pub(crate) async fn end(self: Arc<Self>, _: Outcome) -> std::io::Result<()> {
        Ok(())
    }
}

/// Echoes with a singleton, and a scoped service that is disposed of.
#[mcp_tool]
async fn echo_injected(message: String, _pool: Inject<Pool>, _transaction: Inject<Transaction>) -> String {
    message
}

#[derive(Deserialize, JsonSchema)]
struct Seat {
    #[schemars(pattern("^SKU-[0-9]+$"))]
    sku: String,
    #[schemars(range(min = 1, max = 100_000))]
    quantity: usize,
    #[schemars(range(min = 0))]
    unit_price: f64,
    #[schemars(length(max = 8))]
    tags: Vec<String>,
}

/// Counts what has constraints.
#[mcp_tool]
async fn book(items: Vec<Seat>) -> String {
    items
        .iter()
        .map(|seat| seat.sku.len() + seat.quantity + seat.unit_price as usize + seat.tags.len())
        .sum::<usize>()
        .to_string()
}

/// Reports progress.
#[mcp_tool]
async fn count(steps: u32, ctx: Context) -> &'static str {
    for step in 1..=steps {
        ctx.progress(step.into(), f64::from(steps)).await;
    }
    "done"
}

#[derive(Deserialize, JsonSchema)]
struct Confirm {
    ok: bool,
}

/// Asks the user.
#[mcp_tool]
async fn confirm(item: String, ctx: Context) -> Result<String, ToolError> {
    let Confirm { ok } = ctx.elicit("confirm", "Confirm?").await?;
    Ok(format!("{}:{ok}", item.len()))
}

/// Announces that a resource has changed.
#[mcp_tool]
async fn touch(uri: String, ctx: Context) -> Result<&'static str, ToolError> {
    ctx.server().resource_updated(uri).await?;
    Ok("touched")
}

/// Asks for a review.
#[mcp_prompt]
async fn review(code: String) -> String {
    format!("Review this:\n{code}")
}

/// Lines of text.
#[mcp_resource("text://{lines}")]
async fn text(lines: usize) -> String {
    "\tlet greeting = \"héllo\"; // A line of source code, of ordinary length.\n".repeat(lines)
}

/// Bytes.
#[mcp_resource("blob://{length}")]
async fn blob(length: usize) -> Vec<u8> {
    vec![7; length]
}

#[derive(Deserialize, JsonSchema)]
struct Row {
    id: String,
}

/// One template with a start of its own, and one that shares its start with all the others.
pub(crate) fn templates(number: usize) -> [ServerResource; 2] {
    [format!("db://table{number}/{{id}}"), format!("row://{{id}}/column{number}")]
        .map(|template| ServerResource::new(&template, &template, async |Row { id }, _| Ok(id)))
}
