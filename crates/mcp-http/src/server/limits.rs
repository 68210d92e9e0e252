//! The bounds that HTTP adds to a server's own.

use std::time::Duration;

use mcp_core::{Error, Result};

use super::store::Retention;

/// An endpoint's limits. The size of a body is the server's [`max_bytes`](mcp_core::MessageLimits::max_bytes).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct HttpLimits {
    /// How long an [`HttpServer`](super::HttpServer) waits for a request's headers. The default is 30 seconds.
    pub header_timeout: Duration,
    /// How long it keeps a connection open between requests. The default is 11 minutes, which is longer than load
    /// balancers keep theirs, so that they never send on one that is being closed.
    pub idle_timeout: Duration,
    /// Its open connections, beside those that carry a stream of notifications. Past it, or past the process's limit
    /// on open files, the caller who has the most loses some. The default is 10,000.
    pub max_connections: usize,
    /// How long a host that the network can reach goes on serving after SIGTERM, while its load balancer learns that
    /// it is no longer ready. The default is 5 seconds.
    pub shutdown_delay: Duration,
    /// How long each 4 KiB of a request's body may take. The default is 30 seconds.
    pub body_timeout: Duration,
    /// How long an [`HttpServer`](super::HttpServer) waits for a client that has stopped reading its connection,
    /// or one of its HTTP/2 streams. The default is 60 seconds.
    pub write_timeout: Duration,
    /// The longest silence on a response, after which a comment or a space keeps it open. The default is 15 seconds.
    pub keep_alive: Duration,
    /// How long a client is told to wait before it resumes a broken stream. The default is 1 second.
    pub retry: Duration,
    /// How long a stored session outlives its last request or stream. The default is 2 hours.
    pub session_idle: Duration,
    /// Stored sessions. Past it, the idlest session of the caller who has the most is ended. The default is 100,000.
    pub max_sessions: usize,
    /// Legacy calls that run on after their client has disconnected. Past it, a call of the caller who has the most is
    /// cancelled. The default is 10,000.
    pub max_detached_calls: usize,
    /// What is kept of a stream for a client that resumes it.
    pub retention: Retention,
}

impl Default for HttpLimits {
    fn default() -> Self {
        Self {
            header_timeout: Duration::from_secs(30),
            idle_timeout: Duration::from_mins(11),
            max_connections: 10_000,
            shutdown_delay: Duration::from_secs(5),
            body_timeout: Duration::from_secs(30),
            write_timeout: Duration::from_secs(60),
            keep_alive: Duration::from_secs(15),
            retry: Duration::from_secs(1),
            session_idle: Duration::from_hours(2),
            max_sessions: 100_000,
            max_detached_calls: 10_000,
            retention: Retention::default(),
        }
    }
}

impl HttpLimits {
    /// Takes each limit that `later` has changed from its default.
    pub(super) fn merge(self, later: Self) -> Self {
        let default = Self::default();
        macro_rules! merged {
            ($($path:ident).+) => {
                if later.$($path).+ == default.$($path).+ { self.$($path).+ } else { later.$($path).+ }
            };
        }
        Self {
            header_timeout: merged!(header_timeout),
            idle_timeout: merged!(idle_timeout),
            max_connections: merged!(max_connections),
            shutdown_delay: merged!(shutdown_delay),
            body_timeout: merged!(body_timeout),
            write_timeout: merged!(write_timeout),
            keep_alive: merged!(keep_alive),
            retry: merged!(retry),
            session_idle: merged!(session_idle),
            max_sessions: merged!(max_sessions),
            max_detached_calls: merged!(max_detached_calls),
            retention: Retention {
                lease: merged!(retention.lease),
                event_idle: merged!(retention.event_idle),
                event_lifetime: merged!(retention.event_lifetime),
                stream_idle: merged!(retention.stream_idle),
                stream_lifetime: merged!(retention.stream_lifetime),
                max_events: merged!(retention.max_events),
                max_bytes: merged!(retention.max_bytes),
            },
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let periods = [
            ("header_timeout", self.header_timeout),
            ("idle_timeout", self.idle_timeout),
            ("body_timeout", self.body_timeout),
            ("write_timeout", self.write_timeout),
            ("keep_alive", self.keep_alive),
            ("session_idle", self.session_idle),
            ("retention.lease", self.retention.lease),
        ];
        periods.into_iter().try_for_each(|(name, period)| check_period(&format!("the limit {name}"), period))
    }
}

pub(super) fn check_period(what: &str, period: Duration) -> Result<()> {
    let is_usable = (Duration::from_millis(10)..=Duration::from_hours(24 * 3650)).contains(&period);
    if is_usable { Ok(()) } else { Err(Error::Setup(format!("{what} must be between 10 ms and 10 years"))) }
}
