//! All that the official conformance suite asks of a server.

#![expect(deprecated, reason = "the suite covers logging, sampling and roots")]

mod input;
mod prompts;
mod resources;
mod skills;
mod tasks;
mod tools;

use std::net::SocketAddr;

use clap::Parser;
use mcp::prelude::*;
use mcp::tasks::store::MemoryTaskStore;

/// One red pixel.
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR\0\0\0\x01\0\0\0\x01\x08\x02\0\0\0\x90wS\xde\
    \0\0\0\x0cIDATx\x9cc\xf8\xcf\xc0\0\0\x03\x01\x01\0\xc9\xfe\x92\xef\
    \0\0\0\0IEND\xaeB\x60\x82";

#[derive(Parser)]
struct Flags {
    /// Where to listen. The endpoint is /mcp.
    #[arg(long)]
    http: SocketAddr,
    /// Store the sessions of legacy clients.
    #[arg(long)]
    sessions: bool,
    /// The Redis that the replicas share.
    #[arg(long)]
    redis: Option<String>,
}

#[tokio::main]
async fn main() -> mcp::Result<()> {
    let flags = Flags::parse();
    let server = Server::builder("conformance-server", env!("CARGO_PKG_VERSION"))
        .extension(skills::library()?)
        .add(discover!())
        .add(tools::with_full_schema())
        .attach(HttpOptions::default().sessions(flags.sessions));
    let server = match flags.redis.as_deref().map(Redis::open).transpose()? {
        Some(redis) => server.extension(Tasks::redis(redis.clone())).extension(redis),
        None => server.extension(Tasks::new(MemoryTaskStore::new())),
    };
    server.build()?.serve_http(flags.http).await
}
