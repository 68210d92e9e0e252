//! The hook that says who a request comes from.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use http::header::WWW_AUTHENTICATE;
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use mcp_core::server::Principal;
use mcp_core::{BoxFuture, Result};
use url::Url;

use super::Refusal;

/// Authenticates requests, after the `Host` and `Origin` checks and before the body is read.
///
/// It is not asked about a request whose extensions already hold a [`Principal`].
pub trait Authenticator: Send + Sync + 'static {
    /// Says who sent `request`.
    fn authenticate<'a>(&'a self, request: &'a Parts, site: &'a Site) -> Authentication<'a>;

    /// The answer to a request that needs all of `scopes`. The default is status 403 with a `Bearer` challenge.
    fn insufficient_scope(
        &self,
        _request: &Parts,
        _site: &Site,
        _principal: Option<&Principal>,
        scopes: &[&str],
    ) -> Refusal {
        insufficient_scope(scopes)
    }

    /// Routes to serve at the root of the endpoint's router, such as well-known metadata. They are open to all.
    /// It is called when the endpoint is mounted, and an error fails that.
    fn routes(&self, _site: &Site) -> Result<Router> {
        Ok(Router::new())
    }
}

/// A principal, `None` for an anonymous caller who may go on, or a refusal with its challenge.
pub type Verdict = Result<Option<Principal>, Refusal>;

/// A verdict, now or later.
#[must_use]
#[non_exhaustive]
pub enum Authentication<'a> {
    /// It is known, which costs no allocation.
    Ready(Verdict),
    /// It has to be found out.
    Pending(BoxFuture<'a, Verdict>),
}

/// Where an endpoint is mounted.
#[derive(Debug, Clone)]
pub struct Site {
    pub(super) path: Arc<str>,
    pub(super) public_url: Option<Url>,
    pub(super) local_addr: Option<SocketAddr>,
}

impl Site {
    /// Its path in its router, such as `/mcp`.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// What [`HttpOptions::public_url`](super::HttpOptions::public_url) was given.
    pub fn public_url(&self) -> Option<&Url> {
        self.public_url.as_ref()
    }

    /// The address of its [`HttpServer`](super::HttpServer). It is unknown in a router of the user's own.
    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.local_addr
    }
}

pub(super) fn insufficient_scope(scopes: &[&str]) -> Refusal {
    let quoted = scopes.join(" ").replace('\\', r"\\").replace('"', r#"\""#);
    let challenge = HeaderValue::try_from(format!(r#"Bearer error="insufficient_scope", scope="{quoted}""#));
    let challenge = challenge.unwrap_or(HeaderValue::from_static(r#"Bearer error="insufficient_scope""#));
    Refusal::new(StatusCode::FORBIDDEN, "Insufficient scope").header(WWW_AUTHENTICATE, challenge)
}
