//! Lua scripts.

use std::sync::OnceLock;

use redis::{FromRedisValue, ToRedisArgs, cmd};

use super::{Redis, RedisError};

/// A Lua script, to keep in a `static`.
#[derive(Debug)]
pub struct Script {
    source: &'static str,
    hash: OnceLock<String>,
}

impl Script {
    /// The script with this source.
    pub const fn new(source: &'static str) -> Self {
        Self { source, hash: OnceLock::new() }
    }
}

impl Redis {
    /// Runs `script` atomically. Its `keys` must share a [slot](super::Keys::key). A Cluster may run it twice, if a
    /// connection breaks before the reply.
    #[doc(hidden)]
    pub async fn eval<T: FromRedisValue>(
        &self,
        script: &Script,
        keys: impl ToRedisArgs,
        arguments: impl ToRedisArgs,
    ) -> Result<T, RedisError> {
        let keys = keys.to_redis_args();
        let command = |name, script: &str| cmd(name).arg(script).arg(keys.len()).arg(&keys).arg(&arguments).take();
        let hash = script.hash.get_or_init(|| redis::Script::new(script.source).get_hash().to_owned());
        match self.query(&command("EVALSHA", hash)).await {
            // `redis::Script` would load it on every node of a Cluster, which fails while any one is down.
            Err(error) if error.code() == Some("NOSCRIPT") => self.query(&command("EVAL", script.source)).await,
            outcome => outcome,
        }
    }
}
