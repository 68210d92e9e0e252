//! Which tokens a protected server takes.

use std::time::Duration;

use axum::Json;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use futures_util::future::join_all;
use http::StatusCode;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use mcp_auth::{ClientIdentity, Secret, TokenError};
use mcp_core::server::Principal;
use serde_json::json;

use crate::issuer::{Issuer, Key, now, text};
use crate::rig::{Answer, MODERN, Rig, merged, request, skip, until};

#[tokio::test]
async fn a_token_with_a_wrong_claim_is_refused() {
    let rig = Rig::start().await;
    assert_eq!(rig.whoami(&rig.token(json!({}))).await.text(), "user-a []");
    for (changes, reason) in [
        (json!({"exp": now() - 1}), "has expired"),
        (json!({"exp": -5}), "has expired"),
        (json!({"exp": null}), "no expiry"),
        (json!({"exp": "soon"}), "malformed time"),
        (json!({"nbf": now() + 3000}), "not valid yet"),
        (json!({"aud": "https://other.example/mcp"}), "another audience"),
        (json!({"aud": format!("{}/more", rig.url)}), "another audience"),
        (json!({"aud": rig.url.to_uppercase()}), "another audience"),
        (json!({"aud": null}), "another audience"),
        (json!({"iss": "https://other.example"}), "another issuer"),
        (json!({"iss": format!("{}/", rig.issuer.id)}), "another issuer"),
        (json!({"iss": null}), "another issuer"),
        (json!({"sub": null}), "no subject"),
        (json!({"sub": null, "client_id": "agent", "username": "user-a"}), "no subject"),
        (json!({"cnf": {"jkt": "thumbprint"}}), "bound to a key"),
        (json!({"typ": "ID"}), "not an access token"),
        (json!({"typ": "Offline"}), "not an access token"),
        (json!({"token_use": "id"}), "not an access token"),
        (json!({"token_type": "refresh"}), "not an access token"),
    ] {
        rig.whoami(&rig.token(changes)).await.assert_invalid_token(reason);
    }
}

#[tokio::test]
async fn a_token_that_is_not_signed_as_it_must_be_is_refused() {
    let rig = Rig::start().await;
    let (key, claims) = (rig.issuer.state().keys[0].clone(), rig.issuer.claims(&rig.url, json!({})));
    let part = |value: &serde_json::Value| BASE64_URL_SAFE_NO_PAD.encode(value.to_string());
    let good = key.sign("JWT", &claims);
    let [header, payload, signature] = good.split('.').collect::<Vec<_>>()[..] else { unreachable!() };
    let public_key_as_secret = EncodingKey::from_secret(key.jwk().to_string().as_bytes()).unwrap();
    let symmetric = Header { kid: Some(key.id.clone()), ..Header::new(Algorithm::HS256) };
    let stranger = Key { id: key.id.clone(), ..Key::new() };
    let (other_user, rsa) = (merged(claims.clone(), json!({"sub": "user-b"})), json!({"alg": "RS256", "kid": key.id}));

    assert_eq!(rig.whoami(&good).await.status, 200);
    for (token, reason) in [
        (format!("{}.{payload}.", part(&json!({"alg": "none"}))), "not a signed JWT"),
        (format!("{header}.{payload}."), "not signed with a key"),
        (jsonwebtoken::encode(&symmetric, &claims, &public_key_as_secret).unwrap(), "algorithm that is not allowed"),
        (format!("{}.{payload}.{signature}", part(&rsa)), "not signed with a key"),
        (format!("{header}.{}.{signature}", part(&other_user)), "not signed with a key"),
        (stranger.sign("JWT", &claims), "not signed with a key"),
        (key.sign("logout+jwt", &claims), "not an access token"),
        ("opaque".into(), "not a signed JWT"),
        ("a".repeat(32 << 10), "not a signed JWT"),
        ("a".repeat((32 << 10) + 1), "over the limit"),
    ] {
        rig.whoami(&token).await.assert_invalid_token(reason);
    }
}

#[tokio::test]
async fn the_algorithms_can_be_narrowed() {
    let rig = Rig::with(|auth| auth.algorithms(["RS256"]).algorithms(["RS256", "ES256"])).await;
    rig.whoami(&rig.token(json!({}))).await.assert_invalid_token("algorithm that is not allowed");
}

#[tokio::test]
async fn claims_are_read_as_providers_write_them() {
    let rig = Rig::with(|auth| auth.audience("api://orders")).await;
    for changes in [
        json!({"scope": "a b"}),
        json!({"scope": ["a", "b"], "typ": "Bearer", "token_use": "access"}),
        json!({"scp": "a  b", "aud": rig.url.replace("http", "HTTP")}),
        json!({"scp": ["a", "b"], "aud": ["other", rig.url]}),
        json!({"scope": "a", "scp": ["b", "a"], "aud": "api://orders"}),
        json!({"scope": "a b", "exp": now() as f64 + 3600.5, "nbf": now() + 30, "aud": format!("{}/", rig.url)}),
    ] {
        assert_eq!(rig.whoami(&rig.token(changes)).await.text(), r#"user-a ["a", "b"]"#);
    }
    assert_eq!(rig.whoami(&rig.token(json!({"sub": null, "client_id": "job"}))).await.text(), "client:job []");
}

#[tokio::test]
async fn the_header_is_read_strictly_but_for_case_and_spaces() {
    let rig = Rig::start().await;
    let token = rig.token(json!({}));
    let status = async |headers: &[String]| {
        let bare = request(&format!("{}?access_token={token}", rig.url), MODERN, "", "tools/list", json!({}));
        Answer::of(headers.iter().fold(bare, |request, value| request.header("authorization", value))).await.status
    };
    assert_eq!(status(&[format!("bearer  {token}")]).await, 200);
    assert_eq!(status(&[]).await, 401);
    assert_eq!(status(&[format!("Basic {token}")]).await, 401);
    assert_eq!(status(&[format!("Bearer {token}"), "Bearer other".into()]).await, 400);
}

#[tokio::test]
async fn a_token_that_was_accepted_still_expires() {
    let rig = Rig::start().await;
    // On a slow machine a short life can be over before the first request.
    for life in [2, 10, 60] {
        let expiry = now() + life;
        let token = rig.token(json!({"exp": expiry}));
        if rig.whoami(&token).await.status == 200 {
            until(async || now() >= expiry).await;
            return rig.whoami(&token).await.assert_invalid_token("has expired");
        }
    }
    panic!("no token was accepted");
}

#[tokio::test]
async fn a_new_key_is_picked_up_and_a_withdrawn_one_dropped() {
    let rig = Rig::with(|auth| auth.cache_for(Duration::ZERO)).await;
    let first = rig.token(json!({}));
    assert_eq!(rig.whoami(&first).await.status, 200);

    rig.issuer.state().keys.insert(0, Key::new());
    assert_eq!(rig.whoami(&rig.token(json!({}))).await.status, 200);
    assert_eq!(rig.whoami(&first).await.status, 200);
    assert_eq!(rig.issuer.seen("/jwks").len(), 2);

    rig.issuer.state().keys.pop();
    skip(Duration::from_mins(11)).await;
    // The old keys serve while a fetch is slow.
    until(async || rig.whoami(&first).await.status != 200).await;
    rig.whoami(&first).await.assert_invalid_token("not signed with a key");
}

#[tokio::test]
async fn unknown_keys_do_not_decide_how_often_keys_are_fetched() {
    let (rig, start) = (Rig::start().await, std::time::Instant::now());
    for _ in 0..4 {
        let tokens = [(); 10].map(|()| Key::new().sign("JWT", &rig.issuer.claims(&rig.url, json!({}))));
        assert!(join_all(tokens.iter().map(|token| rig.whoami(token))).await.iter().all(|answer| answer.status == 401));
    }
    assert!(rig.issuer.seen("/jwks").len() as u64 <= 2 + start.elapsed().as_secs() / 10);
}

#[tokio::test]
async fn an_issuer_that_is_down_is_not_blamed_on_the_token() {
    let rig = Rig::with(|auth| auth.cache_for(Duration::ZERO)).await;
    let token = rig.token(json!({"exp": now() + 1_000_000}));
    rig.issuer.replace("/jwks", |_| StatusCode::BAD_GATEWAY);
    let answer = rig.whoami(&token).await;
    assert_eq!((answer.status, answer.challenge()), (503, ""));

    rig.issuer.restore("/jwks");
    until(async || rig.whoami(&token).await.status == 200).await;

    rig.issuer.replace("/jwks", |_| StatusCode::BAD_GATEWAY);
    skip(Duration::from_hours(1)).await;
    assert_eq!(rig.whoami(&token).await.status, 200, "the last keys still serve");
    skip(Duration::from_hours(24)).await;
    assert_eq!(rig.whoami(&token).await.status, 503);
}

#[tokio::test]
async fn a_known_key_does_not_wait_for_an_issuer_that_hangs() {
    let rig = Rig::with(|auth| auth.cache_for(Duration::ZERO)).await;
    let (token, gate) = (rig.token(json!({})), rig.issuer.state().gate.clone());
    assert_eq!(rig.whoami(&token).await.status, 200);

    let held = gate.lock().await;
    rig.issuer.state().keys = vec![Key::new()];
    skip(Duration::from_mins(11)).await;
    assert_eq!(rig.whoami(&token).await.status, 200);
    drop(held);
    until(async || rig.whoami(&token).await.status != 200).await;
    assert_eq!(rig.issuer.seen("/jwks").len(), 2, "the fetch that hung was still going, and its keys were taken");
}

#[tokio::test]
async fn keys_of_other_kinds_do_not_spoil_a_key_set() {
    let rig = Rig::start().await;
    let (signing, encrypting) = (rig.issuer.state().keys[0].jwk(), Key::new());
    let not_for_signing = merged(encrypting.jwk(), json!({"use": "enc"}));
    let keys = json!({"keys": [7, {"kty": "AKP"}, {"kty": "oct", "k": "YQ"}, not_for_signing, signing]});
    rig.issuer.replace("/jwks", move |_| Json(keys.clone()));
    assert_eq!(rig.whoami(&rig.token(json!({}))).await.status, 200);
    assert_eq!(rig.whoami(&encrypting.sign("JWT", &rig.issuer.claims(&rig.url, json!({})))).await.status, 401);
}

#[tokio::test]
async fn each_issuer_vouches_only_for_its_own_users() {
    let second = Issuer::start().await;
    let rig = Rig::with(|auth| auth.also_issuer(&second.id)).await;
    assert_eq!(rig.whoami(&second.token(&rig.url, json!({}))).await.status, 200);
    rig.whoami(&second.token(&rig.url, json!({"iss": rig.issuer.id})))
        .await
        .assert_invalid_token("not signed with a key");
}

#[tokio::test]
async fn introspection_is_checked_like_a_jwt_and_asked_once() {
    let rig =
        Rig::with(|auth| auth.introspection(ClientIdentity::new("orders").secret("s")).cache_for(Duration::MAX)).await;
    let good = rig.issuer.claims(&rig.url, json!({"active": true, "scope": "a", "iss": null}));
    rig.issuer.replace("/introspect", move |seen| {
        Json(merged(
            good.clone(),
            match text(&seen.values["token"]) {
                "good" => json!({}),
                "foreign" => json!({"aud": "https://other.example"}),
                "expired" => json!({"exp": 1}),
                "refresh" => json!({"token_type": "refresh_token"}),
                "unanswered" => json!({"error": "invalid_client"}),
                _ => json!({"active": false}),
            },
        ))
    });
    for _ in 0..3 {
        assert_eq!(rig.whoami("good").await.text(), r#"user-a ["a"]"#);
    }
    let [asked] = &rig.issuer.seen("/introspect")[..] else { panic!("it was not asked once") };
    assert_eq!(asked.headers["authorization"], "Basic b3JkZXJzOnM=");
    for (token, reason) in
        [("foreign", "audience"), ("expired", "expired"), ("refresh", "not an access"), ("revoked", "not active")]
    {
        rig.whoami(token).await.assert_invalid_token(reason);
    }
    assert_eq!(rig.whoami("unanswered").await.status, 503);
}

#[tokio::test]
async fn a_function_can_verify_api_keys() {
    let verify = async |key: Secret| match key.expose() {
        "key-a" => Ok(Principal::new("keys", "user-a")),
        "old" => Ok(Principal::new("keys", "user-a").with_expiry(std::time::UNIX_EPOCH)),
        "unlucky" => Err(TokenError::Unavailable("db.internal is down".into())),
        _ => Err(TokenError::Invalid("no such \"key\"\r\n")),
    };
    let rig = Rig::with(|auth| auth.verifier(verify)).await;
    assert_eq!(rig.whoami("key-a").await.text(), "user-a []");
    rig.whoami("old").await.assert_invalid_token("has expired");
    rig.whoami("other").await.assert_invalid_token(r#"error_description="no such ?key???""#);
    let answer = rig.whoami("unlucky").await;
    assert!(answer.status == 503 && !answer.body.to_string().contains("db.internal"));
}

#[tokio::test]
async fn a_token_is_remembered_once_however_it_is_padded() {
    let identity = ClientIdentity::new("orders").secret("s");
    let rig = Rig::with(|auth| auth.introspection(identity).cache_for(Duration::MAX)).await;
    let good = rig.issuer.claims(&rig.url, json!({"active": true}));
    rig.issuer.replace("/introspect", move |_| Json(good.clone()));
    for padding in [0, 1, 40_000] {
        assert_eq!(rig.whoami(&format!("{}good", " ".repeat(padding))).await.status, 200);
    }
    assert_eq!(rig.issuer.values("/introspect", "token"), ["good"]);
}

#[tokio::test]
async fn an_idle_connection_to_the_issuer_is_given_up_before_node_closes_it() {
    let rig = Rig::with(|auth| auth.introspection(ClientIdentity::new("orders").secret("s"))).await;
    rig.issuer.replace("/introspect", |_| Json(json!({"active": false})));
    rig.whoami("first").await.assert_invalid_token("not active");
    skip(Duration::from_millis(4500)).await;
    rig.whoami("second").await.assert_invalid_token("not active");
    let asked = rig.issuer.seen("/introspect");
    assert_ne!(asked[0].peer, asked[1].peer);
}
