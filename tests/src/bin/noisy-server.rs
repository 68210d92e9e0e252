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
    let [shell, flag, script] =
        if cfg!(windows) { ["cmd", "/c", "echo from a child& more"] } else { ["sh", "-c", "echo from a child; cat"] };
    Ok(Command::new(shell).args([flag, script]).status()?.success())
}

/// Its arguments, and the names of its environment variables.
#[cfg(windows)]
#[mcp_tool]
fn surroundings() -> (Vec<String>, Vec<String>) {
    (std::env::args().skip(1).collect(), std::env::vars().map(|(name, _)| name).collect())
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
    if std::env::args().any(|argument| argument == "--banner") {
        mcp::transport::reserve_stdio();
        println!("a banner");
    }
    Server::builder("noisy", "1.0.0").add(discover!()).build()?.serve_stdio().await
}
