//! Ready-made limits on requests. None of them applies to the handshake, `ping` or a listen stream.

use std::fmt;
use std::num::NonZeroU32;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use mcp_core::jsonrpc::{ErrorCode, RpcError};
use mcp_core::server::{Context, Middleware, Next, Reply};
use mcp_core::types::method::{CallTool, Discover, Initialize, Ping, SubscriptionsListen};
use mcp_core::types::{CallToolResult, Method};
use serde_json::json;
use tokio::sync::Semaphore;

fn is_work(ctx: &Context) -> bool {
    !matches!(ctx.method(), Initialize::NAME | Discover::NAME | Ping::NAME | SubscriptionsListen::NAME)
}

/// Cancels a handler that runs too long. Each round of input has the whole time, and waiting for the user is free.
///
/// One that is attached to a primitive, as in `#[mcp_tool(attach = Timeout::new(..))]`, overrides the middleware's.
#[derive(Debug, Clone, Copy)]
pub struct Timeout(Duration);

impl Timeout {
    /// Allows each request this long.
    pub const fn new(limit: Duration) -> Self {
        Self(limit)
    }
}

impl Middleware for Timeout {
    fn applies(&self, ctx: &Context) -> bool {
        is_work(ctx)
    }

    async fn handle(&self, ctx: Context, next: Next) -> Result<Reply, RpcError> {
        let Self(limit) = *ctx.primitive().and_then(|primitive| primitive.attachments().get()).unwrap_or(self);
        let expired = pin!(async {
            while tokio::time::timeout(limit, ctx.paused()).await.is_ok() {
                ctx.resumed().await;
            }
        });
        tokio::select! {
            biased;
            reply = next.run() => return reply,
            () = expired => {}
        }
        let message = format!("The request was stopped after {limit:?} (timeout). It may have had an effect.");
        match ctx.method() {
            CallTool::NAME => Ok(Reply::Tool(CallToolResult::error(message))),
            _ => Err(RpcError::new(ErrorCode::INTERNAL_ERROR, message)),
        }
    }
}

/// Refuses requests as busy while this many are running in this process. A legacy call that waits for input counts.
#[derive(Debug)]
pub struct ConcurrencyLimit {
    limit: usize,
    slots: Semaphore,
}

impl ConcurrencyLimit {
    /// Lets `limit` requests run at once.
    pub fn new(limit: usize) -> Self {
        Self { limit, slots: Semaphore::new(limit.min(Semaphore::MAX_PERMITS)) }
    }
}

impl Middleware for ConcurrencyLimit {
    fn applies(&self, ctx: &Context) -> bool {
        is_work(ctx)
    }

    async fn handle(&self, _: Context, next: Next) -> Result<Reply, RpcError> {
        let busy = |_| RpcError::busy(format!("{} requests are running (concurrency limit)", self.limit));
        let _slot = self.slots.try_acquire().map_err(busy)?;
        next.run().await
    }
}

/// Limits how often each principal may make requests to this process. Anonymous callers share one allowance.
///
/// A refusal is busy, and its `data.retryAfterMs` says when to try again.
pub struct RateLimit {
    limiter: DefaultKeyedRateLimiter<Option<Arc<str>>>,
    rate: String,
    until_sweep: AtomicUsize,
}

impl RateLimit {
    /// Allows `requests` a second, which may come all at once.
    ///
    /// # Panics
    ///
    /// If `requests` is 0.
    pub fn per_second(requests: u32) -> Self {
        Self::new(requests, "second", Quota::per_second)
    }

    /// Allows `requests` a minute, which may come all at once.
    ///
    /// # Panics
    ///
    /// If `requests` is 0.
    pub fn per_minute(requests: u32) -> Self {
        Self::new(requests, "minute", Quota::per_minute)
    }

    fn new(requests: u32, period: &str, quota: fn(NonZeroU32) -> Quota) -> Self {
        let quota = quota(NonZeroU32::new(requests).expect("a rate limit must allow at least one request"));
        let rate = format!("{requests} requests a {period}");
        Self { limiter: RateLimiter::keyed(quota), rate, until_sweep: AtomicUsize::new(0) }
    }

    /// Forgets principals whose allowance is full again, seldom enough to cost each request a constant time.
    fn sweep(&self) {
        const LEAST_INTERVAL: usize = 1024;
        if self.until_sweep.fetch_sub(1, Relaxed) == 0 {
            self.limiter.retain_recent();
            self.limiter.shrink_to_fit();
            self.until_sweep.store(self.limiter.len().max(LEAST_INTERVAL), Relaxed);
        }
    }
}

impl Middleware for RateLimit {
    fn applies(&self, ctx: &Context) -> bool {
        is_work(ctx)
    }

    async fn handle(&self, ctx: Context, next: Next) -> Result<Reply, RpcError> {
        self.sweep();
        if let Err(refusal) = self.limiter.check_key(&ctx.principal().map(|who| who.key().clone())) {
            let wait = refusal.wait_time_from(self.limiter.clock().now()).as_micros().div_ceil(1000) as u64;
            let message = format!("More than {} (rate limit); try again in {wait} ms", self.rate);
            return Err(RpcError::busy(message).with_data(json!({ "retryAfterMs": wait })));
        }
        next.run().await
    }
}

impl fmt::Debug for RateLimit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("RateLimit").field(&self.rate).finish()
    }
}
