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
    slots: Arc<Mutex<HashMap<StoreKey, Slot>>>,
}

#[derive(Debug, Default)]
struct Slot {
    record: Option<Secret>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl MemoryTokenStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn with_slot<T>(&self, key: &StoreKey, action: impl FnOnce(&mut Slot) -> T) -> T {
        action(lock(&self.slots).entry(key.clone()).or_default())
    }
}

impl TokenStore for MemoryTokenStore {
    fn load<'a>(&'a self, key: &'a StoreKey) -> BoxFuture<'a, Result<Option<Secret>, BoxError>> {
        Box::pin(ready(Ok(self.with_slot(key, |slot| slot.record.clone()))))
    }

    fn save<'a>(&'a self, key: &'a StoreKey, record: Secret) -> BoxFuture<'a, Result<(), BoxError>> {
        self.with_slot(key, |slot| slot.record = Some(record));
        Box::pin(ready(Ok(())))
    }

    fn remove<'a>(&'a self, key: &'a StoreKey) -> BoxFuture<'a, Result<(), BoxError>> {
        self.with_slot(key, |slot| slot.record = None);
        Box::pin(ready(Ok(())))
    }

    fn lock<'a>(&'a self, key: &'a StoreKey) -> BoxFuture<'a, Result<StoreGuard, BoxError>> {
        let turn = self.with_slot(key, |slot| slot.turn.clone());
        Box::pin(async move { Ok(Box::new(turn.lock_owned().await) as StoreGuard) })
    }
}
