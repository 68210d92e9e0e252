//! Lua scripts.

use std::borrow::Cow;
use std::fmt;
use std::sync::OnceLock;

use redis::{Cmd, FromRedisValue, ToRedisArgs, cmd};

use super::{Redis, RedisError};

/// A Lua script.
pub struct Script {
    source: Cow<'static, str>,
    hash: OnceLock<String>,
}

impl Script {
    /// The script with this source, to keep in a `static`.
    pub const fn new(source: &'static str) -> Self {
        Self { source: Cow::Borrowed(source), hash: OnceLock::new() }
    }

    /// The script with a source that was made at run time.
    pub fn owned(source: String) -> Self {
        Self { source: source.into(), hash: OnceLock::new() }
    }

    fn hash(&self) -> &str {
        self.hash.get_or_init(|| redis::Script::new(&self.source).get_hash().to_owned())
    }
}

impl fmt::Debug for Script {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Script").field(&self.hash()).finish()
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
        if let Some(outcome) = self.eval_if_loaded(script, &keys, &arguments).await? {
            return Ok(outcome);
        }
        self.load_and_eval(script, &keys, &arguments).await
    }

    /// Gives `None` if the Redis process that has the keys has never run `script`.
    #[doc(hidden)]
    pub async fn eval_if_loaded<T: FromRedisValue>(
        &self,
        script: &Script,
        keys: impl ToRedisArgs,
        arguments: impl ToRedisArgs,
    ) -> Result<Option<T>, RedisError> {
        match self.query(&command("EVALSHA", script.hash(), keys, arguments)).await {
            Err(error) if error.code() == Some("NOSCRIPT") => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Loads `script` only where it runs. `redis::Script` would load it on every node of a Cluster, which fails while
    /// any one is down.
    #[doc(hidden)]
    pub async fn load_and_eval<T: FromRedisValue>(
        &self,
        script: &Script,
        keys: impl ToRedisArgs,
        arguments: impl ToRedisArgs,
    ) -> Result<T, RedisError> {
        self.query(&command("EVAL", &script.source, keys, arguments)).await
    }
}

fn command(name: &str, script: &str, keys: impl ToRedisArgs, arguments: impl ToRedisArgs) -> Cmd {
    let keys = keys.to_redis_args();
    cmd(name).arg(script).arg(keys.len()).arg(keys).arg(arguments).take()
}
