//! How often each caller may make requests.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::Principal;
use crate::allowance::Allowance;
use crate::jsonrpc::RpcError;
use crate::util::lock;

const LEAST_SWEEP: usize = 1024;

/// An allowance for each [owner](Principal::owner), and one that anonymous callers share.
#[doc(hidden)]
#[derive(Debug)]
pub struct RequestRate {
    requests: u32,
    period: Duration,
    name: &'static str,
    callers: Mutex<Callers>,
}

#[derive(Debug, Default)]
struct Callers {
    allowances: HashMap<Option<Arc<str>>, Allowance>,
    sweep_at: usize,
}

impl RequestRate {
    /// A refusal calls this limit `name`.
    pub fn new(requests: u32, period: Duration, name: &'static str) -> Self {
        Self { requests, period, name, callers: Mutex::default() }
    }

    /// Counts one request.
    pub fn admit(&self, principal: Option<&Principal>) -> Result<(), RpcError> {
        let Self { requests, period, name, .. } = *self;
        let taken = lock(&self.callers).of(principal).take(requests, period);
        taken.map_err(|wait| {
            let wait = wait.as_nanos().div_ceil(1_000_000) as u64;
            let message = format!("More than {requests} requests in {period:?} ({name}); try again in {wait} ms");
            RpcError::busy(message).with_data(json!({ "retryAfterMs": wait }))
        })
    }
}

impl Callers {
    fn of(&mut self, principal: Option<&Principal>) -> &mut Allowance {
        // Forgets idle callers, seldom enough to cost each request a constant time.
        if self.allowances.len() >= self.sweep_at {
            let now = Instant::now();
            self.allowances.retain(|_, allowance| !allowance.is_whole(now));
            self.sweep_at = LEAST_SWEEP.max(2 * self.allowances.len());
            self.allowances.shrink_to(self.sweep_at);
        }
        self.allowances.entry(principal.map(|who| who.owner().clone())).or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_users_requests_in_one_tenant_cost_nothing_in_another() {
        let rate = RequestRate::new(1, Duration::from_secs(1), "test");
        let admitted = ["a", "a", "b"].map(|tenant| {
            let claims = [("tid".to_owned(), json!(tenant))].into_iter().collect();
            rate.admit(Some(&Principal::new("issuer", "user-a").with_claims(claims))).is_ok()
        });
        assert_eq!(admitted, [true, false, true]);
    }

    #[tokio::test(start_paused = true)]
    async fn only_idle_callers_are_forgotten() {
        let (rate, busy) = (RequestRate::new(1, Duration::from_secs(1), "test"), Principal::new("issuer", "busy"));
        for second in 0..20 {
            rate.admit(Some(&busy)).unwrap();
            (0..1000).for_each(|n| rate.admit(Some(&Principal::new("issuer", format!("{second}.{n}")))).unwrap());
            rate.admit(Some(&busy)).unwrap_err();
            tokio::time::advance(Duration::from_secs(1)).await;
        }
        assert!(lock(&rate.callers).allowances.len() < 3000);
    }
}
