//! Header values and session ids, for generated input.

use http::HeaderValue;
use mcp_http::headers::{decode, encode};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::support::*;

fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(work)
}

/// Rich in what the encoding treats specially.
fn text() -> impl Strategy<Value = String> {
    let special = select(&["=?base64?", "=?BASE64?", "?=", "=", "QQ==", " ", "\t", "\r\n", ",", "a", "4.0"][..]);
    let piece = prop_oneof![4 => special.prop_map(String::from), 1 => any::<char>().prop_map(String::from)];
    prop::collection::vec(piece, 0..5).prop_map(|pieces| pieces.concat())
}

/// What a self-describing id carries.
fn capabilities() -> impl Strategy<Value = Value> {
    let paths =
        ["elicitation", "elicitation form", "elicitation url", "sampling", "sampling tools", "sampling context"];
    let declared = prop::sample::subsequence(paths.to_vec(), 0..=paths.len());
    (declared, prop::collection::vec((text(), text()), 0..3)).prop_map(|(declared, extensions)| {
        let mut capabilities = json!({"roots": {}});
        for path in declared {
            *path.split(' ').fold(&mut capabilities, |value, key| &mut value[key]) = json!({});
        }
        for (name, setting) in extensions {
            capabilities["extensions"][name] = json!({"setting": setting});
        }
        capabilities
    })
}

fn routed(region: &str, header: &str) -> Request {
    call("routed", json!({"region": region})).header("mcp-param-region", encode(header).to_str().unwrap())
}

proptest! {
    #![proptest_config(config(1000))]

    #[test]
    fn any_text_survives_a_header_that_is_trimmed_on_the_way(text in text()) {
        let value = encode(&text);
        prop_assert!(value.as_bytes().iter().all(|byte| matches!(byte, b' '..=b'~')));
        let received = HeaderValue::from_bytes(value.as_bytes().trim_ascii()).unwrap();
        prop_assert_eq!(decode(&received), Some(text.into()));
    }

    #[test]
    fn a_received_value_is_refused_or_taken_as_it_stands_unless_it_is_base64(text in text()) {
        let Ok(value) = HeaderValue::from_bytes(text.as_bytes()) else { return Ok(()) };
        let trimmed = text.trim_ascii();
        match decode(&value) {
            Some(decoded) if decoded != trimmed => prop_assert!(trimmed.starts_with("=?base64?") && trimmed.ends_with("?=")),
            decoded => prop_assert!(decoded.is_none() || text.is_ascii()),
        }
    }
}

#[test]
fn a_mirrored_name_or_argument_passes_only_if_it_is_the_body_s() {
    let app = App::stateless();
    proptest!(config(100), |(text in text(), other in text())| block_on(async {
        assert_eq!(app.send(routed(&text, &text)).await.text().await, format!("Some({text:?}) None"));
        assert_eq!(app.send(routed(&text, &other)).await.status == 200, text == other);
        for name in [&text, &other] {
            let read = modern("resources/read", json!({"uri": text})).header("mcp-name", encode(name).to_str().unwrap());
            assert_eq!(app.send(read).await.json().await["error"]["code"] == -32020, *name != text);
        }
    }));
}

#[test]
fn a_session_id_tells_another_server_what_its_client_declared_and_whose_it_is() {
    let (first, other) = (App::stateless(), App::stateless());
    let revisions = select(&[LEGACY, "2025-06-18", "2025-03-26", "2024-11-05"][..]);
    proptest!(config(100), |(declared in capabilities(), revision in revisions, owner in text())| block_on(async {
        let peer = first.open_with(initialize(revision, declared.clone()).by(user(&owner)), revision).await;
        assert!(peer.id.as_ref().unwrap().bytes().all(|byte| byte.is_ascii_graphic()));
        let inspect = || peer.call("inspect", json!({})).without("mcp-protocol-version");
        let seen: Value = serde_json::from_str(&other.send(inspect()).await.text().await).unwrap();
        assert_eq!((&seen["capabilities"], &seen["revision"]), (&declared, &json!(revision)));
        assert_eq!(other.send(inspect().by(user(&format!("{owner}.")))).await.status, 404);
    }));
}

#[test]
fn an_id_is_short_whatever_was_declared_and_a_damaged_one_is_served_or_unknown() {
    let app = App::stateless();
    let sizes = prop::collection::vec(0..500_usize, 0..8);
    proptest!(config(100), |(sizes in sizes, place: Index, damage in select(&["", ".", "..", "A", "~"][..]))| block_on(async {
        let extensions: Value = sizes.iter().map(|size| (size.to_string(), json!({"a": "x".repeat(*size)}))).collect();
        let hello = initialize(LEGACY, json!({"roots": {}, "extensions": extensions})).by(user("user-a"));
        let peer = app.open_with(hello, LEGACY).await;
        let (mut id, ping) = (peer.id.clone().unwrap(), peer.request("ping", json!({})));
        assert!(id.len() <= 640 && app.send(ping.clone()).await.status == 200, "{id}");
        let place = place.index(id.len());
        id.replace_range(place..=place, damage);
        assert!(matches!(app.send(ping.header("mcp-session-id", &id)).await.status.as_u16(), 200 | 404), "{id}");
    }));
}
