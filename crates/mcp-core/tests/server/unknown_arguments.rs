//! Argument names that a tool or prompt does not declare.

use mcp_core::server::{NoArguments, ServerPrompt, ServerResource, ServerTool};
use serde_json::json;

use crate::peer::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Purge {
    #[serde(default)]
    dry_run: bool,
}

const MISSPELLED: &str = "Invalid arguments: dryRun: unknown name; did you mean `dry_run`?";
const UNKNOWN: &str = "Invalid arguments: trace: unknown name; the names here are `dry_run`";

fn purge(name: &str) -> ServerTool {
    ServerTool::new(name, |Purge { dry_run }, _| async move { Ok(dry_run) })
}

fn plan() -> ServerPrompt {
    ServerPrompt::new("plan", |Purge { dry_run }, _| async move { Ok(dry_run.to_string()) })
}

#[tokio::test]
async fn a_misspelled_name_is_refused_by_default() {
    let mut peer = Peer::new(&builder().add(purge("purge")).add(plan()).build().unwrap(), MODERN).await;
    let refused = peer.call("purge", json!({"dryRun": true})).await;
    assert_eq!(refused["result"]["isError"], true);
    assert_eq!(text(&refused), MISSPELLED);
    assert_eq!(text(&peer.call("purge", json!({"dry_run": true, "trace": 1})).await), "true");
    let refused = peer.request("prompts/get", json!({"name": "plan", "arguments": {"dryRun": "true"}})).await;
    assert_eq!(error(&refused), (-32602, MISSPELLED));
}

#[cfg(feature = "validation")]
#[tokio::test]
async fn a_run_time_schema_refuses_a_misspelling_whatever_its_handler_takes() {
    use std::collections::HashMap;

    use mcp_core::types::Tool;

    let schema = json!({"type": "object", "properties": {"dry_run": {"type": "boolean"}}});
    let tool = |name| Tool::new(name, schema.as_object().unwrap().clone());
    let server = server_of([
        ServerTool::from_schema(tool("value"), |_: serde_json::Value, _| async { Ok("ran") }),
        ServerTool::from_schema(tool("map"), |_: HashMap<String, bool>, _| async { Ok("ran") }),
        ServerTool::from_schema(tool("struct"), |_: Purge, _| async { Ok("ran") }),
    ]);
    let mut peer = Peer::new(&server, MODERN).await;
    for name in ["value", "map", "struct"] {
        assert_eq!(text(&peer.call(name, json!({"dryRun": true})).await), MISSPELLED);
        assert_eq!(text(&peer.call(name, json!({"trace": true})).await), "ran");
    }
}

#[tokio::test]
async fn a_server_can_refuse_all_unknown_names_and_a_tool_can_differ() {
    let server = builder()
        .deny_unknown_arguments(true)
        .add([purge("strict"), purge("lenient").deny_unknown_arguments(false)])
        .add(plan())
        .add(ServerResource::new("notes://{+path}", "note", |_: NoArguments, _| async { Ok("read") }));
    let mut peer = Peer::new(&server.build().unwrap(), MODERN).await;
    assert_eq!(text(&peer.call("strict", json!({"trace": 1})).await), UNKNOWN);
    assert_eq!(text(&peer.call("lenient", json!({"trace": 1})).await), "false");
    assert_eq!(text(&peer.call("lenient", json!({"dryRun": true})).await), MISSPELLED);
    let refused = peer.request("prompts/get", json!({"name": "plan", "arguments": {"trace": "1"}})).await;
    assert_eq!(error(&refused), (-32602, UNKNOWN));
    let read = peer.request("resources/read", json!({"uri": "notes://a"})).await;
    assert_eq!(read["result"]["contents"][0]["text"], "read");
}
