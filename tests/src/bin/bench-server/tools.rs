//! The tools that every server in the benchmark has.

use std::time::Duration;

use mcp::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
struct Item {
    sku: String,
    quantity: i64,
    unit_price: f64,
    #[expect(dead_code, reason = "the workload decodes them, and the price does not depend on them")]
    tags: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Invoice {
    customer: String,
    total: f64,
    lines: Vec<Line>,
}

#[derive(Serialize, JsonSchema)]
struct Line {
    sku: String,
    amount: f64,
}

/// Echo a message
#[mcp_tool]
async fn echo(message: String) -> String {
    message
}

/// Price an order
#[mcp_tool]
async fn orders(customer: String, items: Vec<Item>) -> Invoice {
    let price = |item: Item| Line { amount: item.quantity as f64 * item.unit_price, sku: item.sku };
    let lines: Vec<_> = items.into_iter().map(price).collect();
    Invoice { customer, total: lines.iter().map(|line| line.amount).sum(), lines }
}

/// Sleep
#[mcp_tool]
async fn sleep(ms: u64) -> &'static str {
    tokio::time::sleep(Duration::from_millis(ms)).await;
    "done"
}

pub(crate) fn filler(number: usize) -> ServerTool {
    let mut description = format!("Filler tool {number:03}. {}", "It prices an order. ".repeat(10));
    description.truncate(200);
    orders_tool().description(description).define(|tool| {
        tool.name = format!("filler_{number:03}");
        tool.output_schema = None;
    })
}
