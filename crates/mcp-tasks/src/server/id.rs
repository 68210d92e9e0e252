//! A task's id: the time of its creation, and then 128 random bits.
//!
//! The time keeps new tasks together in a store's indexes, and lists them in the order that they were made.

use mcp_core::unguessable_id;

use crate::store::now;

const TIME_DIGITS: usize = 12;
const LENGTH: usize = TIME_DIGITS + 22;

pub(super) fn new() -> String {
    format!("{:0TIME_DIGITS$x}{}", now(), unguessable_id())
}

/// Nothing else that a client sends reaches the store.
pub(super) fn is_well_formed(text: &str) -> bool {
    text.len() == LENGTH && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}
