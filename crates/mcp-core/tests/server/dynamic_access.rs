//! Filters, scopes and policies on what dynamic handlers list and serve.

use std::future::{Ready, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use mcp_core::Revision;
use mcp_core::server::{
    CacheHint, Caller, Context, Definition, NoArguments, Principal, Server, ServerBuilder, ServerResource, ToolError,
};
use mcp_core::types::{CallToolResult, ListToolsResult, method};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::peer::*;

fn reply<T: DeserializeOwned>(result: Value) -> Ready<Result<T, ToolError>> {
    ready(serde_json::from_value(result).map_err(Into::into))
}

/// Serves whatever it is asked for. Each list has an open entry and one named `secret`, and tools come in two pages.
fn dynamic() -> ServerBuilder {
    let tool = |name, read_only| json!({"name": name, "inputSchema": {}, "annotations": {"readOnlyHint": read_only}});
    let resources = json!([{"uri": "db://1", "name": "open"}, {"uri": "db://2", "name": "secret"}]);
    let templates = json!([
        {"uriTemplate": "files://{+path}", "name": "open"},
        {"uriTemplate": "files://keys/{id}", "name": "secret"},
    ]);
    builder()
        .on(method::ListTools, move |page, ctx| {
            ctx.attached::<Arc<AtomicUsize>>().inspect(|pages| _ = pages.fetch_add(1, Ordering::Relaxed));
            reply(match page.cursor {
                None => json!({"tools": [tool("secret", false)], "nextCursor": "2"}),
                Some(_) => json!({"tools": [tool("open", true)]}),
            })
        })
        .on(method::ListPrompts, |_, _| reply(json!({"prompts": [{"name": "open"}, {"name": "secret"}]})))
        .on(method::ListResources, move |_, _| reply(json!({ "resources": resources })))
        .on(method::ListResourceTemplates, move |_, _| reply(json!({ "resourceTemplates": templates })))
        .on(method::CallTool, |_, _| ready(Ok(CallToolResult::from_text("ran"))))
        .on(method::GetPrompt, |_, _| reply(json!({"messages": []})))
        .on(method::ReadResource, |_, _| reply(json!({"contents": []})))
        .on(method::Complete, |_, _| reply(json!({"completion": {"values": []}})))
}

async fn signed_in(server: &Server, revision: Revision, subject: &str, scopes: &[&str]) -> Peer {
    let principal = Principal::new("issuer", subject).with_scopes(scopes.iter().copied());
    Peer::with(server, revision, json!({}), Caller::default().with_principal(principal)).await
}

async fn listed(peer: &mut Peer) -> Vec<String> {
    let mut names = Vec::new();
    for (method, member, params) in [
        ("tools/list", "tools", json!({})),
        ("tools/list", "tools", json!({"cursor": "2"})),
        ("prompts/list", "prompts", json!({})),
        ("resources/list", "resources", json!({})),
        ("resources/templates/list", "resourceTemplates", json!({})),
    ] {
        let page = peer.request(method, params).await;
        names.extend(page["result"][member].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap().into()));
    }
    names
}

/// The error code of each way to use the entries with this name, or 0 for a success.
async fn codes(peer: &mut Peer, name: &str) -> Vec<i64> {
    let [uri, file, template] = match name {
        "secret" => ["db://2", "files://keys/1", "files://keys/{id}"],
        _ => ["db://1", "files://a/b", "files://{+path}"],
    };
    let complete = |reference| json!({"ref": reference, "argument": {"name": "a", "value": ""}});
    let mut codes = Vec::new();
    for (method, params) in [
        ("tools/call", json!({ "name": name })),
        ("prompts/get", json!({ "name": name })),
        ("resources/read", json!({ "uri": uri })),
        ("resources/read", json!({ "uri": file })),
        ("completion/complete", complete(json!({"type": "ref/prompt", "name": name}))),
        ("completion/complete", complete(json!({"type": "ref/resource", "uri": template}))),
    ] {
        codes.push(peer.request(method, params).await["error"]["code"].as_i64().unwrap_or(0));
    }
    codes
}

fn without_secrets() -> Server {
    dynamic().filter(|_, primitive| primitive.name() != "secret").build().unwrap()
}

#[tokio::test]
async fn what_a_filter_hides_is_neither_listed_nor_served() {
    let mut peer = Peer::new(&without_secrets(), MODERN).await;
    assert_eq!(listed(&mut peer).await, ["open"; 4]);
    assert_eq!(codes(&mut peer, "open").await, [0; 6]);
    assert_eq!(codes(&mut peer, "secret").await, [-32602; 6]);
    assert_eq!(error(&peer.call("secret", json!({})).await), (-32602, "Unknown tool: secret"));
    assert_eq!(error(&peer.call("SECRET", json!({})).await), (-32602, "Unknown tool: SECRET"));
}

#[tokio::test]
async fn a_filter_sees_the_listed_definition_of_what_is_called() {
    let server = dynamic().filter(|_, primitive| match primitive.definition() {
        Definition::Tool(tool) => tool.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true)),
        _ => true,
    });
    let mut peer = Peer::new(&server.build().unwrap(), LEGACY).await;
    assert_eq!(text(&peer.call("open", json!({})).await), "ran");
    assert_error(&peer.call("secret", json!({})).await, -32602, "Unknown tool");
}

#[tokio::test]
async fn what_no_list_has_is_judged_by_its_name() {
    let hides = |_: &Context, primitive: &mcp_core::server::Primitive| !primitive.key().ends_with("secret");
    let unlisted = builder().on(method::CallTool, |_, _| ready(Ok(CallToolResult::from_text("ran"))));
    let mut peer = Peer::new(&unlisted.filter(hides).build().unwrap(), MODERN).await;
    assert_eq!(text(&peer.call("open", json!({})).await), "ran");
    assert_error(&peer.call("secret", json!({})).await, -32602, "Unknown tool");

    let mut peer = Peer::new(&dynamic().filter(hides).build().unwrap(), MODERN).await;
    assert_eq!(peer.request("resources/read", json!({"uri": "db://3"})).await["result"]["contents"], json!([]));
    for uri in ["db://secret", "files://secret"] {
        assert_error(&peer.request("resources/read", json!({ "uri": uri })).await, -32602, "Resource not found");
    }
}

#[tokio::test]
async fn a_policy_hides_an_entry_and_makes_lists_private() {
    let server = dynamic().list_cache(CacheHint::public(Duration::from_secs(1))).protect_dynamic(|entry| {
        if entry.name() == "secret" { entry.policy(|who| who.subject() == "root") } else { entry }
    });
    let server = server.build().unwrap();
    let mut root = signed_in(&server, MODERN, "root", &[]).await;
    assert_eq!(listed(&mut root).await.len(), 8);
    assert_eq!(codes(&mut root, "secret").await, [0; 6]);
    assert_eq!(root.request("tools/list", json!({})).await["result"]["cacheScope"], "private");
    for mut peer in [signed_in(&server, MODERN, "guest", &[]).await, Peer::new(&server, MODERN).await] {
        assert_eq!(listed(&mut peer).await, ["open"; 4]);
        assert_eq!(codes(&mut peer, "secret").await, [-32602; 6]);
    }
}

#[tokio::test]
async fn a_scope_leaves_an_entry_listed_and_is_asked_for() {
    let server = dynamic().protect_dynamic(|entry| if entry.name() == "secret" { entry.scope("admin") } else { entry });
    let server = server.build().unwrap();
    let mut guest = signed_in(&server, MODERN, "guest", &[]).await;
    assert_eq!(listed(&mut guest).await.len(), 8);
    assert_eq!(codes(&mut guest, "open").await, [0; 6]);
    assert_eq!(codes(&mut guest, "secret").await, [-31001; 6]);
    let listen = json!({"notifications": {"resourceSubscriptions": ["db://2"]}});
    assert_eq!(error(&guest.request("subscriptions/listen", listen).await).0, -31001);
    assert_eq!(codes(&mut signed_in(&server, MODERN, "guest", &["admin"]).await, "secret").await, [0; 6]);
}

#[tokio::test]
async fn a_mistake_or_a_failing_list_leaves_nothing_open() {
    let mut peer = Peer::new(&dynamic().protect_dynamic(|entry| entry.scope("")).build().unwrap(), MODERN).await;
    assert_eq!(codes(&mut peer, "open").await, [-32602; 6]);

    for page in [None, Some(ListToolsResult::new([]).with_next_cursor("again"))] {
        let server = builder()
            .on(method::ListTools, move |_, _| ready(page.clone().ok_or_else(|| ToolError::new("down"))))
            .on(method::CallTool, |_, _| ready(Ok(CallToolResult::from_text("ran"))))
            .filter(|_, _| true);
        let mut peer = Peer::new(&server.build().unwrap(), MODERN).await;
        assert_eq!(error(&peer.call("open", json!({})).await).0, -32603);
    }
}

#[tokio::test]
async fn a_subscription_to_a_hidden_entry_stays_silent() {
    let server = without_secrets();
    let uris = ["db://2", "files://keys/1", "db://1"];
    let mut modern = Peer::new(&server, MODERN).await;
    modern.start("subscriptions/listen", json!({"notifications": {"resourceSubscriptions": uris}})).await;
    assert_eq!(modern.next().await["params"]["notifications"]["resourceSubscriptions"], json!(uris));
    let mut legacy = Peer::new(&server, LEGACY).await;
    for uri in uris {
        assert_eq!(legacy.request("resources/subscribe", json!({ "uri": uri })).await["result"], json!({}));
    }
    for uri in uris {
        server.resource_updated(uri).await.unwrap();
    }
    assert_eq!(modern.next().await["params"]["uri"], "db://1");
    assert_eq!(legacy.next().await["params"]["uri"], "db://1");
}

#[tokio::test]
async fn a_dynamic_list_and_the_registered_template_that_serves_it_hide_together() {
    let row = || ServerResource::new("db://{id}", "row", |_: NoArguments, _| async { Ok("row") });
    let mut peer = Peer::new(&dynamic().add(row().policy(|_| false)).build().unwrap(), MODERN).await;
    assert_eq!(peer.request("resources/list", json!({})).await["result"]["resources"], json!([]));

    let server = dynamic().add(row()).filter(|_, primitive| primitive.name() != "secret");
    let mut peer = Peer::new(&server.build().unwrap(), MODERN).await;
    assert_eq!(peer.request("resources/read", json!({"uri": "db://1"})).await["result"]["contents"][0]["text"], "row");
    assert_error(&peer.request("resources/read", json!({"uri": "db://2"})).await, -32602, "Resource not found");
}

#[tokio::test]
async fn a_server_with_nothing_to_check_runs_no_list_for_a_call() {
    let pages = Arc::new(AtomicUsize::new(0));
    let server = dynamic().attach(pages.clone()).add(tools::echo().policy(|_| true));
    let mut peer = Peer::new(&server.build().unwrap(), MODERN).await;
    assert_eq!(text(&peer.call("unlisted", json!({})).await), "ran");
    assert_eq!(pages.load(Ordering::Relaxed), 0);
    peer.request("tools/list", json!({})).await;
    assert_eq!(pages.load(Ordering::Relaxed), 1);
}
