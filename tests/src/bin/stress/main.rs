//! A server to mistreat, and a soak that does so for a long time. It needs Linux.

mod server;
mod soak;
mod traffic;

use std::net::SocketAddr;
use std::time::Duration;

use clap::Parser;
use mcp::BoxError;

#[derive(Parser)]
enum Command {
    /// Serves at /mcp, with stored sessions, tasks and the default limits.
    Serve { address: SocketAddr },
    /// Starts that server on loopback, sends it mixed traffic, and fails if its memory or descriptors grow.
    Soak {
        /// How long it runs.
        #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(2..))]
        minutes: u32,
        /// The rest after each round of traffic.
        #[arg(long, default_value_t = 100)]
        pause_ms: u64,
    },
}

fn main() -> Result<(), BoxError> {
    match Command::parse() {
        Command::Serve { address } => Ok(server::serve(address)?),
        Command::Soak { minutes, pause_ms } => {
            soak::run(Duration::from_mins(minutes.into()), Duration::from_millis(pause_ms))
        }
    }
}
