//! The extension on the wire.

use mcp_core::client::{Change, Changes, Client};
use mcp_core::jsonrpc::{ErrorCode, RpcError};
use mcp_core::server::{Caller, InProcess, ToolError};
use mcp_core::types::{CallToolResult, SubscriptionFilter};
use mcp_core::{Result, Revision, json::RawJson};
use mcp_tasks::store::MemoryTaskStore;
use mcp_tasks::{EXTENSION_ID, TaskStatus, TaskSupport, TaskTool, Tasks};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::support::*;

pub(crate) async fn listen(client: &Client, ids: Value) -> Result<Changes> {
    let mut filter = SubscriptionFilter::default();
    filter.extra.insert("taskIds".into(), ids);
    client.listen(filter).await
}

pub(crate) async fn next_note(changes: &mut Changes) -> Value {
    let Change::Other(note) = changes.next().await.unwrap().unwrap() else { panic!("another kind of change") };
    assert_eq!(note.method(), "notifications/tasks");
    note.params.parse().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_call_gives_a_handle_and_the_task_gives_the_result() {
    let client = connect(&server(job(&Log::default())), MODERN).await;
    assert_eq!(json!(client.server().capabilities)["extensions"], json!({EXTENSION_ID: {}}));
    let handle = send(&client, "tools/call", json!({"name": "job", "arguments": {"steps": 2}})).await.unwrap();
    assert_eq!((&handle["resultType"], &handle["status"]), (&json!("task"), &json!("working")));
    assert_eq!((handle.get("ttlMs"), &handle["pollIntervalMs"]), (Some(&Value::Null), &json!(1000)));

    let get = async || send(&client, "tasks/get", json!({"taskId": handle["taskId"]})).await.unwrap();
    let halfway = eventually(async || Some(get().await).filter(|task| task["statusMessage"] == "1 of 2")).await;
    assert_eq!((&halfway["resultType"], halfway.get("result")), (&json!("complete"), None));
    let done = eventually(async || Some(get().await).filter(|task| task["status"] == "completed")).await;
    assert_eq!(done["result"], json!({"content": [{"type": "text", "text": "done"}], "resultType": "complete"}));
    assert_eq!((&done["createdAt"], done.get("statusMessage")), (&handle["createdAt"], None));
    assert!(done["ttlMs"].as_u64().unwrap() >= 24 * 3_600_000);
}

#[tokio::test(start_paused = true)]
async fn a_tools_failure_completes_the_task_and_a_protocol_error_fails_it() {
    let refuses = tool("refuses", async |_| Err::<(), _>(ToolError::new("No.")));
    let breaks = tool("breaks", async |_| Err::<(), _>(RpcError::new(ErrorCode(7), "Broken").with_data(1).into()));
    let panics = tool("panics", async |_| if true { panic!("secret") } else { Ok(()) });
    let client = connect(&server([refuses, breaks, panics]), MODERN).await;

    let refused = reaches(&start(&client, "refuses", json!({})).await, TaskStatus::Completed).await;
    assert_eq!(refused.result.unwrap().parse::<CallToolResult>().unwrap().is_error, Some(true));
    let broken = reaches(&start(&client, "breaks", json!({})).await, TaskStatus::Failed).await;
    assert_eq!((broken.error, broken.result), (Some(RpcError::new(ErrorCode(7), "Broken").with_data(1)), None));
    let panicked = reaches(&start(&client, "panics", json!({})).await, TaskStatus::Failed).await;
    assert!(!format!("{panicked:?}").contains("secret"));
}

#[tokio::test(start_paused = true)]
async fn numbers_in_a_result_keep_every_digit() {
    const EXACT: &str = r#"{"big":123456789012345678901234567890,"fine":0.1000000000000000055511151231257827}"#;
    let exact = async |_| Ok(CallToolResult::from_text("").with_structured_content(RawJson::from_text(EXACT)?));
    let server = server(tool("exact", exact));
    for revision in [MODERN, LEGACY] {
        let result = start(&connect(&server, revision).await, "exact", json!({})).await.result().await.unwrap();
        assert_eq!(result.structured_content.unwrap().as_str(), EXACT);
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_without_tasks_gets_an_optional_one_inline_and_no_required_one() {
    let server = server([job(&Log::default()), tool("export", async |_| Ok("done")).task("required")]);
    for &revision in Revision::ALL {
        let client = connect_as(&server, plain(revision), Caller::default()).await;
        assert_eq!(client.call("job", json!({"steps": 1})).await.unwrap().text(), "done");
        let refusal = send(&client, "tools/call", json!({"name": "export"})).await.unwrap_err();
        if revision != MODERN {
            assert_eq!(refusal.code, ErrorCode::METHOD_NOT_FOUND);
            continue;
        }
        assert_eq!(refusal.data, Some(json!({"requiredCapabilities": {"extensions": {EXTENSION_ID: {}}}})));
        for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
            assert_eq!(send(&client, method, json!({"taskId": "x"})).await.unwrap_err(), refusal);
        }
        assert_eq!(listen(&client, json!(["x"])).await.unwrap_err().code(), Some(ErrorCode::MISSING_CAPABILITY));
    }
}

#[tokio::test(start_paused = true)]
async fn the_server_can_choose_for_each_call() {
    let by_size = |ctx: &mcp_core::server::Context, declared| match ctx.arguments().contains(":1}") {
        true => TaskSupport::Forbidden,
        false => declared,
    };
    let server = builder(Tasks::new(MemoryTaskStore::new()).choose(by_size), job(&Log::default())).build().unwrap();
    let client = connect(&server, MODERN).await;
    for (steps, kind) in [(1, "complete"), (2, "task")] {
        let reply = send(&client, "tools/call", json!({"name": "job", "arguments": {"steps": steps}})).await.unwrap();
        assert_eq!(reply["resultType"], kind);
    }
}

#[tokio::test(start_paused = true)]
async fn bad_requests_name_their_cause_and_make_no_task() {
    let client = connect(&server(job(&Log::default())), MODERN).await;
    let reply = send(&client, "tools/call", json!({"name": "job", "arguments": {"steps": "many"}})).await.unwrap();
    assert_eq!((&reply["isError"], reply.get("taskId")), (&json!(true), None));
    let ids = [json!(unknown_id()), json!(""), json!("x".repeat(1 << 20)), json!(7), Value::Null];
    for (method, id) in
        ["tasks/get", "tasks/update", "tasks/cancel"].iter().flat_map(|one| ids.iter().map(move |id| (one, id)))
    {
        let error = send(&client, method, json!({"taskId": id, "inputResponses": {}})).await.unwrap_err();
        assert_eq!(error.code, ErrorCode::INVALID_PARAMS);
        assert!(error.message.contains(if id.is_string() { "not found" } else { "taskId" }), "{error}");
    }
    for method in ["tasks/result", "tasks/list"] {
        assert_eq!(send(&client, method, json!({})).await.unwrap_err().code, ErrorCode::METHOD_NOT_FOUND);
    }
    assert_eq!(listen(&client, json!([1])).await.unwrap_err().code(), Some(ErrorCode::INVALID_PARAMS));
}

#[tokio::test(start_paused = true)]
async fn a_listener_hears_each_state_at_once_on_another_replica() {
    let (store, backplane) = (MemoryTaskStore::new(), InProcess::default());
    let [working, listening] = [1, 0].map(|workers| {
        let tasks = Tasks::new(store.clone())
            .limits(|limits| (limits.max_running, limits.poll_interval) = (workers, 60 * SECOND));
        builder(tasks, confirm()).backplane(backplane.clone()).build().unwrap()
    });
    let task = start(&connect(&working, MODERN).await, "confirm", json!({})).await;
    reaches(&task, TaskStatus::InputRequired).await;

    let client = connect(&listening, MODERN).await;
    let (mut changes, opened) = (listen(&client, json!([task.id(), "unknown"])).await.unwrap(), Instant::now());
    assert_eq!(changes.accepted().extra["taskIds"], json!([task.id()]));
    assert_eq!(next_note(&mut changes).await["inputRequests"]["confirm"]["method"], "elicitation/create");
    task.update(yes_to("confirm")).await.unwrap();
    let mut note =
        eventually(async || Some(next_note(&mut changes).await).filter(|note| note["status"] != "working")).await;
    assert!(opened.elapsed() < SECOND, "it waited for a poll");

    assert!(note["_meta"]["io.modelcontextprotocol/subscriptionId"].is_number());
    let got = send(&client, "tasks/get", naming(&task)).await.unwrap();
    (note["_meta"], note["resultType"]) = (got["_meta"].clone(), got["resultType"].clone());
    assert_eq!((&note, &note["result"]["content"][0]["text"]), (&got, &json!("true")));
}

#[tokio::test(start_paused = true)]
async fn a_listener_hears_of_a_process_that_shares_only_the_store() {
    let (store, log) = (MemoryTaskStore::new(), Log::default());
    let task = start(&connect(&replica(&store, job(&log)), MODERN).await, "job", json!({"steps": 5})).await;
    log.reaches(1).await;
    let client = connect(&replica(&store, job(&log)), MODERN).await;
    let (mut changes, mut notes) = (listen(&client, json!([task.id()])).await.unwrap(), Vec::<Value>::new());
    while notes.last().is_none_or(|note| note["status"] == "working") {
        notes.push(next_note(&mut changes).await);
    }
    assert!(notes.len() > 2 && notes.windows(2).all(|pair| pair[0] != pair[1]), "{notes:?}");
    assert_eq!(notes.pop().unwrap()["status"], "completed");

    let mut late = listen(&client, json!([task.id()])).await.unwrap();
    assert_eq!(next_note(&mut late).await["status"], "completed");
}
