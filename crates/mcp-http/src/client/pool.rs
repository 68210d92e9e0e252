//! The pool of connections, and where its defaults differ from reqwest's.

use std::time::Duration;

use mcp_core::{Result, TransportError};
use url::Url;

use crate::headers::is_loopback;

/// Some firewalls refuse a request that has none.
const USER_AGENT: &str = concat!("mcp-rust/", env!("CARGO_PKG_VERSION"));
/// Shorter than a request's timeout, so that its caller learns that it did not run.
const CONNECT_TIME: Duration = Duration::from_secs(30);
/// A call fails if it crosses the server's closing of an idle connection, since nothing shows that it did not run. So
/// we close first. Node and uvicorn wait 5 seconds, and the proxies that serve TLS for them 30 or more.
const PLAIN_IDLE_TIME: Duration = Duration::from_secs(4);
const TLS_IDLE_TIME: Duration = Duration::from_secs(25);

/// A pool of HTTP connections. Clones share it.
#[derive(Debug, Clone)]
pub struct HttpClient(pub(super) reqwest::Client);

impl HttpClient {
    /// Builds the pool with your settings, but for the redirect policy: reqwest would carry custom headers to any
    /// origin, so the transport follows redirects itself.
    ///
    /// A total or read timeout also cuts streams off, and a retry policy can run a tool twice. Build `settings` with
    /// the re-exported [`reqwest`](super::reqwest), whose version may change in any release of this crate.
    pub fn new(settings: reqwest::ClientBuilder) -> Result<Self> {
        let client = settings.redirect(reqwest::redirect::Policy::none()).build();
        client.map(Self).map_err(|error| TransportError::unreachable(error).into())
    }

    pub(super) fn for_server(url: &Url) -> Result<Self> {
        let settings = || {
            let settings = reqwest::Client::builder().user_agent(USER_AGENT).connect_timeout(CONNECT_TIME);
            match url.scheme() {
                "https" => settings.pool_idle_timeout(TLS_IDLE_TIME),
                // reqwest copies each request so as to resend what HTTP/2 refuses unread, and this is HTTP/1.1.
                _ => settings.pool_idle_timeout(PLAIN_IDLE_TIME).retry(reqwest::retry::never()),
            }
        };
        // A proxy would reach its own loopback, and see the credentials on the way.
        match (url.scheme(), url.host_str().is_some_and(is_loopback)) {
            ("https", true) => Self::new(settings().no_proxy()),
            ("https", false) => Self::new(settings()),
            (_, true) => Self::new(settings().no_proxy().tls_certs_only([])),
            // Only a proxy could need certificates, and reqwest does not start on a system that has none.
            (_, false) => Self::new(settings()).or_else(|_| Self::new(settings().tls_certs_only([]))),
        }
    }
}
