use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use mcp_core::server::{
    Caller, Context, InProcess, Principal, SealingKey, Server, ServerBuilder, ServerPrompt, ServerTool, ToolError,
};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::peer::tools::{Confirm, Message};
use crate::peer::*;

fn confirming() -> ServerBuilder {
    let confirm = tools::confirm().replay(true);
    builder().add(confirm.clone()).add(confirm.define(|tool| tool.name = "twin".into()))
}

async fn call_as(server: &Server, subject: &str, params: &Value) -> Value {
    request_as(server, subject, "tools/call", params).await
}

async fn request_as(server: &Server, subject: &str, method: &str, params: &Value) -> Value {
    let caller = Caller::default().with_principal(Principal::new("issuer", subject));
    Peer::with(server, MODERN, json!({"elicitation": {}}), caller).await.request(method, params.clone()).await
}

/// The params of the second round of a call that `user-a` began on `server`.
async fn second_round(server: &Server) -> Value {
    let mut params = json!({"name": "confirm", "arguments": {"message": "Delete?", "other": 1}});
    params["requestState"] = call_as(server, "user-a", &params).await["result"]["requestState"].clone();
    params["inputResponses"] = json!({"confirm": accept(json!({"ok": true}))});
    params
}

#[tokio::test]
async fn state_is_good_only_for_its_own_call() {
    let server = confirming().build().unwrap();
    let good = second_round(&server).await;
    let changed = |member: &str, value: Value| {
        let mut params = good.clone();
        params[member] = value;
        params
    };
    let state = good["requestState"].as_str().unwrap();
    let flipped = format!("{}{}{}", &state[..40], if &state[40..41] == "A" { "B" } else { "A" }, &state[41..]);
    let refused = [
        changed("requestState", flipped.into()),
        changed("requestState", "".into()),
        changed("requestState", state[..20].into()),
        changed("name", "twin".into()),
        changed("arguments", json!({"message": "Delete?", "other": 2})),
    ];
    for params in refused {
        assert_error(&call_as(&server, "user-a", &params).await, -32602, "requestState");
    }
    assert_error(&call_as(&server, "user-b", &good).await, -32602, "requestState");
    let unanswered = call_as(&server, "user-a", &changed("inputResponses", json!({"stray": {}}))).await;
    assert!(unanswered["result"]["inputRequests"]["confirm"].is_object());
    let mut reordered = changed("arguments", json!({"other": 1, "message": "Delete?"}));
    assert_error(&call_as(&server, "user-a", &reordered).await, -32602, "good only once");
    reordered["requestState"] = unanswered["result"]["requestState"].clone();
    assert_eq!(text(&call_as(&server, "user-a", &reordered).await), "true");
}

#[tokio::test]
async fn state_is_good_only_in_its_own_tenant() {
    for server in [confirming().build().unwrap(), server_of(tools::confirm())] {
        let call_in = async |organisation: &str, params: &Value| {
            let claims = json!({ "org_id": organisation }).as_object().unwrap().clone();
            let caller = Caller::default().with_principal(Principal::new("issuer", "user-a").with_claims(claims));
            Peer::with(&server, MODERN, json!({"elicitation": {}}), caller)
                .await
                .request("tools/call", params.clone())
                .await
        };
        let mut params = json!({"name": "confirm", "arguments": {"message": "Wipe?"}});
        params["requestState"] = call_in("first", &params).await["result"]["requestState"].clone();
        params["inputResponses"] = json!({"confirm": accept(json!({"ok": true}))});
        assert_error(&call_in("second", &params).await, -32602, "requestState");
        assert_eq!(text(&call_in("first", &params).await), "true");
    }
}

#[tokio::test]
async fn each_of_many_rounds_is_good_once_on_any_replica() {
    let backplane = InProcess::default();
    let [a, b] = [(); 2].map(|()| confirming().backplane(backplane.clone()).build().unwrap());
    let mut rounds = Vec::new();
    for _ in 0..600 {
        rounds.push(second_round(&a).await);
    }
    for params in &rounds {
        let (first, second) = tokio::join!(call_as(&b, "user-a", params), call_as(&a, "user-a", params));
        let (answered, refused) = if first.get("result").is_some() { (first, second) } else { (second, first) };
        assert_eq!(text(&answered), "true");
        assert_error(&refused, -32602, "good only once");
    }
}

#[tokio::test]
async fn a_round_that_is_refused_before_its_handler_starts_can_be_sent_again() {
    let ask =
        async |Message { message }, ctx: Context| Ok(ctx.elicit::<Confirm>("confirm", message).await.map(drop)?);
    let server = server_of(tools::confirm().asks_first(ask));
    let good = second_round(&server).await;
    let mut misfit = good.clone();
    misfit["inputResponses"] = json!({"confirm": accept(json!({"ok": 7}))});
    assert_error(&call_as(&server, "user-a", &misfit).await, -32602, "confirm.ok");
    assert_eq!(text(&call_as(&server, "user-a", &good).await), "true");
    assert_error(&call_as(&server, "user-a", &good).await, -32602, "good only once");
}

/// A tool and a prompt of the same name. Each seals `kept`, and gives back what it opens.
fn keeping(kept: String) -> Server {
    let keep = move |_: Message, ctx: Context| {
        let outcome: Result<_, ToolError> =
            ctx.request_state().ok_or_else(|| ctx.input_required::<&str>([], Some(kept.clone())));
        std::future::ready(outcome)
    };
    builder().add(ServerTool::new("keep", keep.clone())).add(ServerPrompt::new("keep", keep)).build().unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn state_opens_whole_for_its_call_and_for_no_other(
        kept in any::<String>(),
        subject in any::<String>(),
        message in any::<String>(),
        more in any::<char>(),
        (position, flips) in (any::<Index>(), 1..=u8::MAX),
    ) {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let server = keeping(kept.clone());
            let mut good = json!({"name": "keep", "arguments": {"message": message}});
            good["requestState"] = call_as(&server, &subject, &good).await["result"]["requestState"].clone();
            assert_eq!(text(&call_as(&server, &subject, &good).await), kept);

            let mut token = BASE64.decode(good["requestState"].as_str().unwrap()).unwrap();
            let [mut cut, mut flipped, mut other_arguments] = [(); 3].map(|()| good.clone());
            let position = position.index(token.len());
            cut["requestState"] = BASE64.encode(&token[..position]).into();
            token[position] ^= flips;
            flipped["requestState"] = BASE64.encode(token).into();
            other_arguments["arguments"]["message"] = format!("{message}{more}").into();
            let refused = [
                (&subject, "tools/call", &cut),
                (&subject, "tools/call", &flipped),
                (&subject, "tools/call", &other_arguments),
                (&subject, "prompts/get", &good),
                (&format!("{subject}{more}"), "tools/call", &good),
            ];
            for (subject, method, params) in refused {
                assert_error(&request_as(&server, subject, method, params).await, -32602, "requestState");
            }
        });
    }
}

/// Format 2, written out apart from the SDK. In a rolling upgrade, replicas of two releases open each other's state.
mod format_2 {
    use super::*;

    const KEY: [u8; 32] = [7; 32];
    const BINDING: &[u8] = br#"["test","6:issuer:user-a","tools/call","confirm",null]{"message""Delete?","other"1,}"#;
    const JOURNAL: &[u8] = br#"{"journal": {"round": {"issuer": "a", "number": 0}, "journal":
        {"rounds":1,"questions":{"confirm":{"fingerprint":null,"round":1,"answer":null}},"state":"kept"}}}"#;

    fn millis_in(time: Duration) -> u64 {
        (SystemTime::UNIX_EPOCH.elapsed().unwrap() + time).as_millis() as u64
    }

    fn server() -> Server {
        confirming().sealing_keys([KEY.into()]).build().unwrap()
    }

    #[tokio::test]
    async fn state_is_sealed_for_15_minutes() {
        let lifetime = Duration::from_secs(15 * 60);
        let (earliest, params) = (millis_in(lifetime), second_round(&server()).await);
        let token = BASE64.decode(params["requestState"].as_str().unwrap()).unwrap();
        let (nonce, msg) = token.strip_prefix(&[2]).unwrap().split_first_chunk::<24>().unwrap();
        let plain = XChaCha20Poly1305::new(&KEY.into()).decrypt(&(*nonce).into(), Payload { msg, aad: BINDING });
        let expiry = u64::from_be_bytes(*plain.unwrap().first_chunk().unwrap());
        assert!((earliest..=millis_in(lifetime)).contains(&expiry));
    }

    #[tokio::test]
    async fn state_opens_until_its_expiry_and_another_format_is_named() {
        let server = server();
        let mut params = second_round(&server).await;
        let mut open = async |format: u8, expiry: u64| {
            let (nonce, msg) = ([9; 24], &[&expiry.to_be_bytes(), JOURNAL].concat());
            let sealed = XChaCha20Poly1305::new(&KEY.into()).encrypt(&nonce.into(), Payload { msg, aad: BINDING });
            params["requestState"] = BASE64.encode([&[format], &nonce[..], &sealed.unwrap()].concat()).into();
            call_as(&server, "user-a", &params).await
        };
        assert_eq!(text(&open(2, millis_in(Duration::from_secs(600))).await), "true");
        assert_error(&open(2, millis_in(Duration::ZERO)).await, -32602, "state_lifetime");
        assert_error(&open(3, u64::MAX).await, -32602, "another release");
    }
}

#[tokio::test]
async fn replicas_share_keys_by_configuration_or_backplane() {
    let (old, new) = (SealingKey::random(), SealingKey::random());
    let keyed = |keys: &[&SealingKey]| {
        confirming().sealing_keys(keys.iter().map(|key| key.expose().parse().unwrap())).build().unwrap()
    };
    let params = second_round(&keyed(&[&old])).await;
    assert_eq!(text(&call_as(&keyed(&[&new, &old]), "user-a", &params).await), "true");
    assert_error(&call_as(&keyed(&[&new]), "user-a", &params).await, -32602, "sealing_keys");

    let backplane = InProcess::default();
    let replica = || confirming().backplane(backplane.clone()).build().unwrap();
    let params = second_round(&replica()).await;
    assert_eq!(text(&call_as(&replica(), "user-a", &params).await), "true");
    assert_error(&call_as(&confirming().build().unwrap(), "user-a", &params).await, -32602, "sealing_keys");
    assert!("too short".parse::<SealingKey>().is_err());
}
