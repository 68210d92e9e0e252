//! A built host: serving, and ending without losing a reply.

use std::convert::Infallible;
use std::fmt;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, join};
use mcp_core::server::{Caller, Outcome, Server};
use mcp_core::transport::stdio;
use mcp_core::types::Implementation;
use mcp_core::{Error, Result, lock};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::background::Workers;
use crate::health::Checks;
use crate::signal::{Request, Signals};
use crate::telemetry::{self, LogFilter, Session};
use crate::{Config, Health, HostBuilder, Services};

/// A server with its services and background work. Clones are cheap and share everything.
#[derive(Clone)]
pub struct Host(Arc<Parts>);

struct Parts {
    server: Server,
    services: Services,
    config: Arc<Config>,
    checks: Checks,
    log_filter: LogFilter,
    shutdown_delay: Mutex<Duration>,
    /// Stops intake when first polled.
    drain: Shared<BoxFuture<'static, Drain>>,
    /// Ends the drain at once.
    hurry: Arc<Notify>,
    /// The whole shutdown, which runs once however many wait for it. It gives what went wrong.
    shutdown: Shared<BoxFuture<'static, Vec<String>>>,
}

impl Host {
    /// Starts describing a host with the name and version that clients will see.
    pub fn builder(name: impl Into<String>, version: impl Into<String>) -> HostBuilder {
        HostBuilder::new(Implementation::new(name, version))
    }

    /// Serves the program that started this one, until it closes our input or sends a signal. See [`Self::run`].
    pub async fn serve_stdio(&self) -> Result<()> {
        let _session = Session::begin_on_server();
        self.run(async { self.server().serve_as(stdio()?, Caller::local()).await }).await
    }

    /// Drives `serving`, such as an axum server, and shuts the host down once that ends, SIGTERM or Ctrl-C arrives,
    /// or a background service fails. `serving` should end soon after [`Self::drained`], and is dropped if it does not.
    /// Ctrl-C after an earlier signal cancels the calls that are still running.
    ///
    /// If the program has set no `tracing` subscriber, this sets one that logs to standard error.
    pub async fn run<E: Into<Error>>(&self, serving: impl IntoFuture<Output = Result<(), E>>) -> Result<()> {
        telemetry::log_to_stderr(&self.0.log_filter);
        self.0.config.warn_of_unread_sections();
        let signals = match Signals::catch() {
            Ok(signals) => signals,
            Err(error) => return Err::<(), _>(error.into()).and(self.shutdown().await),
        };
        tokio::select! {
            biased;
            ended = async { self.serve_until_stopped(serving.into_future()).await.and(self.shutdown().await) } => ended,
            never = self.obey(signals) => match never {},
        }
    }

    /// Ends when a server of your own should stop accepting connections: a shutdown has begun, and no client needs to
    /// reach this process to answer a question. Until then, whatever arrives is served.
    pub fn drained(&self) -> impl Future<Output = ()> + Send + use<> {
        let server = self.server().clone();
        let delay = *lock(&self.0.shutdown_delay);
        async move { server.intake().time_to_close(delay).await }
    }

    /// Makes [`Self::drained`] wait at least this long after SIGTERM, so that a load balancer can stop sending
    /// traffic first. Mounting the host with a `public_url` does this.
    pub fn delay_shutdown(&self, delay: Duration) {
        let mut longest = lock(&self.0.shutdown_delay);
        *longest = delay.max(*longest);
    }

    /// Stops taking requests, ends listen streams, drains calls, stops the background services, and disposes of the
    /// singletons. Every step runs even if an earlier one failed.
    pub async fn shutdown(&self) -> Result<()> {
        let problems = self.0.shutdown.clone().await;
        if problems.is_empty() { Ok(()) } else { Err(Error::Other(problems.join("\n").into())) }
    }

    /// Runs the liveness checks.
    pub async fn liveness(&self) -> Health {
        self.0.checks.liveness(self.services()).await
    }

    /// Runs the readiness checks. A host that is shutting down is not ready.
    pub async fn readiness(&self) -> Health {
        if self.server().is_retiring() { Health::stopping() } else { self.0.checks.readiness(self.services()).await }
    }

    /// The server, to change its primitives or announce changes.
    pub fn server(&self) -> &Server {
        &self.0.server
    }

    /// The services, for the program's other parts.
    pub fn services(&self) -> &Services {
        &self.0.services
    }

    /// The configuration.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    pub(crate) fn new(workers: Workers, config: Arc<Config>, checks: Checks, log_filter: LogFilter) -> Self {
        let (server, services) = (workers.server.clone(), workers.services.clone());
        let hurry = Arc::new(Notify::new());
        let drain = drain(server.clone(), hurry.clone()).boxed().shared();
        let shutdown = shut_down(workers, drain.clone()).boxed().shared();
        Self(Arc::new(Parts {
            server,
            services,
            config,
            checks,
            log_filter,
            shutdown_delay: Mutex::default(),
            drain,
            hurry,
            shutdown,
        }))
    }

    async fn obey(&self, mut signals: Signals) -> Infallible {
        match signals.any().await {
            Request::Terminate => self.server().retire(),
            Request::Interrupt => self.server().begin_shutdown(),
        }
        signals.impatience().await;
        self.server().begin_shutdown();
        self.0.hurry.notify_one();
        std::future::pending().await
    }

    async fn serve_until_stopped<E: Into<Error>>(&self, serving: impl Future<Output = Result<(), E>>) -> Result<()> {
        let (server, mut serving) = (self.server(), pin!(serving));
        tokio::select! {
            served = &mut serving => return served.map_err(Into::into),
            () = server.stopping() => {}
        }
        tracing::info!("shutting down");
        let patience = server.limits().shutdown_drain.saturating_add(server.limits().end_of_input_drain);
        let patience = sleep(patience);
        let overdue = async {
            if self.0.drain.clone().await != Drain::Interrupted {
                patience.await;
            }
        };
        tokio::select! {
            served = serving => served.map_err(Into::into),
            () = overdue => Ok(()),
        }
    }
}

/// How the wait for running calls ended.
#[derive(Clone, Copy, PartialEq)]
enum Drain {
    Complete,
    Overran,
    Interrupted,
}

async fn drain(server: Server, hurry: Arc<Notify>) -> Drain {
    tokio::select! {
        biased;
        is_complete = server.shutdown() => if is_complete { Drain::Complete } else { Drain::Overran },
        () = hurry.notified() => Drain::Interrupted,
    }
}

async fn shut_down(workers: Workers, drain: impl Future<Output = Drain>) -> Vec<String> {
    let limits = workers.server.limits();
    match drain.await {
        Drain::Complete => return workers.stop(Outcome::Success).await,
        Drain::Overran => tracing::warn!("calls were still running after {:?} (shutdown_drain)", limits.shutdown_drain),
        Drain::Interrupted => tracing::warn!("calls were still running at Ctrl-C"),
    }
    // Not every transport cancels its calls now, and a transaction must be rolled back while the singletons exist.
    let cleaned_up = join(workers.services.cancel_requests(), workers.server.shutdown());
    let _ = timeout(limits.end_of_input_drain, cleaned_up).await;
    workers.stop(Outcome::Cancelled).await
}

impl fmt::Debug for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Host").field("name", &self.server().info().name).finish_non_exhaustive()
    }
}
