//! Whatever a handler gives, each revision gets what its official schema allows.

use std::sync::LazyLock;

use mcp_core::Revision;
use mcp_core::json::JsonObject;
use mcp_core::schema::Checker;
use mcp_core::server::{Context, NoArguments, ServerPrompt, ServerResource, ServerTool};
use mcp_core::types::{CallToolResult, GetPromptResult, InputRequest, ReadResourceResult, Tool};
use proptest::option::of as maybe;
use proptest::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::generated::*;
use crate::peer::*;

#[track_caller]
fn assert_valid(revision: Revision, definition: &str, value: &Value) {
    static SCHEMAS: LazyLock<Vec<Checker>> = LazyLock::new(|| Revision::ALL.iter().rev().map(official).collect());
    let checked = SCHEMAS[revision as usize].check(&json!({ definition: value }));
    checked.unwrap_or_else(|error| panic!("under {revision}, {error} in {value}"));
}

/// Accepts `{DEFINITION: value}` for the definitions of one revision.
fn official(revision: &Revision) -> Checker {
    let file = format!("{}/schema/{revision}/schema.json", std::env::var("MCP_SPEC_DIR").unwrap());
    let mut root: JsonObject = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let section = if root.contains_key("$defs") { "$defs" } else { "definitions" };
    let names = root[section].as_object().unwrap().keys();
    let by_name = names.map(|name| (name, json!({"$ref": format!("#/{section}/{name}")}))).collect();
    root.extend([("properties".into(), by_name), ("additionalProperties".into(), false.into())]);
    Checker::for_schema(root).unwrap()
}

fn typed<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

fn any_block() -> impl Strategy<Value = Value> + Clone {
    (0..5_usize, any_text(), maybe(Just(json!({"priority": 0.5})))).prop_map(|(kind, text, annotations)| {
        let blocks = [
            json!({"type": "text", "text": text}),
            json!({"type": "image", "data": "AA==", "mimeType": "image/png"}),
            json!({"type": "audio", "data": "AA==", "mimeType": "audio/wav"}),
            json!({"type": "resource_link", "uri": "a://1", "name": text}),
            json!({"type": "resource", "resource": {"uri": "a://1", "text": text}}),
        ];
        let mut block = blocks[kind].clone();
        block.as_object_mut().unwrap().extend(annotations.map(|hints| ("annotations".into(), hints)));
        block
    })
}

/// Structured content, and an output schema that it fits.
fn any_output() -> impl Strategy<Value = (Value, Value)> + Clone {
    let tree = json!({"type": "array", "items": {"$ref": "#"}});
    prop_oneof![
        any_json().prop_map(|data| (data, json!({}))),
        any_object().prop_map(|data| (data, json!({"type": "object", "properties": {"any": true}}))),
        any_object().prop_map(|data| (data, json!({"anyOf": [{"type": "object"}, {"type": "null"}]}))),
        Just((json!([[], [[]]]), tree)),
    ]
}

fn any_input_schema() -> impl Strategy<Value = Value> + Clone {
    let properties = [json!({}), json!({"any": true}), json!({"list": {"type": "array"}, "none": false})];
    prop::sample::select(Vec::from(properties)).prop_map(|it| json!({"type": "object", "properties": it}))
}

fn any_ask() -> impl Strategy<Value = Value> {
    let fields = vec![
        json!({"type": "string", "minLength": 1, "default": "a"}),
        json!({"type": "integer", "minimum": 0}),
        json!({"type": "string", "enum": ["a", "b"]}),
        json!({"type": "string", "oneOf": [{"const": "a", "title": "A"}]}),
        json!({"type": "array", "items": {"type": "string", "enum": ["a", "b"]}, "default": ["a"]}),
        json!({"type": "array", "items": {"anyOf": [{"const": "a", "title": "A"}]}}),
    ];
    let form = prop::collection::vec((any_text(), prop::sample::select(fields)), 0..4).prop_map(|fields| {
        let schema = json!({"type": "object", "properties": Value::from_iter(fields)});
        json!({"method": "elicitation/create", "params": {"message": "?", "requestedSchema": schema}})
    });
    let sampling = |messages: Value, tools: Value| {
        let params = json!({"messages": messages, "maxTokens": 1, "tools": tools});
        json!({"method": "sampling/createMessage", "params": params})
    };
    let media =
        any_block().prop_filter("a kind for a model", |block| block["type"] == "text" || block["data"].is_string());
    let plain = prop::collection::vec(media, 1..3)
        .prop_map(move |content| sampling(json!([{"role": "user", "content": content}]), Value::Null));
    let with_tools = (any_input_schema(), any_output()).prop_map(move |(input, (data, output))| {
        let call = json!({"type": "tool_use", "id": "1", "name": "t", "input": {}});
        let result = json!({"type": "tool_result", "toolUseId": "1", "content": [], "structuredContent": data});
        let messages = json!([{"role": "assistant", "content": call}, {"role": "user", "content": result}]);
        sampling(messages, json!([{"name": "t", "inputSchema": input, "outputSchema": output}]))
    });
    prop_oneof![form, plain, with_tools]
}

fn in_each_revision(test: impl AsyncFn(Revision)) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    Revision::ALL.iter().for_each(|revision| runtime.block_on(test(*revision)));
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    #[ignore = "needs MCP_SPEC_DIR"]
    fn a_tool_and_its_result_are_valid_and_agree(
        content in prop::collection::vec(any_block(), 0..3), input in any_input_schema(), (data, output) in any_output(),
    ) {
        let result: CallToolResult = typed(&json!({"content": content, "structuredContent": data, "_meta": {"a": 1}}));
        let tool: Tool = typed(&json!({"name": "t", "inputSchema": input, "outputSchema": output}));
        let server = server_of(ServerTool::from_schema(tool, move |_: Value, _| std::future::ready(Ok(result.clone()))));
        in_each_revision(async |revision| {
            let mut peer = Peer::new(&server, revision).await;
            let listed = &peer.request("tools/list", json!({})).await["result"];
            let result = &peer.call("t", json!({})).await["result"];
            assert_valid(revision, "ListToolsResult", listed);
            assert_valid(revision, "CallToolResult", result);
            assert_eq!(result["content"].as_array().unwrap().len(), content.len().max(1));
            let (schema, sent) = (listed["tools"][0].get("outputSchema"), result.get("structuredContent"));
            assert_eq!([schema.is_some(), sent.is_some()], [revision >= Revision::V2025_06_18; 2]);
            if let Some((schema, sent)) = schema.zip(sent) {
                Checker::for_schema(typed(schema)).unwrap().check(sent).unwrap();
                assert!(*sent == data || *sent == json!({"result": data}), "{sent}");
            }
        });
    }

    #[test]
    #[ignore = "needs MCP_SPEC_DIR"]
    fn prompts_and_resources_are_valid(block in any_block(), text in any_text(), ttl in maybe(any::<u32>())) {
        let prompt: GetPromptResult = typed(&json!({"messages": [{"role": "user", "content": block}]}));
        let read: ReadResourceResult = typed(&json!({"contents": [{"uri": "a://1", "text": text}], "ttlMs": ttl}));
        let prompt = ServerPrompt::new("p", move |_: NoArguments, _| std::future::ready(Ok(prompt.clone())));
        let resource = ServerResource::new("a://{id}", "r", move |_: NoArguments, _| std::future::ready(Ok(read.clone())));
        let server = builder().add(prompt).add(resource).build().unwrap();
        in_each_revision(async |revision| {
            let mut peer = Peer::new(&server, revision).await;
            for (method, params, definition) in [
                ("prompts/list", json!({}), "ListPromptsResult"),
                ("prompts/get", json!({"name": "p"}), "GetPromptResult"),
                ("resources/templates/list", json!({}), "ListResourceTemplatesResult"),
                ("resources/read", json!({"uri": "a://1"}), "ReadResourceResult"),
            ] {
                assert_valid(revision, definition, &peer.request(method, params).await["result"]);
            }
        });
    }

    #[test]
    #[ignore = "needs MCP_SPEC_DIR"]
    fn an_ask_is_valid_or_is_not_made(ask in any_ask()) {
        let definition = if ask["method"] == "elicitation/create" { "ElicitRequest" } else { "CreateMessageRequest" };
        let ask: InputRequest = typed(&ask);
        let server = server_of(ServerTool::new("ask", move |_: NoArguments, ctx: Context| {
            let ask = ask.clone();
            async move { Err::<(), _>(ctx.input_required([("key", ask)], None)) }
        }));
        in_each_revision(async |revision| {
            let mut peer = Peer::new(&server, revision).await;
            peer.start("tools/call", json!({"name": "ask"})).await;
            let sent = peer.next().await;
            match sent.get("method") {
                Some(_) => assert_valid(revision, definition, &sent),
                None if revision.is_modern() => assert_valid(revision, definition, &sent["result"]["inputRequests"]["key"]),
                None => assert!(revision < LEGACY, "{sent}"),
            }
        });
    }
}
