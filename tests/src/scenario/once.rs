//! Plain handlers with effects around their questions. Each effect is a line in a file, which any process can count.

#![expect(deprecated, reason = "the first two revisions have no forms, and are asked by sampling")]

use std::io::Write;
use std::path::{Path, PathBuf};

use mcp::prelude::*;
use mcp::types::{CreateMessageParams, SamplingMessage};
use serde::Deserialize;

/// The same tools as tasks, with `task_` before their names.
pub fn as_tasks() -> Primitives {
    let tools = [
        charge_then_ask_tool(),
        charge_then_ask_blocking_tool(),
        refund_items_tool(),
        invoice_then_ask_tool(),
        close_tickets_tool(),
    ];
    Primitives::from(tools.map(|tool| tool.task(true))).with_prefix("task_")
}

#[derive(Deserialize, JsonSchema)]
struct Confirm {
    ok: bool,
}

async fn confirm(ctx: &Context, key: &str, question: String) -> Result<bool, InputError> {
    if ctx.revision() >= mcp::Revision::V2025_06_18 {
        return Ok(ctx.elicit::<Confirm>(key, question).await?.ok);
    }
    Ok(ctx.sample(key, CreateMessageParams::new([SamplingMessage::user(question)], 10)).await?.text() == "yes")
}

/// Returns the number of the line.
fn record(ledger: &Path, effect: &str) -> std::io::Result<usize> {
    std::fs::OpenOptions::new().append(true).open(ledger)?.write_all(format!("{effect}\n").as_bytes())?;
    Ok(std::fs::read_to_string(ledger)?.lines().count())
}

/// Charges a card, and then asks.
#[mcp_tool]
async fn charge_then_ask(ledger: PathBuf, ctx: Context) -> Result<bool, ToolError> {
    record(&ledger, "charge")?;
    Ok(confirm(&ctx, "receipt", "Send a receipt?".into()).await?)
}

/// The same, on a thread.
#[mcp_tool]
fn charge_then_ask_blocking(ledger: PathBuf, ctx: Context) -> Result<bool, ToolError> {
    record(&ledger, "charge")?;
    Ok(ctx.block_on(confirm(&ctx, "receipt", "Send a receipt?".into()))?)
}

/// Asks about each item, and refunds it.
#[mcp_tool]
async fn refund_items(ledger: PathBuf, items: u32, ctx: Context) -> Result<(), ToolError> {
    for item in 0..items {
        if confirm(&ctx, &format!("item-{item}"), format!("Refund item {item}?")).await? {
            record(&ledger, &format!("refund-{item}"))?;
        }
    }
    Ok(())
}

/// Makes an invoice, and names it in its question.
#[mcp_tool]
async fn invoice_then_ask(ledger: PathBuf, ctx: Context) -> Result<bool, ToolError> {
    let number = record(&ledger, "invoice")?;
    Ok(confirm(&ctx, "send", format!("Send invoice {number}?")).await?)
}

/// Asks about each ticket that is open, and closes it in a step.
#[mcp_tool]
async fn close_tickets(ledger: PathBuf, ctx: Context) -> Result<String, ToolError> {
    let closed = std::fs::read_to_string(&ledger)?;
    let open: Vec<_> = ["A", "B", "C", "D"].into_iter().filter(|ticket| !closed.contains(ticket)).collect();
    for (index, ticket) in open.iter().enumerate() {
        if confirm(&ctx, &format!("ask-{index}"), format!("Close {ticket}?")).await? {
            ctx.step(&format!("close-{index}"), async { Ok(record(&ledger, ticket)?) }).await?;
        }
    }
    Ok(open.concat())
}

/// Refunds once a form that is its parameter has been filled in.
#[mcp_tool]
async fn refund_confirmed(ledger: PathBuf, #[mcp(elicit = "Refund?")] answer: Confirm) -> Result<bool, ToolError> {
    record(&ledger, "refund-0")?;
    Ok(answer.ok)
}
