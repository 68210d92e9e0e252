//! Options that are given a second time drop nothing of the first.

use axum::Router;
use mcp_core::Result;
use mcp_host::{Config, Host, HostBuilder, Plugin};
use mcp_http::server::{Endpoint, HostHttp, HttpOptions, MapMcp};
use serde_json::json;

use crate::auth::Tokens;
use crate::support::*;

struct WithOptions(HttpOptions);

impl Plugin for WithOptions {
    async fn install(self, host: HostBuilder, _: &Config) -> Result<HostBuilder> {
        Ok(host.http(self.0))
    }
}

fn host() -> HostBuilder {
    Host::builder("test", "1").environment([("", ""); 0])
}

async fn mount(host: HostBuilder) -> Result<App> {
    let host = host.build().await?;
    Ok(App { router: Router::new().try_map_mcp("/mcp", &host)?, server: host.server().clone() })
}

#[tokio::test]
async fn what_either_set_of_options_protects_stays_protected() {
    let guard = || HttpOptions::default().auth(Tokens).allow_origin("https://a.example").limits(|l| l.max_sessions = 2);
    let other = || HttpOptions::default().sessions(true).allow_origin("https://b.example").limits(|l| l.retry *= 2);
    let hosts = [
        host().http(guard()).http(other()),
        host().http(other()).http(guard()),
        host().server(|server| server.attach(guard()).attach(other())),
        host().plugin(WithOptions(other())).http(guard()),
        host().server(|server| server.attach(guard())).http(other()),
        host().http(guard()).server(|server| server.attach(other())),
    ];
    for host in hosts {
        let app = mount(host).await.unwrap();
        let hello = || initialize(LEGACY, json!({}));
        app.send(hello()).await.refused(401, -32600, "Sign in").await;
        let from = |origin| app.send(hello().header("authorization", "Bearer a").header("origin", origin));
        assert_eq!(from("https://c.example").await.status, 403);
        let first = from("https://a.example").await;
        assert_eq!(first.status, 200);
        assert_eq!(from("https://b.example").await.status, 200);
        assert_eq!(from("https://a.example").await.status, 200);
        let id = first.headers["mcp-session-id"].to_str().unwrap();
        let ping = post(message("ping", json!({}))).header("authorization", "Bearer a").header("mcp-session-id", id);
        assert_eq!(app.send(ping).await.status, 404, "a third session has taken the place of the first");
    }
}

#[tokio::test]
async fn of_two_values_for_one_setting_the_later_counts() {
    let with_sessions = |on| HttpOptions::default().sessions(on);
    let app = mount(host().http(with_sessions(true)).http(with_sessions(false))).await.unwrap();
    assert_eq!(app.open(LEGACY, json!({})).await.id, None);
}

#[tokio::test]
async fn a_second_authenticator_is_an_error_unless_it_is_the_first_again() {
    let guard = || HttpOptions::default().auth(Tokens);
    for host in [host().http(guard()).http(guard()), host().http(guard().auth(Tokens))] {
        let error = mount(host).await.err().unwrap().to_string();
        assert!(error.contains("two authenticators"), "{error}");
    }
    let shared = guard();
    let app = mount(host().http(shared.clone()).http(shared.sessions(true))).await.unwrap();
    assert_eq!(app.send(echo()).await.status, 401);
}

#[test]
fn an_endpoints_own_options_do_not_drop_the_servers_authenticator_unasked() {
    let server = builder().attach(HttpOptions::default().auth(Tokens)).build().unwrap();
    let error = Endpoint::new(&server, HttpOptions::default().sessions(true)).unwrap_err().to_string();
    assert!(error.contains("those of this endpoint do not"), "{error}");
    assert!(Endpoint::new(&server, HttpOptions::default().external_auth()).is_ok());
}

#[tokio::test]
async fn a_notification_is_retained_only_if_every_predicate_keeps_it() {
    let options = HttpOptions::default().sessions(true).retain(|method| method != "notifications/progress");
    let app = App::new(options.retain(|_| true));
    let peer = app.open(LEGACY, json!({})).await;
    let mut stream = app.send(peer.call("work", json!({"steps": 2}))).await;
    let first = stream.event().await.unwrap().id.unwrap();
    assert_eq!(stream.messages().await.len(), 3);
    let replayed = app.send(peer.resume(&first)).await.messages().await;
    assert_eq!(replayed.iter().map(text_of).collect::<Vec<_>>(), ["done"]);
}
