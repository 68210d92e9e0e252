//! A server to mistreat, a soak that does so for a long time, and a measure of its memory. It needs Linux.

mod http2;
mod peak;
mod server;
mod soak;
mod traffic;

use std::net::SocketAddr;
use std::time::Duration;

use clap::Parser;
use mcp::BoxError;

/// How the soak tells its server of a Redis.
const REDIS_VARIABLE: &str = "STRESS_REDIS_URL";

#[derive(Parser)]
enum Command {
    /// Serves at /mcp, with stored sessions, tasks and the default limits.
    Serve {
        address: SocketAddr,
        /// Keeps sessions, events and tasks in this Redis, and sends notifications through it.
        #[arg(long, env = REDIS_VARIABLE, hide_env_values = true)]
        redis: Option<String>,
        /// Lists this many more tools.
        #[arg(long, env = "STRESS_FILLERS", default_value_t = 0)]
        fillers: usize,
    },
    /// Starts that server on loopback, sends it mixed traffic, and fails if its memory or descriptors grow.
    Soak {
        /// How long it runs. A short run may fail because memory has not yet levelled off.
        #[arg(long, default_value_t = 600)]
        seconds: u64,
        /// The rest after each round of traffic.
        #[arg(long, default_value_t = 100)]
        pause_ms: u64,
        /// The server's Redis.
        #[arg(long)]
        redis: Option<String>,
    },
    /// Starts that server on loopback, fills all that it bounds at once, and prints the memory that it takes.
    Peak {
        /// The connections that stall in their headers. The rest of the load needs several hundred more.
        #[arg(long, default_value_t = 9500)]
        connections: usize,
        /// Fills the stores of sessions and events too, which a default server does not use.
        #[arg(long)]
        stores: bool,
    },
}

fn main() -> Result<(), BoxError> {
    match Command::parse() {
        Command::Serve { address, redis, fillers } => Ok(server::serve(address, redis.as_deref(), fillers)?),
        Command::Peak { connections, stores } => peak::run(connections, stores),
        Command::Soak { seconds, pause_ms, redis } => {
            soak::run(Duration::from_secs(seconds), Duration::from_millis(pause_ms), redis.as_deref())
        }
    }
}
