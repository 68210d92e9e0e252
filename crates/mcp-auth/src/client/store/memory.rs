//! Tokens that last as long as the process.

use std::collections::HashMap;
use std::future::ready;
use std::sync::{Arc, Mutex};

use mcp_core::{BoxError, BoxFuture, lock};

use super::{StoreGuard, StoreKey, TokenStore};
use crate::Secret;

/// Keeps tokens in memory. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct MemoryTokenStore {
    records: Arc<Mutex<HashMap<StoreKey, Secret>>>,
    /// The locks that are held or waited for.
    turns: Arc<Mutex<HashMap<StoreKey, Arc<tokio::sync::Mutex<()>>>>>,
}

impl MemoryTokenStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }
}

impl TokenStore for MemoryTokenStore {
    fn load<'a>(&'a self, key: &'a StoreKey) -> BoxFuture<'a, Result<Option<Secret>, BoxError>> {
        Box::pin(ready(Ok(lock(&self.records).get(key).cloned())))
    }

    fn save<'a>(&'a self, key: &'a StoreKey, record: Secret) -> BoxFuture<'a, Result<(), BoxError>> {
        lock(&self.records).insert(key.clone(), record);
        Box::pin(ready(Ok(())))
    }

    fn remove<'a>(&'a self, key: &'a StoreKey) -> BoxFuture<'a, Result<(), BoxError>> {
        lock(&self.records).remove(key);
        Box::pin(ready(Ok(())))
    }

    fn lock<'a>(&'a self, key: &'a StoreKey) -> BoxFuture<'a, Result<StoreGuard, BoxError>> {
        let mut turns = lock(&self.turns);
        turns.retain(|_, turn| Arc::strong_count(turn) > 1);
        let turn = turns.entry(key.clone()).or_default().clone();
        Box::pin(async move { Ok(Box::new(turn.lock_owned().await) as StoreGuard) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn accounts_that_have_signed_out_leave_nothing_behind() {
        let store = MemoryTokenStore::new();
        for account in 0..100 {
            let key = StoreKey { account: account.to_string(), ..StoreKey::new("issuer", "resource") };
            let _guard = store.lock(&key).await.unwrap();
            store.save(&key, "record".into()).await.unwrap();
            store.remove(&key).await.unwrap();
        }
        assert_eq!((lock(&store.records).len(), lock(&store.turns).len()), (0, 1));
    }
}
