use std::time::Duration;

use mcp_core::server::{CacheHint, Edits, Kind, NoArguments, Primitives, ServerPrompt, ServerResource, ServerTool};
use mcp_core::types::{CallToolResult, CompleteResult, Completion, ListToolsResult, Tool, method};
use serde_json::{Value, json};

use crate::peer::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Id {
    id: u32,
}

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
enum Tone {
    Formal,
    Friendly,
    Terse,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Letter {
    /// How it should sound.
    tone: Tone,
    lines: Option<u8>,
}

fn named(name: &str) -> ServerTool {
    ServerTool::new(name, |_: NoArguments, _| async { Ok(()) })
}

fn names(response: &Value) -> Vec<&str> {
    response["result"]["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}

#[test]
fn mistakes_fail_the_build_and_are_all_named() {
    let not_an_object = Tool::new("raw", json!({"type": "array"}).as_object().unwrap().clone());
    let server = builder()
        .add([named("twice"), named("twice"), named("has space"), named("scoped").scope("a\"b")])
        .add(ServerTool::from_schema(not_an_object, |_: Value, _| async { Ok(()) }))
        .add(ServerResource::new("notes://{other}", "note", |Id { id }, _| async move { Ok(id) }))
        .add(ServerResource::new("no-scheme", "bare", |_: NoArguments, _| async { Ok("") }))
        .add(ServerResource::new("notes://my notes", "spaced", |_: NoArguments, _| async { Ok("") }))
        .add(named("tagged").meta("com.example/fine/too", 1).meta("9.example/key", 1))
        .capabilities(MODERN..=MODERN, json!({"extensions": {"unprefixed": {}}}))
        .on(method::Initialize, |_, _| std::future::pending());
    let problems = server.build().unwrap_err().to_string();
    for expected in [
        "`twice` is registered twice",
        "`has space`: a name",
        "OAuth scope",
        "`raw`",
        "{id}",
        "scheme",
        "`initialize`",
        "not a URI",
        "9.example/key",
        "unprefixed",
    ] {
        assert!(problems.contains(expected), "{expected} is not in:\n{problems}");
    }
}

#[tokio::test]
async fn capabilities_follow_from_what_is_registered() {
    let mut peer = Peer::new(&server_of(tools::echo()), MODERN).await;
    let discovered = peer.request("server/discover", json!({})).await;
    assert_eq!(discovered["result"]["capabilities"], json!({"tools": {"listChanged": true}, "logging": {}}));
    for method in ["prompts/list", "prompts/get", "resources/list", "resources/read", "completion/complete"] {
        assert_error(&peer.request(method, json!({})).await, -32601, method);
    }
}

#[tokio::test]
async fn pages_keep_their_order_and_survive_changes() {
    let tools = Primitives::from(["z", "a", "m", "b", "y"].map(named)).with_prefix("t_");
    let server = builder().add(tools).limits(|limits| limits.page_size = 2).build().unwrap();
    let mut peer = Peer::new(&server, MODERN).await;
    let first = peer.request("tools/list", json!({})).await;
    assert_eq!(names(&first), ["t_z", "t_a"]);
    server
        .change(Edits::default().remove(Kind::Tool, "t_z").remove(Kind::Tool, "t_m").add(named("new")))
        .await
        .unwrap();
    let second = peer.request("tools/list", json!({"cursor": first["result"]["nextCursor"]})).await;
    assert_eq!(names(&second), ["t_b", "t_y"]);
    let third = peer.request("tools/list", json!({"cursor": second["result"]["nextCursor"]})).await;
    assert_eq!((names(&third), third["result"].get("nextCursor")), (vec!["new"], None));
    assert_eq!(names(&peer.request("tools/list", json!({})).await), ["t_a", "t_b"]);
    assert_error(&peer.request("tools/list", json!({"cursor": "made up"})).await, -32602, "cursor");

    assert!(server.change(Edits::default().remove(Kind::Tool, "t_a").add(named("t_b"))).await.is_err());
    assert!(server.primitive(Kind::Tool, "t_a").is_some(), "a failed batch changes nothing");
}

#[tokio::test]
async fn a_filtered_primitive_does_not_exist_and_lists_are_private() {
    let server = builder()
        .add([named("open"), named("secret").scope("admin")])
        .list_cache(CacheHint::public(Duration::from_secs(1)))
        .filter(|_, primitive| primitive.name() != "secret");
    let mut peer = Peer::new(&server.build().unwrap(), MODERN).await;
    let listed = peer.request("tools/list", json!({})).await;
    assert_eq!(names(&listed), ["open"]);
    assert_eq!((&listed["result"]["ttlMs"], &listed["result"]["cacheScope"]), (&json!(1000), &json!("private")));
    assert_error(&peer.call("secret", json!({})).await, -32602, "Unknown tool");
}

#[tokio::test]
async fn a_dynamic_catalogue_adds_to_the_registered_one_and_gets_the_wire_fields() {
    let server = builder()
        .add(named("fixed"))
        .on(method::ListTools, |params, _| async move {
            let tool = Tool::new(
                params.cursor.as_deref().unwrap_or("first"),
                json!({"type": "object"}).as_object().unwrap().clone(),
            );
            let mut page = ListToolsResult::new(vec![tool]);
            page.next_cursor = params.cursor.is_none().then(|| "second".into());
            Ok(page)
        })
        .on(method::CallTool, |params, _| async move { Ok(CallToolResult::from_text(params.name)) });
    let mut peer = Peer::new(&server.build().unwrap(), MODERN).await;
    let first = peer.request("tools/list", json!({})).await;
    assert_eq!(names(&first), ["fixed", "first"]);
    assert_eq!((&first["result"]["ttlMs"], &first["result"]["cacheScope"]), (&json!(0), &json!("private")));
    assert_eq!(names(&peer.request("tools/list", json!({"cursor": "second"})).await), ["second"]);
    assert_eq!(text(&peer.call("second", json!({})).await), "second");
    assert_eq!(peer.call("fixed", json!({})).await["result"]["content"], json!([]));
}

#[tokio::test]
async fn resources_match_most_specific_first_and_convert_their_variables() {
    let server = server_of([
        ServerResource::new("shop://{+path}", "any", |_: NoArguments, _| async { Ok("any") }),
        ServerResource::new("shop://orders/{id}", "order", |Id { id }, _| async move { Ok((id > 0).then_some([id])) }),
        ServerResource::new("shop://orders/logo", "logo", |_: NoArguments, _| async { Ok(vec![0_u8, 255]) })
            .mime_type("image/png")
            .cache(CacheHint::public(Duration::from_secs(60))),
    ]);
    let mut peer = Peer::new(&server, MODERN).await;
    let mut read = async |uri: &str| peer.request("resources/read", json!({ "uri": uri })).await;
    assert_eq!(
        read("shop://a/b").await["result"]["contents"],
        json!([{"uri": "shop://a/b", "mimeType": "text/plain", "text": "any"}])
    );
    let order = read("shop://orders/7").await;
    assert_eq!(
        order["result"]["contents"],
        json!([{"uri": "shop://orders/7", "mimeType": "application/json", "text": "[7]"}])
    );
    let logo = &read("shop://orders/logo").await["result"];
    assert_eq!(
        (&logo["contents"][0]["blob"], &logo["ttlMs"], &logo["cacheScope"]),
        (&json!("AP8="), &json!(60_000), &json!("public"))
    );
    assert_error(&read("shop://orders/x").await, -32602, "id");
    assert_error(&read("shop://orders/0").await, -32602, "Resource not found");
    let legacy = Peer::new(&server, LEGACY).await.request("resources/read", json!({"uri": "other://"})).await;
    assert_eq!((error(&legacy).0, &legacy["error"]["data"]), (-32002, &json!({"uri": "other://"})));
}

#[tokio::test]
async fn prompts_convert_their_arguments_and_complete_them() {
    let letter =
        ServerPrompt::new("letter", |Letter { tone, lines }, _| async move { Ok(format!("{tone:?} {lines:?}")) })
            .complete("lines", |typed, _, _| async move { Ok((0..150).map(|n| format!("{typed}{n}")).collect()) });
    let mut peer = Peer::new(&server_of(letter), MODERN).await;
    let arguments = json!([{"name": "tone", "description": "How it should sound.", "required": true}, {"name": "lines", "required": false}]);
    assert_eq!(peer.request("prompts/list", json!({})).await["result"]["prompts"][0]["arguments"], arguments);
    let got =
        peer.request("prompts/get", json!({"name": "letter", "arguments": {"tone": "Terse", "lines": "3"}})).await;
    assert_eq!(
        got["result"]["messages"],
        json!([{"role": "user", "content": {"type": "text", "text": "Terse Some(3)"}}])
    );
    assert_error(&peer.request("prompts/get", json!({"name": "letter"})).await, -32602, "tone");

    let mut complete = async |prompt: &str, name: &str, value: &str| {
        let params = json!({"ref": {"type": "ref/prompt", "name": prompt}, "argument": {"name": name, "value": value}});
        peer.request("completion/complete", params).await
    };
    assert_eq!(complete("letter", "tone", "f").await["result"]["completion"]["values"], json!(["Formal", "Friendly"]));
    let many = &complete("letter", "lines", "1").await["result"]["completion"];
    assert_eq!(
        (many["values"].as_array().unwrap().len(), &many["total"], &many["hasMore"]),
        (100, &json!(150), &json!(true))
    );
    assert_error(&complete("absent", "tone", "").await, -32602, "Unknown prompt");
}

#[tokio::test]
async fn hand_written_suggestions_are_cut_to_a_hundred() {
    let many = |_, _| async { Ok(CompleteResult::new(Completion::new(vec![String::new(); 101]))) };
    let mut peer = Peer::new(&builder().on(method::Complete, many).build().unwrap(), MODERN).await;
    let params = json!({"ref": {"type": "ref/prompt", "name": "p"}, "argument": {"name": "a", "value": ""}});
    let completion = &peer.request("completion/complete", params).await["result"]["completion"];
    assert_eq!((completion["values"].as_array().unwrap().len(), &completion["hasMore"]), (100, &json!(true)));
}

#[tokio::test]
async fn a_hand_written_schema_is_listed_without_the_short_forms_that_hosts_refuse() {
    let tool = |name, schema| json!({"name": name, "inputSchema": schema});
    let short = json!({"type": "object", "properties": {"any": true, "list": {"type": "array"}}});
    let page = json!({"tools": [tool("bare", json!({})), tool("short", short)]});
    let list = move |_, _| std::future::ready(serde_json::from_value(page.clone()).map_err(Into::into));
    let mut peer = Peer::new(&builder().on(method::ListTools, list).build().unwrap(), MODERN).await;
    let object = |properties| json!({"type": "object", "properties": properties});
    let long = object(json!({"any": {}, "list": {"type": "array", "items": {}}}));
    let listed = peer.request("tools/list", json!({})).await;
    assert_eq!(listed["result"]["tools"], json!([tool("bare", object(json!({}))), tool("short", long)]));
}
