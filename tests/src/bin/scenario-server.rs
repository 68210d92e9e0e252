//! Serves [`mcp_tests::scenario`], and records what it receives and sends.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use axum::Router;
use axum::serve::ListenerExt;
use clap::Parser;
use mcp::Revision;
use mcp::http::server::{HttpOptions, MapMcp};
use mcp::prelude::{Redis, Tasks};
use mcp::tasks::store::MemoryTaskStore;
use mcp_tests::wire::Transcript;
use tokio::net::TcpListener;

#[derive(Parser)]
struct Flags {
    /// Serves HTTP instead of stdio.
    #[arg(long)]
    http: Option<SocketAddr>,
    #[arg(long)]
    sessions: bool,
    #[arg(long)]
    legacy_sse: bool,
    /// Adds some tools as tasks.
    #[arg(long)]
    tasks: bool,
    /// The Redis that replicas share.
    #[arg(long)]
    redis: Option<String>,
    /// Speaks only the revisions that are named.
    #[arg(long, value_parser = |name: &str| Revision::parse(name).ok_or("unknown revision"))]
    revision: Vec<Revision>,
    /// An existing file to append the messages to.
    #[arg(long)]
    transcript: PathBuf,
}

#[tokio::main]
async fn main() -> mcp::Result<()> {
    let flags = Flags::parse();
    let revisions = if flags.revision.is_empty() { Revision::ALL.into() } else { flags.revision };
    let (server, transcript) = (mcp_tests::scenario::server().revisions(revisions), Transcript(flags.transcript));
    #[expect(deprecated)]
    let options = HttpOptions::default().sessions(flags.sessions).legacy_sse(flags.legacy_sse);
    let mut server = server.attach(options);
    let redis = flags.redis.as_deref().map(Redis::open).transpose()?;
    if flags.tasks {
        let tasks = redis.clone().map_or_else(|| Tasks::new(MemoryTaskStore::new()), Tasks::redis);
        let tasks = tasks.limits(|limits| limits.poll_interval = Duration::from_millis(20));
        server = server.extension(tasks).add(mcp_tests::scenario::as_tasks());
    }
    if let Some(redis) = redis {
        server = server.extension(redis);
    }
    let server = server.build()?;
    let Some(address) = flags.http else {
        return server.serve(transcript.tap(mcp::transport::stdio()?)).await;
    };
    let listener = TcpListener::bind(address).await?.tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, transcript.tap_http(Router::new().map_mcp("/mcp", &server))).await?)
}
