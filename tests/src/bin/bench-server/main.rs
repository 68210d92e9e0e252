//! The server that benchmarks measure: `bench-server (--stdio | --http ADDR [--sessions]) [--filler N]`.

mod runtime;
mod tools;

use mcp::BoxError;
use mcp::prelude::*;

async fn serve() -> Result<(), BoxError> {
    let (mut address, mut sessions, mut fillers) = (None, false, 0);
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--stdio" => address = None,
            "--http" => address = Some(arguments.next().ok_or("--http needs an address")?),
            "--sessions" => sessions = true,
            "--filler" => fillers = arguments.next().ok_or("--filler needs a count")?.parse()?,
            _ => return Err("usage: (--stdio | --http ADDR [--sessions]) [--filler N]".into()),
        }
    }
    let host = Host::builder("bench", "1.0.0")
        .add(discover!())
        .add((0..fillers).map(tools::filler).collect::<Primitives>())
        .server(|server| server.attach(HttpOptions::default().sessions(sessions)))
        .build()
        .await?;
    match address {
        Some(address) => Ok(host.serve_http(address).await?),
        None => Ok(host.serve_stdio().await?),
    }
}

fn main() -> Result<(), BoxError> {
    runtime::cheapest()?.block_on(serve())
}
