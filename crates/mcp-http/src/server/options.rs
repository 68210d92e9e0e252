//! What can be chosen about an endpoint.

use std::fmt;
use std::sync::Arc;

use futures_util::FutureExt;
use mcp_core::BoxFuture;

use super::{Authenticator, HttpLimits, SessionEnd, SessionStart};

/// The settings of an endpoint. Give them to [`Endpoint::new`](super::Endpoint::new), or
/// [attach](mcp_core::server::ServerBuilder::attach) them to the server. Mistakes are reported when it is mounted.
#[derive(Clone, Default)]
#[must_use]
pub struct HttpOptions {
    pub(super) sessions: bool,
    pub(super) legacy_sse: bool,
    pub(super) public_url: Option<String>,
    pub(super) allowed_origins: Vec<String>,
    pub(super) allowed_hosts: Vec<String>,
    pub(super) limits: HttpLimits,
    pub(super) authenticator: Option<Arc<dyn Authenticator>>,
    pub(super) external_auth: bool,
    pub(super) tenant_claims: Option<Vec<String>>,
    pub(super) retain: Option<Arc<Retain>>,
    pub(super) on_start: Vec<Hook<SessionStart>>,
    pub(super) on_end: Vec<Hook<(Arc<str>, SessionEnd)>>,
}

type Retain = dyn Fn(&str) -> bool + Send + Sync;
pub(super) type Hook<T> = Arc<dyn Fn(T) -> BoxFuture<'static, ()> + Send + Sync>;

impl HttpOptions {
    /// Stores a session for each legacy client, which gives it change notifications, subscriptions, logging and
    /// resumable streams. Modern clients have no need of one, and are served as before.
    pub fn sessions(mut self, on: bool) -> Self {
        self.sessions = on;
        self
    }

    /// Also serves the HTTP+SSE transport of 2024-11-05, at `sse` and `message` below the endpoint's path.
    #[deprecated(note = "MCP deprecates HTTP+SSE; point clients at the endpoint itself")]
    pub fn legacy_sse(mut self, on: bool) -> Self {
        self.legacy_sse = on;
        self
    }

    /// The URL at which clients reach the endpoint through a proxy. Its host and its origin are allowed.
    pub fn public_url(mut self, url: impl Into<String>) -> Self {
        self.public_url = Some(url.into());
        self
    }

    /// Lets web pages of `origin`, such as `https://app.example.com`, call the endpoint. `*` lets every page.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.allowed_origins.push(origin.into());
        self
    }

    /// Accepts another name in the `Host` header, with any port. `*` accepts every name.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.allowed_hosts.push(host.into());
        self
    }

    /// Authenticates every request.
    pub fn auth(mut self, authenticator: impl Authenticator) -> Self {
        self.authenticator = Some(Arc::new(authenticator));
        self
    }

    /// Says that middleware of your own authenticates, and puts a [`Principal`](mcp_core::server::Principal) into
    /// the request's extensions.
    pub fn external_auth(mut self) -> Self {
        self.external_auth = true;
        self
    }

    /// Chooses the claims that name a principal's tenant, in place of the usual ones, whatever authenticates it.
    /// See [`Principal::with_tenant_claims`](mcp_core::server::Principal::with_tenant_claims).
    pub fn tenant_claims(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.tenant_claims.get_or_insert_default().extend(names.into_iter().map(Into::into));
        self
    }

    /// Changes limits: `.limits(|limits| limits.max_sessions = 500)`.
    pub fn limits(mut self, change: impl FnOnce(&mut HttpLimits)) -> Self {
        change(&mut self.limits);
        self
    }

    /// Chooses, by method, the notifications that are kept for a client that resumes a stream. The others reach
    /// only the connection that made the call. Results and asks are always kept.
    pub fn retain(mut self, keeps: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        self.retain = Some(Arc::new(keeps));
        self
    }

    /// Runs `hook` when a session has been stored, before the client hears of it.
    pub fn on_session_start<F>(mut self, hook: impl Fn(SessionStart) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.on_start.push(Arc::new(move |start| hook(start).boxed()));
        self
    }

    /// Runs `hook`, on one replica, with the id of a stored session that has ended.
    pub fn on_session_end<F>(mut self, hook: impl Fn(Arc<str>, SessionEnd) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.on_end.push(Arc::new(move |(id, end)| hook(id, end).boxed()));
        self
    }
}

impl fmt::Debug for HttpOptions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("HttpOptions");
        fields.field("sessions", &self.sessions).field("public_url", &self.public_url);
        fields.field("allowed_origins", &self.allowed_origins).field("limits", &self.limits).finish_non_exhaustive()
    }
}
