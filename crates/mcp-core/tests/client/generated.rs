//! Replies that are made by rule: every wrong type in every position, and every spelling of a right one.

use mcp_core::Error;
use mcp_core::jsonrpc::RpcError;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use tokio::join;

use crate::faults::outcome_of;
use crate::peer::*;

/// Copies of `value` in which one part, at any depth, is of another type.
fn mutations(value: &Value) -> Vec<Value> {
    let mut all = vec![json!(null), json!(true), json!(-1.5), json!("x"), json!([null]), json!({"x": null})];
    for (key, member) in value.as_object().into_iter().flatten() {
        all.extend(mutations(member).into_iter().map(|wrong| with(value, key, wrong)));
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        all.extend(mutations(item).into_iter().map(|wrong| with(value, index, wrong)));
    }
    all
}

fn with(value: &Value, place: impl serde_json::value::Index, part: Value) -> Value {
    let mut changed = value.clone();
    changed[place] = part;
    changed
}

#[tokio::test(start_paused = true)]
async fn a_wrong_type_anywhere_in_a_response_ends_its_call_at_once() {
    let block = json!({"type": "text", "text": "ok", "annotations": {"audience": ["user"], "priority": 1}});
    let result = json!({"content": [block], "isError": false, "resultType": "complete", "_meta": {}});
    let form = json!({"method": "elicitation/create", "params": {"message": "m", "requestedSchema": {}}});
    let asks = json!({"resultType": "input_required", "inputRequests": {"a": form}});
    let error = json!({"code": -32602, "message": "no", "data": {}});
    for (member, value) in [("result", result), ("result", asks), ("error", error)] {
        for wrong in mutations(&value) {
            let outcome = outcome_of(&format!(r#"{{"jsonrpc":"2.0","id":ID,"{member}":{wrong}}}"#)).await;
            let is_specific = matches!(outcome, Ok(_) | Err(Error::Decode(_) | Error::Protocol(_) | Error::Input(_)));
            assert!(is_specific, "{wrong}: {outcome:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_wrong_type_anywhere_in_a_notification_harms_no_call() {
    let (client, mut peer) = connect(builder().on_log(drop), LEGACY).await;
    let tag = json!({"io.modelcontextprotocol/subscriptionId": 1});
    for (method, params) in [
        ("progress", json!({"progressToken": 1, "progress": 1, "total": 2, "message": "m", "_meta": tag})),
        ("cancelled", json!({"requestId": 1, "reason": "r"})),
        ("message", json!({"level": "info", "data": {}})),
        ("resources/updated", json!({"uri": "a:b"})),
        ("elicitation/complete", json!({"elicitationId": "e"})),
    ] {
        for wrong in mutations(&params) {
            peer.notify(method, wrong).await;
            peer.still_serves(&client).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_wrong_type_anywhere_in_a_servers_request_is_answered() {
    let (_client, mut peer) =
        connect(builder().on_elicit(|_| async { Err(RpcError::invalid_params("no user").into()) }), LEGACY).await;
    let schema = json!({"type": "object", "properties": {"a": {"type": "string", "default": "b"}}});
    for wrong in mutations(&json!({"mode": "form", "message": "m", "requestedSchema": schema})) {
        let answer = peer.ask("elicitation/create", wrong.clone()).await;
        assert!(answer["id"] == "ask" && answer["error"]["code"].is_i64(), "{wrong}: {answer}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_wrong_type_anywhere_in_the_handshake_ends_it_at_once() {
    for wrong in mutations(&initialize_result(LEGACY)) {
        let (transport, mut peer) = pair();
        let connecting = builder().revision(mcp_core::Revision::V2025_11_25).connect(transport);
        let (outcome, _) = join!(connecting, peer.answer("initialize", wrong.clone()));
        assert!(matches!(outcome, Ok(_) | Err(Error::Decode(_) | Error::Protocol(_))), "{wrong}: {outcome:?}");
    }
}

/// `text` as a JSON string, with every `period`th character escaped.
fn spelled(text: &str, period: usize) -> String {
    let spell = |(index, character): (usize, char)| match index % period == 0 || character < '#' || character == '\\' {
        true => character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
        false => character.to_string(),
    };
    format!("\"{}\"", text.chars().enumerate().map(spell).collect::<String>())
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_reply_is_read_the_same_in_any_order_spacing_and_spelling(
        text in "[^ID]{0,20}",
        period in 1..12_usize,
        space in "[ \t]{0,2}",
        order in Just(vec![0, 1, 2]).prop_shuffle(),
    ) {
        let member = |key, value: &str| format!("{space}{}{space}:{space}{value}", spelled(key, period));
        let block = [member("text", &spelled(&text, period)), member("type", &spelled("text", period))].join(",");
        let result = [member("resultType", &spelled("complete", period)), member("content", &format!("[{{{block}}}]"))];
        let result = format!("{{{}}}", result.join(","));
        let members = [member("jsonrpc", &spelled("2.0", period)), member("id", "ID"), member("result", &result)];
        let line = format!("{{{}}}", order.iter().map(|&index| &*members[index]).collect::<Vec<_>>().join(","));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        prop_assert_eq!(runtime.block_on(outcome_of(&line)).unwrap(), text);
    }
}
