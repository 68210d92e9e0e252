//! A protected server that speaks only the modern revision.

use std::collections::HashMap;

use axum::response::Redirect;
use axum::routing::{get, post};
use axum::{Json, Router};
use mcp::Revision;
use mcp::auth::{ResourceServer, Secret, TokenError};
use mcp::http::client::reqwest;
use mcp::prelude::{HttpOptions, Principal, json};
use mcp_tests::{Program, tools};
use serde_json::Value;
use url::Url;

use crate::rig::{MCPCTL, Running, User};
use crate::shop::{self, Shop};

/// An authorization server at which everyone is already signed in.
async fn issuer() -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let issuer = format!("http://{}", listener.local_addr().unwrap());
    let metadata = json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/authorize"),
        "token_endpoint": format!("{issuer}/token"),
        "registration_endpoint": format!("{issuer}/register"),
        "response_types_supported": ["code"],
        "code_challenge_methods_supported": ["S256"],
    });
    let authorize = async |uri: axum::http::Uri| {
        let query: HashMap<_, _> = url::form_urlencoded::parse(uri.query().unwrap().as_bytes()).collect();
        let back = Url::parse_with_params(&query["redirect_uri"], [("code", "code-a"), ("state", &query["state"])]);
        Redirect::to(back.unwrap().as_str())
    };
    let routes = Router::new()
        .route("/.well-known/oauth-authorization-server", get(Json(metadata)))
        .route("/register", post(Json(json!({"client_id": "client-a"}))))
        .route("/authorize", get(authorize))
        .route("/token", post(Json(json!({"access_token": "token-a", "token_type": "Bearer", "expires_in": 3600}))));
    tokio::spawn(axum::serve(listener, routes).into_future());
    issuer
}

fn protected_shop() -> Shop {
    let verify = |token: Secret| async move {
        (token.expose() == "token-a").then(|| Principal::new("issuer", "user-a")).ok_or(TokenError::Invalid("unknown"))
    };
    Shop::serve(async || {
        let options = HttpOptions::default().auth(ResourceServer::new(issuer().await).verifier(verify));
        shop::builder().revisions([Revision::LATEST]).attach(options)
    })
}

#[test]
fn signing_in_lasts_until_signing_out() {
    let (user, shop) = (User::new(), protected_shop());
    let unattended = || user.run(&["info", &shop.url, "--no-sign-in"]).code;
    assert_eq!(unattended(), 5);
    assert_eq!(user.run(&["info", &shop.url, "-H", "Authorization: Bearer wrong"]).code, 5);
    assert_eq!(user.run(&["info", &shop.url, "-H", "Authorization: Bearer token-a"]).code, 0);

    let mut first = Running::start(&mut user.command(&["info", &shop.url]));
    first.expect("Sign in at ");
    first.expect("\n");
    let page = first.err().split_whitespace().find(|word| word.contains("/authorize?")).unwrap().to_owned();
    let _may_end_before_its_page_is_read = shop.runtime.block_on(reqwest::get(page));
    assert_eq!(first.finish().code, 0);

    assert_eq!(unattended(), 0);
    user.out(&["sign-out", &shop.url]);
    assert_eq!(unattended(), 5);
}

#[test]
fn a_client_secret_goes_only_to_the_issuer_that_is_named_for_it() {
    const OWN: &str = "https://login.example.com";
    let user = User::new();
    let shop = protected_shop();
    let entry = |auth: Value| json!({"url": shop.url, "auth": auth});
    let servers = json!({
        "unnamed": entry(json!({"CLIENT_ID": "a", "CLIENT_SECRET": "secret-a"})),
        "named": entry(json!({"CLIENT_ID": "a", "CLIENT_SECRET": "secret-a", "issuer": OWN})),
    });
    user.write("mcp.json", &json!({"mcpServers": servers}).to_string());
    let cases: [(&[&str], _, _); 6] = [
        (&[&shop.url, "--client-id", "a"], 2, "--issuer URL"),
        (&["unnamed", "-c", "mcp.json"], 2, "--issuer URL"),
        (&["named", "-c", "mcp.json", "--client-id", "b"], 2, "--issuer URL"),
        (&[&shop.url, "--client-id", "a", "--issuer", OWN], 5, "belong to https://login.example.com"),
        (&["unnamed", "-c", "mcp.json", "--issuer", OWN], 5, "belong to https://login.example.com"),
        (&["named", "-c", "mcp.json"], 5, "belong to https://login.example.com"),
    ];
    for (arguments, code, cause) in cases {
        let mut command = user.command(&[&["info", "--no-sign-in"], arguments].concat());
        let outcome = Running::start(command.env("MCPCTL_CLIENT_SECRET", "secret-a")).finish();
        assert!(outcome.code == code && outcome.err.contains(cause), "{arguments:?}: {outcome:?}");
    }
}

#[test]
#[ignore = "needs Node"]
fn the_typescript_1_client_uses_it_through_the_bridge() {
    let (user, shop) = (User::new(), protected_shop());
    let mut host = tools::node_script(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/host.mjs"));
    let seen: Value = Program::run(user.adopt(&mut host).args([MCPCTL, "bridge", &shop.url])).parse().unwrap();
    let expected = json!({
        "server": "shop",
        "signIns": 1,
        "questions": ["What would you like?"],
        "progress": ["warming up"],
        "order": {"zip": "01234", "count": 2, "size": "small", "gift": null, "extras": null},
        "task": "baked",
        "missing": -32002,
    });
    assert_eq!(seen, expected);
}
