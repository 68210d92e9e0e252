//! Lets the buffers of long messages be used again.
//!
//! glibc gives free memory back to the system once it exceeds twice the largest block that was ever freed. A call holds
//! several buffers as long as its message, so all were given back and faulted in again for each call, at up to half of
//! its cost. Freeing one larger block, whose pages are never touched, raises that bound: see "dynamic mmap threshold"
//! in mallopt(3). To another allocator it is just a block.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The heap keeps this much in any case.
const SHORT: usize = 16 << 10;
const BUFFERS: usize = 8;
/// glibc takes no notice of a block of 32 MiB.
const LARGEST_BLOCK: usize = 31 << 20;

#[inline]
pub(super) fn expect_messages_of(length: usize) {
    static ANNOUNCED: AtomicUsize = AtomicUsize::new(0);
    if length < SHORT {
        return;
    }
    let block = length.saturating_mul(BUFFERS).min(LARGEST_BLOCK);
    if ANNOUNCED.fetch_max(block, Relaxed) < block {
        let mut unused = Vec::<u8>::new();
        let _only_a_hint = unused.try_reserve_exact(block);
        std::hint::black_box(unused);
    }
}
