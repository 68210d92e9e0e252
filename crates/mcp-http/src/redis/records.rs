//! The records that replicas share.

use std::time::Duration;

use mcp_core::server::records::Records;
use mcp_core::{BoxError, BoxFuture};

use super::lua::{RECORDS, millis};
use super::{Keys, Redis};

/// [`Records`] in Redis. A server that has [`Redis`] as an extension or a plugin uses them by itself.
#[derive(Debug, Clone)]
pub struct RedisRecords {
    redis: Redis,
    keys: Keys,
}

impl RedisRecords {
    /// The records of the server that is named `server`.
    pub fn new(redis: &Redis, server: &str) -> Self {
        Self { redis: redis.clone(), keys: redis.keys(server) }
    }

    fn redis_key(&self, key: &str) -> String {
        self.keys.key(key, "record")
    }
}

impl Records for RedisRecords {
    fn get<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<String>, BoxError>> {
        Box::pin(async move { Ok(self.redis.eval(&RECORDS, self.redis_key(key), "get").await?) })
    }

    fn compare_and_set<'a>(
        &'a self,
        key: &'a str,
        expected: Option<&'a str>,
        new: Option<&'a str>,
        lifetime: Duration,
    ) -> BoxFuture<'a, Result<bool, BoxError>> {
        let flagged = |value: Option<&'a str>| (value.is_some(), value.unwrap_or_default());
        let arguments = ("compare_and_set", flagged(expected), flagged(new), millis(lifetime));
        Box::pin(async move { Ok(self.redis.eval(&RECORDS, self.redis_key(key), arguments).await?) })
    }
}
