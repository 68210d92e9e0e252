//! Liveness and readiness checks.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use mcp_core::server::ToolError;
use mcp_core::{BoxError, BoxFuture};
use serde::Serialize;

use crate::services::Need;
use crate::{Factory, HostBuilder, Services, contained};

/// A check that takes longer has failed.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

/// What a set of checks found. Why one failed is only logged, since anyone may ask for this.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Health {
    /// Whether all of them passed, or failed only as [`Degraded`].
    pub healthy: bool,
    /// Whether each passed, by name.
    pub checks: BTreeMap<String, bool>,
}

impl Health {
    pub(crate) fn stopping() -> Self {
        Self { healthy: false, checks: [("running".into(), false)].into() }
    }
}

/// The error of a check that is to be reported as failed, and yet leave the host healthy.
///
/// It suits a service that all replicas share and only some calls need. Taking every replica out of service at once
/// would stop the other calls too.
#[derive(Debug)]
pub struct Degraded(BoxError);

impl Degraded {
    /// Runs `check`, and turns its failure into this error. So it does if `check` is too slow for a health check.
    pub async fn unless<T, E: Into<BoxError>>(check: impl Future<Output = Result<T, E>>) -> Result<T, Self> {
        let patience = CHECK_TIMEOUT / 2;
        match tokio::time::timeout(patience, check).await {
            Ok(outcome) => outcome.map_err(|cause| Self(cause.into())),
            Err(_) => Err(Self(format!("no answer within {patience:?}").into())),
        }
    }
}

impl fmt::Display for Degraded {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for Degraded {}

impl HostBuilder {
    /// Adds a check whose failure means that the process should be restarted. It takes services as a factory does.
    pub fn liveness<P: ?Sized + 'static>(mut self, name: impl Into<String>, check: impl Factory<P>) -> Self {
        self.checks.liveness.push(Check::new(name.into(), check));
        self
    }

    /// Adds a check whose failure means that no traffic should come for now. It takes services as a factory does.
    pub fn readiness<P: ?Sized + 'static>(mut self, name: impl Into<String>, check: impl Factory<P>) -> Self {
        self.checks.readiness.push(Check::new(name.into(), check));
        self
    }
}

#[derive(Default)]
pub(crate) struct Checks {
    liveness: Vec<Check>,
    readiness: Vec<Check>,
}

impl Checks {
    pub(crate) fn verify(&self, services: &Services) -> Result<(), Vec<String>> {
        let verify =
            |check: &Check| services.check_outside_request(&format!("the check `{}`", check.name), &check.needs);
        let all = self.liveness.iter().chain(&self.readiness);
        let problems: Vec<_> = all.filter_map(|check| verify(check).err()).collect();
        if problems.is_empty() { Ok(()) } else { Err(problems) }
    }

    pub(crate) async fn liveness(&self, services: &Services) -> Health {
        run_all(&self.liveness, services).await
    }

    pub(crate) async fn readiness(&self, services: &Services) -> Health {
        run_all(&self.readiness, services).await
    }
}

async fn run_all(all: &[Check], services: &Services) -> Health {
    let mut health = Health { healthy: true, checks: BTreeMap::new() };
    for (check, outcome) in all.iter().zip(join_all(all.iter().map(|check| check.run(services))).await) {
        *health.checks.entry(check.name.clone()).or_insert(true) &= outcome.is_ok();
        health.healthy &= outcome.err().is_none_or(|error| error.downcast_ref::<Degraded>().is_some());
    }
    health
}

struct Check {
    name: String,
    needs: Vec<Need>,
    run: Box<dyn Fn(Services) -> BoxFuture<'static, Result<(), ToolError>> + Send + Sync>,
}

impl Check {
    fn new<P: ?Sized + 'static>(name: String, check: impl Factory<P>) -> Self {
        let needs = check.needs();
        let run = move |services: Services| {
            let check = check.clone();
            async move { services.run(check).await.map(drop) }.boxed()
        };
        Self { name, needs, run: Box::new(run) }
    }

    async fn run(&self, services: &Services) -> Result<(), ToolError> {
        let outcome = tokio::time::timeout(CHECK_TIMEOUT, contained((self.run)(services.clone()))).await;
        let outcome = outcome.unwrap_or_else(|_| Err(format!("no answer within {CHECK_TIMEOUT:?}").into()));
        outcome.inspect_err(|error| tracing::warn!(check = self.name, %error, "a health check failed"))
    }
}
