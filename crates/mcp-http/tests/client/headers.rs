use http::HeaderValue;
use mcp_core::jsonrpc::ErrorCode;
use mcp_http::client::{HttpClient, HttpTransport, reqwest};
use mcp_http::headers::{decode, encode};
use serde_json::{Value, json};
use tokio::join;

use crate::mock::*;

#[test]
fn values_are_encoded_as_in_the_specification() {
    for (text, encoded) in [
        ("us-west1", "us-west1"),
        ("", ""),
        ("Hello, 世界", "=?base64?SGVsbG8sIOS4lueVjA==?="),
        (" padded ", "=?base64?IHBhZGRlZCA=?="),
        ("line1\nline2", "=?base64?bGluZTEKbGluZTI=?="),
        ("=?base64?literal?=", "=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?="),
    ] {
        assert_eq!(encode(text), encoded);
        assert_eq!(decode(&encode(text)).unwrap(), text);
    }
    for malformed in [&b"=?base64?!?="[..], b"=?base64?/w==?=", b"caf\xc3\xa9"] {
        assert_eq!(decode(&HeaderValue::from_bytes(malformed).unwrap()), None);
    }
}

#[test]
fn every_short_text_survives_encoding() {
    let pieces = ["", "=?base64?", "=?base64", "?=", "=", " ", "\t", "\r\n", "\0", "\u{7f}", "é", "QQ=="];
    for text in pieces.iter().flat_map(|a| pieces.iter().flat_map(move |b| pieces.map(|c| format!("{a}{b}{c}")))) {
        assert_eq!(decode(&encode(&text)).as_deref(), Some(&*text));
    }
}

fn routed() -> Value {
    let properties = json!({
        "region": {"type": "string", "x-mcp-header": "Region"},
        "to": {"type": "object", "properties": {"shard": {"type": "integer", "x-mcp-header": "Shard"}}},
        "dry": {"type": "boolean", "x-mcp-header": "Dry"},
    });
    json!({"name": "süß", "inputSchema": {"type": "object", "properties": properties}})
}

#[tokio::test(start_paused = true)]
async fn arguments_are_mirrored_even_if_the_tools_were_never_listed() {
    let (client, mut mock) = Mock::modern(builder()).await;
    let arguments = json!({"region": "eu\r\nx: 1", "to": {"shard": 42.0}, "dry": null});
    let (result, ()) = join!(client.call("süß", &arguments), async {
        mock.expect("tools/call").await.error(400, -32020).await;
        mock.answer("tools/list", json!({"tools": [routed()]})).await;
        let request = mock.expect("tools/call").await;
        let names =
            ["mcp-protocol-version", "mcp-method", "mcp-name", "mcp-param-region", "mcp-param-shard", "mcp-param-dry"];
        let expected = ["2026-07-28", "tools/call", "=?base64?c8O8w58=?=", "=?base64?ZXUNCng6IDE=?=", "42", "absent"];
        assert_eq!(names.map(|name| request.header(name).unwrap_or("absent")), expected);
        request.result(text("ok")).await;
    });
    assert_eq!(result.unwrap().text(), "ok");

    let (result, ()) = join!(client.call("süß", &arguments), async {
        mock.expect("tools/call").await.error(400, -32020).await;
        mock.answer("tools/list", json!({"tools": [routed()]})).await;
        mock.expect("tools/call").await.error(400, -32020).await;
    });
    assert_eq!(result.unwrap_err().code(), Some(ErrorCode::HEADER_MISMATCH));
}

#[tokio::test(start_paused = true)]
async fn a_supplied_definition_needs_no_list_and_an_invalid_one_is_left_out() {
    let (client, mut mock) = Mock::modern(builder()).await;
    client.add_known_tool(serde_json::from_value(routed()).unwrap()).unwrap();
    for expected in [Some("true"), None] {
        let (_, ()) = join!(client.call("süß", json!({"dry": true})), async {
            let request = mock.expect("tools/call").await;
            assert_eq!(request.header("mcp-param-dry"), expected);
            request.result(text("")).await;
        });
        client.remove_known_tool("süß");
    }
    let invalid = json!({"name": "bad", "inputSchema": {"properties": {"n": {"type": "number", "x-mcp-header": "N"}}}});
    let (tools, ()) = join!(client.list_tools(), mock.answer("tools/list", json!({"tools": [invalid, routed()]})));
    assert_eq!(Vec::from_iter(tools.unwrap().into_iter().map(|tool| tool.name)), ["süß"]);
}

#[tokio::test(start_paused = true)]
async fn own_headers_and_an_own_client_are_used() {
    let mut mock = Mock::start().await;
    let own = HttpClient::new(reqwest::Client::builder().user_agent("own")).unwrap();
    let transport = HttpTransport::new(mock.url.replace("//", "//me:p%40ss@")).unwrap().client(own);
    let transport = transport.header("X-Key", "k\n").unwrap().header("Mcp-Method", "forged").unwrap();
    let client = join!(builder().connect(transport), mock.discover()).0.unwrap();
    let (_, ()) = join!(client.request_raw("tasks/get", json!({"taskId": "t1"})).routing_name("t1"), async {
        let request = mock.expect("tasks/get").await;
        let sent = ["user-agent", "x-key", "authorization", "mcp-method", "mcp-name"]
            .map(|name| request.header(name).unwrap());
        assert_eq!(sent, ["own", "k", "Basic bWU6cEBzcw==", "tasks/get", "t1"]);
        request.result(json!({})).await;
    });
}

#[tokio::test(start_paused = true)]
async fn arguments_are_mirrored_once_a_legacy_server_has_become_modern() {
    let mut mock = Mock::start().await;
    let (client, ()) = join!(builder().connect(mock.transport().standalone_stream(false)), async {
        mock.expect("server/discover").await.status(400).await;
        mock.initialize("s1").await;
    });
    let (client, tools) = (client.unwrap(), json!({"tools": [routed()]}));
    join!(client.list_tools(), mock.answer("tools/list", tools.clone())).0.unwrap();
    let (result, ()) = join!(client.call("süß", json!({"region": "eu"})), async {
        mock.expect("tools/call").await.status(404).await;
        mock.expect("initialize").await.error(400, -32022).await;
        mock.discover().await;
        mock.expect("tools/call").await.error(400, -32020).await;
        mock.answer("tools/list", tools).await;
        let request = mock.expect("tools/call").await;
        assert_eq!(request.header("mcp-param-region"), Some("eu"));
        request.result(text("ok")).await;
    });
    result.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_name_header_follows_a_changed_param() {
    let (client, mut mock) = Mock::modern(builder()).await;
    let (result, ()) = join!(client.call("a", ()).param("name", json!("b")), async {
        let request = mock.expect("tools/call").await;
        assert_eq!((request.header("mcp-name"), &request.body["params"]["name"]), (Some("b"), &json!("b")));
        request.result(text("ok")).await;
    });
    result.unwrap();
}
