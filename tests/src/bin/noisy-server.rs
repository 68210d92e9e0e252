//! A stdio server whose tools misuse the standard streams, as real ones do by accident, or are large or slow.

use std::process::Command;
use std::time::Duration;

use mcp::prelude::*;

#[mcp_tool]
fn print() -> &'static str {
    print!("a stray line\nand half of one");
    "printed"
}

/// The child inherits both streams: it writes to one and reads the other to its end.
#[mcp_tool]
fn run_child() -> std::io::Result<bool> {
    Ok(Command::new("sh").args(["-c", "echo from a child; cat"]).status()?.success())
}

#[mcp_tool]
async fn echo(text: String) -> String {
    text
}

#[mcp_tool]
async fn large(#[mcp(min = 1)] bytes: usize) -> String {
    "x".repeat(bytes)
}

#[mcp_tool]
async fn large_later(bytes: usize) -> String {
    tokio::time::sleep(Duration::from_millis(100)).await;
    large(bytes).await
}

#[mcp_tool]
async fn hang() {
    std::future::pending().await
}

#[mcp_resource("notes://{id}")]
async fn note(id: String) -> String {
    id
}

#[tokio::main]
async fn main() -> mcp::Result<()> {
    Server::builder("noisy", "1.0.0").add(discover!()).build()?.serve_stdio().await
}
