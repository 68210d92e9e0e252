use std::convert::Infallible;

use axum::Router;
use axum::body::Body;
use futures_util::{FutureExt, StreamExt, stream};
use http::Method;
use mcp_http::server::{Endpoint, HttpOptions, MapMcp};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::*;

#[tokio::test]
async fn only_local_hosts_and_origins_pass_by_default() {
    let app = App::stateless();
    for host in [
        "localhost",
        "LOCALHOST:3000",
        "localhost.:1",
        "app.localhost:1",
        "127.0.0.1",
        "127.8.0.1:80",
        "[::1]",
        "[::1]:8080",
    ] {
        let request = echo().header("host", host).header("origin", &format!("http://{host}"));
        let reply = app.send(request).await;
        assert!(reply.status == 200 && !reply.headers.contains_key("access-control-allow-origin"), "{host}");
    }
    for host in [
        "mcp.example.com",
        "localhost.example.com",
        "127.0.0.1.example.com:80",
        "localhost:80@example.com",
        "example.com/.localhost",
        "notlocalhost",
    ] {
        let body = app.send(echo().header("host", host)).await.refused(403, -32600, host).await;
        assert!(body["error"]["message"].as_str().unwrap().contains("public_url"));
        let origin = format!("http://{host}");
        app.send(echo().header("origin", &origin)).await.refused(403, -32600, "allowed_origins").await;
    }
    app.send(echo().header("origin", "null")).await.refused(403, -32600, "null").await;
    let absolute = Request { path: "http://mcp.example.com/mcp".into(), ..echo().without("host") };
    app.send(absolute).await.refused(403, -32600, "mcp.example.com").await;
}

#[tokio::test]
async fn the_public_url_admits_its_host_and_origin() {
    let app = App::new(HttpOptions::default().public_url("https://MCP.example.com/mcp").allow_host("Internal:8080"));
    let proxied = || echo().header("host", "mcp.example.com:443");
    for request in [proxied(), proxied().header("origin", "https://mcp.example.com"), echo().header("host", "internal")]
    {
        assert_eq!(app.send(request).await.text().await, "hi");
    }
    for origin in ["http://mcp.example.com", "http://localhost:3000"] {
        app.send(proxied().header("origin", origin)).await.refused(403, -32600, origin).await;
    }
}

#[tokio::test]
async fn allowed_origins_get_cors() {
    let app = App::new(HttpOptions::default().allow_origin("https://App.example.com:443/").allow_origin("tauri://app"));
    for origin in ["https://app.example.com", "tauri://app"] {
        let preflight = Request { method: Method::OPTIONS, ..echo() }
            .header("origin", origin)
            .header("access-control-request-headers", "mcp-param-region");
        let reply = app.send(preflight).await;
        assert_eq!(reply.status, 200);
        assert_eq!(reply.headers["access-control-allow-headers"], "mcp-param-region");
        let reply = app.send(echo().header("origin", origin).without("mcp-name")).await;
        assert_eq!(reply.headers["access-control-allow-origin"], origin, "a page can read refusals too");
        assert!(reply.headers["access-control-expose-headers"].to_str().unwrap().contains("mcp-session-id"));
    }
    app.send(echo().header("origin", "https://other.example.com")).await.refused(403, -32600, "other").await;
}

#[test]
fn mistakes_in_the_options_name_themselves() {
    let (server, options) = (builder().build().unwrap(), HttpOptions::default);
    for (options, cause) in [
        (options().public_url("mcp.example.com"), "public_url"),
        (options().allow_origin("app.example.com"), "app.example.com"),
        (options().allow_origin("https://*.example.com"), "*.example.com"),
        (options().allow_host("https://mcp.example.com"), "allowed host"),
        (options().limits(|limits| limits.keep_alive = std::time::Duration::ZERO), "keep_alive"),
    ] {
        assert!(Endpoint::new(&server, options).unwrap_err().to_string().contains(cause), "{cause}");
    }
    assert!(Router::<()>::new().try_map_mcp("mcp", &server).unwrap_err().to_string().contains("must start with"));
}

#[tokio::test]
async fn the_reply_has_a_type_that_the_client_takes() {
    let (app, work) = (App::stateless(), || call("work", json!({"steps": 1})));
    for accept in ["*/*", "", "text/event-stream,application/json", "application/json;q=0.9, TEXT/*;q=0.1"] {
        assert_eq!(app.send(echo().header("accept", accept)).await.text().await, "hi");
        assert_eq!(app.send(work().header("accept", accept)).await.messages().await.len(), 2);
    }
    assert_eq!(app.send(work().without("accept")).await.messages().await.len(), 2);
    for accept in ["application/json", "application/*", "text/event-stream;q=0, */*"] {
        assert_eq!(app.send(work().header("accept", accept)).await.text().await, "done");
    }
    let messages = app.send(echo().header("accept", "text/event-stream")).await.messages().await;
    assert_eq!(messages.iter().map(text_of).collect::<Vec<_>>(), ["hi"]);
    for accept in ["text/html", "*/*;q=0"] {
        app.send(echo().header("accept", accept)).await.refused(406, -32600, "Accept").await;
    }
}

#[tokio::test]
async fn a_body_must_be_json() {
    let app = App::stateless();
    let marked = Request { body: format!("\u{feff}{}\r\n", echo().body), path: "/mcp/?a=b".into(), ..echo() };
    for request in [marked.header("content-type", "Application/JSON; charset=UTF-8"), echo().without("content-type")] {
        assert_eq!(app.send(request).await.text().await, "hi");
    }
    for (request, cause) in [
        (echo().header("content-type", "text/plain; application/json"), "Content-Type"),
        (echo().without("content-type").header("origin", "http://localhost:1"), "Content-Type"),
        (echo().header("content-encoding", "gzip"), "compressed"),
    ] {
        app.send(request).await.refused(415, -32600, cause).await;
    }
    let cut = Request { body: r#"{"jsonrpc":"2.0","id":7,"method":"#.into(), ..echo() };
    assert_eq!(app.send(cut).await.refused(400, -32700, "Parse error").await["id"], 7);
    app.send(Request { body: String::new(), ..echo() }).await.refused(400, -32700, "Parse error").await;
}

fn chunks(text: &str) -> impl futures_util::Stream<Item = Result<Vec<u8>, Infallible>> + use<> {
    stream::iter(text.as_bytes().chunks(40).map(|chunk| Ok(chunk.to_vec())).collect::<Vec<_>>())
}

#[tokio::test(start_paused = true)]
async fn the_size_limit_holds_to_the_byte() {
    let body = echo().body;
    let app = App::of(builder().limits(|limits| limits.message.max_bytes = body.len()), HttpOptions::default());
    for fits in [Body::from(body.clone()), Body::from_stream(chunks(&body))] {
        assert_eq!(app.send_body(echo(), fits).await.text().await, "hi");
    }
    let never_ending = chunks(&format!("{body} ")).chain(stream::pending());
    for oversized in [Body::from(format!("{body} ")), Body::from_stream(never_ending)] {
        let start = Instant::now();
        assert_eq!(app.send_body(echo(), oversized).await.refused(413, -32600, "max_bytes").await["id"], 1);
        assert!(start.elapsed().is_zero());
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_body_times_out() {
    let (stalled, start) = (Body::from_stream(chunks(&echo().body[..50]).chain(stream::pending())), Instant::now());
    let body = App::stateless().send_body(echo(), stalled).await.refused(408, -32600, "body_timeout").await;
    assert_eq!((&body["id"], start.elapsed()), (&json!(1), 30 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn a_slow_body_is_waited_for_and_a_trickle_is_not() {
    let padded_by = |length: usize| {
        let padding = stream::iter(0..10).then(move |_| sleep(20 * SECOND).map(move |()| Ok(vec![b' '; length])));
        Body::from_stream(chunks(&echo().body).chain(padding))
    };
    assert_eq!(App::stateless().send_body(echo(), padded_by(4096)).await.text().await, "hi");
    App::stateless().send_body(echo(), padded_by(100)).await.refused(408, -32600, "body_timeout").await;
}

#[tokio::test]
async fn other_methods_are_not_allowed() {
    for method in [Method::GET, Method::DELETE, Method::PUT, Method::OPTIONS] {
        let reply = App::stateless().send(Request { method, ..initialize(LEGACY, json!({})) }).await;
        assert_eq!((reply.status.as_u16(), reply.headers["allow"].to_str().unwrap()), (405, "POST"));
    }
}

#[tokio::test]
async fn it_mounts_beside_other_routes_with_state() {
    let server = builder().attach(HttpOptions::default().allow_host("api")).build().unwrap();
    let inner = Router::<u8>::new().fallback(async || "other").map_mcp("/", &server);
    let app = App { router: Router::new().nest("/v1", inner).with_state(1), server };
    assert_eq!(app.send(Request { path: "/v1".into(), ..echo().header("host", "api") }).await.text().await, "hi");
}
