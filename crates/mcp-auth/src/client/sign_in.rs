//! The step of the code flow in which a person visits the authorization server.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mcp_core::{BoxError, BoxFuture};
use url::Url;

use super::loopback::Listener;
use crate::AuthError;
use crate::address::is_on_loopback;

/// Takes the authorization URL.
type Step<T> = Arc<dyn Fn(Url) -> BoxFuture<'static, Result<T, BoxError>> + Send + Sync>;

/// How the user reaches the authorization server, and how its answer comes back.
#[derive(Clone)]
pub struct SignIn {
    way: Way,
    redirect_uri: Option<String>,
    timeout: Duration,
}

#[derive(Clone)]
enum Way {
    Loopback(Step<()>),
    Custom(Step<String>),
}

/// A sign-in whose redirect URI is settled.
pub(super) struct Visit<'a> {
    pub(super) redirect_uri: String,
    way: ReadyWay<'a>,
    timeout: Duration,
}

enum ReadyWay<'a> {
    Loopback(&'a Step<()>, Listener),
    Custom(&'a Step<String>),
}

impl SignIn {
    /// Opens the user's browser, and takes the answer on a loopback port. The URL is also written to stderr, for when
    /// no browser opens.
    pub fn browser() -> Self {
        Self::loopback(|url| async move {
            eprintln!("Sign in at {url}");
            // A text browser runs until the user quits it, and must not hold up the runtime's shutdown.
            std::thread::spawn(move || {
                if let Err(error) = webbrowser::open(url.as_str()) {
                    tracing::warn!(%error, "cannot open a browser");
                }
            });
            Ok(())
        })
    }

    /// Lets `show` bring the URL to the user, and takes the answer on a loopback port.
    pub fn loopback<F>(show: impl Fn(Url) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        Self::new(Way::Loopback(Arc::new(move |url| Box::pin(show(url)))))
    }

    /// Lets `visit` do the whole step, as a web or mobile application must. It is given the authorization URL, and
    /// returns the whole URL at `redirect_uri` to which the user came back. That must be HTTPS or on loopback.
    pub fn custom<F>(redirect_uri: impl Into<String>, visit: impl Fn(Url) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        Self::new(Way::Custom(Arc::new(move |url| Box::pin(visit(url))))).redirect_uri(redirect_uri)
    }

    /// Uses exactly this redirect URI. The default is `http://127.0.0.1:PORT/callback` on a free port.
    pub fn redirect_uri(mut self, uri: impl Into<String>) -> Self {
        self.redirect_uri = Some(uri.into());
        self
    }

    /// How long the user may take. The default is five minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    fn new(way: Way) -> Self {
        Self { way, redirect_uri: None, timeout: Duration::from_secs(300) }
    }

    /// Settles the redirect URI. The one in an earlier registration is kept if its port is free.
    pub(super) async fn prepare(&self, registered: Option<&str>) -> Result<Visit<'_>, AuthError> {
        let (redirect_uri, way) = match &self.way {
            Way::Custom(visit) => {
                (confidential(self.redirect_uri.as_deref().unwrap_or_default())?, ReadyWay::Custom(visit))
            }
            Way::Loopback(show) => {
                let listener = match &self.redirect_uri {
                    Some(fixed) => Listener::at(fixed).await?,
                    None => Listener::preferably_at(registered).await?,
                };
                (listener.redirect_uri.clone(), ReadyWay::Loopback(show, listener))
            }
        };
        Ok(Visit { redirect_uri, way, timeout: self.timeout })
    }
}

/// The code travels to `redirect_uri`. Any application can claim a scheme of its own, so the protocol allows none.
fn confidential(redirect_uri: &str) -> Result<String, AuthError> {
    match Url::parse(redirect_uri) {
        Ok(url) if url.scheme() == "https" || url.scheme() == "http" && is_on_loopback(&url) => Ok(redirect_uri.into()),
        _ => Err(AuthError::Setup(format!(
            "the redirect URI \"{redirect_uri}\" must be HTTPS or on loopback; a mobile application uses an app link"
        ))),
    }
}

impl fmt::Debug for SignIn {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("SignIn").field("redirect_uri", &self.redirect_uri).finish_non_exhaustive()
    }
}

impl Visit<'_> {
    /// Sends the user to `url`, and returns the query with which they came back.
    pub(super) async fn run(self, url: Url, state: &str) -> Result<String, AuthError> {
        let query = async {
            match self.way {
                ReadyWay::Custom(visit) => Ok(Url::parse(&visit(url).await?)?.query().unwrap_or_default().to_owned()),
                ReadyWay::Loopback(show, listener) => {
                    let shown = async { show(url).await.map(|()| std::future::pending())?.await };
                    tokio::select! {
                        failure = shown => failure,
                        query = listener.answer(state) => Ok(query?),
                    }
                }
            }
        };
        let late = |_| AuthError::SignIn(format!("the user did not sign in within {:?}", self.timeout));
        let query: Result<String, BoxError> = tokio::time::timeout(self.timeout, query).await.map_err(late)?;
        query.map_err(|error| AuthError::SignIn(format!("signing in failed: {error}")))
    }
}
