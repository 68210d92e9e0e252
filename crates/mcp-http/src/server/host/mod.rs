//! A [`Host`] on HTTP: options from its configuration, health routes, and its shutdown.

mod settings;

use std::sync::Arc;

use axum::Router;
use axum::response::IntoResponse;
use axum::routing::get;
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use mcp_core::{BoxFuture, Result};
use mcp_host::{Health, Host, HostBuilder};

use self::settings::HttpSettings;
use super::{Endpoint, HttpOptions, Mountable, sessions};

/// With the section `[http]` of its configuration laid over its [options](HostHttp::http). An
/// [`HttpServer`](super::HttpServer) also serves its [health](MapHealth) at `/health`, and [runs](Host::run) it.
impl Mountable for Host {
    fn endpoint(&self) -> Result<Endpoint> {
        let mut options = HttpOptions::of(self.server());
        self.config().section::<HttpSettings>("http")?.apply_to(&mut options);
        let record = async |id: Arc<str>, _| sessions::id::age(&id).into_iter().for_each(mcp_host::record_http_session);
        let endpoint = Endpoint::new(self.server(), options.on_session_end(record))?;
        self.delay_shutdown(endpoint.0.shutdown_delay(None));
        endpoint.0.host.get_or_init(|| self.clone());
        Ok(endpoint)
    }

    fn routes(&self) -> Router {
        Router::new().map_health("/health", self)
    }

    fn supervise(&self, serving: BoxFuture<'static, Result<()>>) -> BoxFuture<'static, Result<()>> {
        let host = self.clone();
        Box::pin(async move { host.run(serving).await })
    }
}

/// Gives a host its HTTP options.
pub trait HostHttp {
    /// [Merges](HttpOptions::merge) them into those of earlier calls. Those in the configuration take precedence.
    fn http(self, options: HttpOptions) -> Self;
}

impl HostHttp for HostBuilder {
    fn http(self, options: HttpOptions) -> Self {
        self.server(|server| server.attach(options))
    }
}

/// Mounts a host's health checks in an axum application.
pub trait MapHealth {
    /// Serves `live` and `ready` below `path`, with status 200 or 503. They are open to anyone, under any `Host`.
    fn map_health(self, path: &str, host: &Host) -> Self;
}

impl<S: Clone + Send + Sync + 'static> MapHealth for Router<S> {
    fn map_health(self, path: &str, host: &Host) -> Self {
        let (path, live, ready) = (path.trim_end_matches('/'), host.clone(), host.clone());
        self.route(&format!("{path}/live"), get(async move || report(live.liveness().await)))
            .route(&format!("{path}/ready"), get(async move || report(ready.readiness().await)))
    }
}

fn report(health: Health) -> impl IntoResponse {
    let status = if health.healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, [(CONTENT_TYPE, "application/json"), (CACHE_CONTROL, "no-store")], serde_json::json!(health).to_string())
}
