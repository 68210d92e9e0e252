//! Turns one server into many replicas that share a Redis.
//!
//! ```no_run
//! use mcp_core::server::Server;
//! use mcp_http::redis::Redis;
//!
//! # async fn example() -> mcp_core::Result<()> {
//! let server = Server::builder("orders", "1.0.0").extension(Redis::open("redis://127.0.0.1")?).build()?;
//! # Ok(())
//! # }
//! ```

mod address;
mod backplane;
mod bus;
mod dial;
mod error;
mod events;
#[cfg(feature = "host")]
mod host;
mod keys;
mod link;
mod lua;
mod records;
mod script;
mod sealing;
mod sessions;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use address::Address;
pub use error::RedisError;
pub use events::RedisEventStore;
#[doc(hidden)]
pub use keys::Keys;
use link::Link;
pub use records::RedisRecords;
// What is hidden here is for `mcp-tasks`, and would tie users to our version of the `redis` crate.
#[doc(hidden)]
pub use redis::{Cmd, FromRedisValue, ToRedisArgs, Value, cmd};
#[doc(hidden)]
pub use script::Script;
pub use sessions::RedisSessionStore;

/// A connection to Redis or Valkey: one server, a Sentinel group or a Cluster. Clones share it.
///
/// It connects on first use, and again after any failure. While Redis is down, every call fails quickly.
#[derive(Clone)]
pub struct Redis(Arc<Link>);

impl Redis {
    /// Checks `url` and reads the certificates that it names. Redis need not be up yet.
    ///
    /// | Deployment | URL |
    /// |---|---|
    /// | One server | `redis://[user:password@]host[:port][/database]` |
    /// | Cluster | The same, with one or more nodes: `redis://a:7000,b:7000` |
    /// | Sentinel | `redis+sentinel://[user:password@]a[:port],b[:port]/master[/database]` |
    ///
    /// `rediss` in place of `redis` turns TLS on. The query may set `prefix`, `timeout`, `key_rotation`, `ca`,
    /// `cert`, `key`, `sentinel_username` and `sentinel_password`.
    pub fn open(url: &str) -> mcp_core::Result<Self> {
        let address = Address::parse(url).map_err(|problem| mcp_core::Error::Setup(format!("Redis URL: {problem}")))?;
        Ok(Self(Arc::new(Link::new(Arc::new(address)))))
    }

    /// Checks that Redis answers, as a readiness check should.
    ///
    /// One that takes no writes for now, because it is full or cannot save, passes with a warning in the log. All
    /// replicas share it, so failing would stop even the calls that need no write.
    pub async fn ping(&self) -> Result<(), RedisError> {
        // A script with this first line is refused whenever a write would be. Its key keeps it to one node of a Cluster.
        match self.query(cmd("EVAL").arg("#!lua\nreturn 1").arg(1).arg(self.keys("").key("ping", ""))).await {
            Err(error) if matches!(error.code(), Some("OOM" | "MISCONF" | "NOREPLICAS")) => {
                tracing::warn!(%error, "Redis takes no writes, so whatever needs one fails");
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Names the keys of the server `name`.
    #[doc(hidden)]
    pub fn keys(&self, name: &str) -> Keys {
        Keys::new(&self.0.address.prefix, name)
    }

    /// The number of the database. All databases share one cache of scripts.
    #[doc(hidden)]
    pub fn database(&self) -> i64 {
        self.0.address.seeds[0].redis_settings().db()
    }

    /// Runs a command. A Cluster may run it twice, if a connection breaks before the reply.
    #[doc(hidden)]
    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, RedisError> {
        self.0.query(command, Duration::ZERO).await
    }

    /// Runs a command that blocks for up to `block`. It holds up this connection, so use a [dedicated](Self::dedicated)
    /// one.
    #[doc(hidden)]
    pub async fn query_blocking<T: FromRedisValue>(&self, command: &Cmd, block: Duration) -> Result<T, RedisError> {
        self.0.query(command, block).await
    }

    /// Another connection to the same Redis.
    #[doc(hidden)]
    pub fn dedicated(&self) -> Self {
        Self(Arc::new(Link::new(self.0.address.clone())))
    }

    fn address(&self) -> &Address {
        &self.0.address
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Redis").field(&self.0.address.hosts).finish()
    }
}
