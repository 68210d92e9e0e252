//! What a protected server publishes, and under which URL.

use axum::Router;
use mcp_auth::ResourceServer;
use mcp_http::server::{Endpoint, HttpOptions, MapMcp};
use serde_json::json;

use crate::issuer::Issuer;
use crate::rig::{Answer, MODERN, Rig, ask, http, orders, request, serve};

const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";

fn endpoint(options: HttpOptions) -> Endpoint {
    Endpoint::new(&orders().build().unwrap(), options).unwrap()
}

#[tokio::test]
async fn metadata_is_in_all_three_places() {
    let named = |auth: ResourceServer| {
        auth.edit_metadata(|_, document| _ = document.insert("resource_name".into(), "Orders".into()))
    };
    let rig = Rig::with(|auth| named(auth.scope("read").suggest_scope("list"))).await;
    let origin = rig.url.trim_end_matches("/mcp");
    let refused = rig.whoami("").await;
    assert_eq!(refused.status, 401);
    assert_eq!(
        refused.challenge(),
        format!(r#"Bearer scope="read list", resource_metadata="{origin}{WELL_KNOWN}/mcp""#)
    );

    let expected = json!({
        "resource": rig.url,
        "authorization_servers": [rig.issuer.id],
        "bearer_methods_supported": ["header"],
        "scopes_supported": ["read", "list"],
        "resource_name": "Orders",
    });
    for path in ["/mcp", ""] {
        let answer = Answer::of(http().get(format!("{origin}{WELL_KNOWN}{path}"))).await;
        assert_eq!((&answer.body, answer.headers["access-control-allow-origin"].as_bytes()), (&expected, &b"*"[..]));
    }
}

#[tokio::test]
async fn behind_a_proxy_everything_names_the_public_url() {
    let public = "https://mcp.example.com/tools/orders";
    let rig = Rig::serving(orders(), HttpOptions::default().public_url(public), |auth| auth).await;
    let expected = format!(r#"Bearer resource_metadata="https://mcp.example.com{WELL_KNOWN}/tools/orders""#);
    assert_eq!(rig.whoami("").await.challenge(), expected);
    for path in ["/tools/orders", "/mcp", ""] {
        let request = http().get(rig.url.replace("/mcp", &format!("{WELL_KNOWN}{path}")));
        assert_eq!(Answer::of(request.header("x-forwarded-host", "other.example")).await.body["resource"], public);
    }
    assert_eq!(rig.whoami(&rig.issuer.token(public, json!({}))).await.status, 200);
    rig.whoami(&rig.token(json!({}))).await.assert_invalid_token("another audience");
}

#[tokio::test]
async fn a_request_cannot_choose_the_audience() {
    let rig = Rig::start().await;
    let by_name = rig.url.replace("127.0.0.1", "localhost");
    let call = async |url: &str| {
        let host = url.split('/').nth(2).unwrap();
        let token = rig.issuer.token(url, json!({}));
        Answer::of(request(&rig.url, MODERN, &token, "tools/list", json!({})).header("host", host)).await
    };
    assert_eq!(call(&by_name).await.status, 200);
    call("http://localhost:1/mcp").await.assert_invalid_token("another audience");

    let document = http().get(rig.url.replace("/mcp", WELL_KNOWN)).header("host", by_name.split('/').nth(2).unwrap());
    assert_eq!(Answer::of(document).await.body["resource"], by_name);
}

#[tokio::test]
async fn two_endpoints_share_a_router_but_no_tokens() {
    let issuer = Issuer::start().await;
    let options = |auth| HttpOptions::default().public_url("https://mcp.example.com").auth(auth);
    let (a, b) = (ResourceServer::new(&issuer.id), ResourceServer::new(&issuer.id).skip_root_metadata());
    let b = b.metadata_url("https://mcp.example.com/b/metadata");
    let origin = serve(Router::new().map_mcp("/a", &endpoint(options(a))).map_mcp("/b", &endpoint(options(b)))).await;

    let token = issuer.token("https://mcp.example.com/a", json!({}));
    assert_eq!(ask(&format!("{origin}/a"), MODERN, &token, "tools/list", json!({})).await.status, 200);
    let refused = ask(&format!("{origin}/b"), MODERN, &token, "tools/list", json!({})).await;
    refused.assert_invalid_token(r#"resource_metadata="https://mcp.example.com/b/metadata""#);
    assert_eq!(
        Answer::of(http().get(format!("{origin}/b/metadata"))).await.body["resource"],
        "https://mcp.example.com/b"
    );
}

#[tokio::test]
async fn mistakes_fail_at_start_and_name_the_setting() {
    let problem =
        |auth| Router::<()>::new().try_map_mcp("/mcp", &endpoint(HttpOptions::default().auth(auth))).unwrap_err();
    let placed = |issuer| ResourceServer::new(issuer).resource("https://mcp.example.com/mcp");
    for (auth, named) in [
        (ResourceServer::new("https://login.example.com"), "`public_url`"),
        (placed("login.example.com"), "`issuer`"),
        (placed("https://login.example.com").suggest_scope("offline_access"), "`offline_access`"),
        (placed("http://login.example.com"), "plain HTTP"),
        (placed("https://login.example.com").algorithms(["RS256"]).algorithms(["ES256"]), "leaves no algorithm"),
        (
            placed("https://login.example.com")
                .introspection(mcp_auth::ClientIdentity::new("orders"))
                .verifier(async |_| Err(mcp_auth::TokenError::Invalid("unknown"))),
            "judges tokens in one way",
        ),
        (placed("https://login.example.com").algorithms(["HS256"]), "\"HS256\" is not one of"),
    ] {
        let problem = problem(auth).to_string();
        assert!(problem.contains(named), "{problem}");
    }
    let unprotected = Endpoint::new(&orders().build().unwrap(), HttpOptions::default()).unwrap_err().to_string();
    assert!(unprotected.contains("`refund`") && unprotected.contains("HttpOptions::auth"), "{unprotected}");
}
