//! The 2025-11-25 form, and tasks that cross eras.

use mcp_core::Revision;
use mcp_core::jsonrpc::{ErrorCode, RpcError};
use mcp_core::server::{Caller, ToolError};
use mcp_core::types::{ElicitParams, ElicitResult};
use mcp_tasks::store::MemoryTaskStore;
use mcp_tasks::{FollowTasks, TaskClient, TaskStatus, TaskTool, Tasks};
use serde_json::{Value, json};

use crate::support::*;

const RELATED: &str = "io.modelcontextprotocol/related-task";

#[tokio::test(start_paused = true)]
async fn only_this_revision_is_told_of_its_form() {
    let server = server([job(&Log::default()), confirm().task("required")]);
    for &revision in Revision::ALL {
        let client = connect(&server, revision).await;
        let tools = json!(client.list_tools().await.unwrap());
        let told = [&json!(client.server().capabilities)["tasks"], &tools[0]["execution"], &tools[1]["execution"]]
            .map(Value::clone);
        let offered = json!({"cancel": {}, "requests": {"tools": {"call": {}}}});
        let expected = [offered, json!({"taskSupport": "optional"}), json!({"taskSupport": "required"})];
        assert_eq!(told, if revision == LEGACY { expected } else { Default::default() });
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_asks_becomes_a_task() {
    let client = connect(&server([job(&Log::default()), confirm().task(false)]), LEGACY).await;
    let call = json!({"name": "job", "arguments": {"steps": 2}, "task": {"ttl": 60000}});
    let created = send(&client, "tools/call", call).await.unwrap();
    let members: Vec<_> = created["task"].as_object().unwrap().keys().collect();
    assert_eq!(members, ["taskId", "status", "createdAt", "lastUpdatedAt", "ttl", "pollInterval"]);

    let id = json!({"taskId": created["task"]["taskId"]});
    let result = send(&client, "tasks/result", id.clone()).await.unwrap();
    assert_eq!(result, json!({"content": [{"type": "text", "text": "done"}], "_meta": {RELATED: id}}));
    let task = send(&client, "tasks/get", id.clone()).await.unwrap();
    assert_eq!((&task["status"], task.get("result")), (&json!("completed"), None));
    assert_eq!(send(&client, "tasks/cancel", id.clone()).await.unwrap_err().code, ErrorCode::INVALID_PARAMS);
    assert_eq!(send(&client, "tasks/update", id).await.unwrap_err().code, ErrorCode::METHOD_NOT_FOUND);

    let forbidden = send(&client, "tools/call", json!({"name": "confirm", "task": {}})).await.unwrap_err();
    assert_eq!(forbidden.code, ErrorCode::METHOD_NOT_FOUND);
    let with =
        async |task| send(&client, "tools/call", json!({"name": "job", "arguments": {"steps": 0}, "task": task})).await;
    assert_eq!(with(json!(true)).await.unwrap_err().code, ErrorCode::INVALID_PARAMS);
    assert_eq!(with(Value::Null).await.unwrap()["content"][0]["text"], "done");
}

#[tokio::test(start_paused = true)]
async fn every_failure_is_failed_and_the_result_is_what_the_call_would_have_given() {
    let refuses = tool("refuses", async |_| Err::<(), _>(ToolError::new("No.")));
    let breaks = tool("breaks", async |_| Err::<(), _>(RpcError::new(ErrorCode::INTERNAL_ERROR, "Broken").into()));
    let client = connect(&server([refuses, breaks, job(&Log::default())]), LEGACY).await;

    let refused = start(&client, "refuses", json!({})).await;
    assert_eq!(reaches(&refused, TaskStatus::Failed).await.status_message.unwrap(), "No.");
    assert_eq!(refused.result().await.unwrap().is_error, Some(true));
    let invalid = start(&client, "job", json!({"steps": -1})).await;
    reaches(&invalid, TaskStatus::Failed).await;
    assert!(invalid.result().await.unwrap().text().contains("steps"));
    assert!(client.call("breaks", ()).await.unwrap_err().to_string().contains("Broken"));

    let cancelled = start(&client, "job", json!({"steps": 9})).await;
    assert_eq!(send(&client, "tasks/cancel", naming(&cancelled)).await.unwrap()["status"], "cancelled");
    assert!(cancelled.result().await.unwrap_err().to_string().contains("cancelled"));
    cancelled.cancel().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_question_travels_on_the_request_for_the_result_and_names_its_task() {
    let (server, related) = (server(confirm()), Log::default());
    let task = start(&connect(&server, MODERN).await, "confirm", json!({})).await;
    let seen = related.clone();
    let client = plain(LEGACY).extension(FollowTasks).on_elicit(move |params: ElicitParams| {
        seen.push(&json!(params)["_meta"][RELATED]);
        async {
            tokio::time::sleep(100 * SECOND).await;
            Ok(ElicitResult::accept(Confirm { ok: false })?)
        }
    });
    let client = connect_as(&server, client, Caller::default()).await;
    assert_eq!(client.task(task.id()).result().await.unwrap().text(), "false");
    assert_eq!(related.lines(), [naming(&task).to_string()]);
}

#[tokio::test(start_paused = true)]
async fn a_result_is_shaped_for_whoever_reads_it() {
    let list = tool("list", async |_| Ok(vec![1, 2]));
    let maybe = tool("maybe", async |_| Ok(Some(Confirm { ok: true })));
    let server = server([list, maybe]);
    for (name, value) in [("list", json!([1, 2])), ("maybe", json!({"ok": true}))] {
        for creator in [MODERN, LEGACY] {
            let task = start(&connect(&server, creator).await, name, json!({})).await;
            for (reader, expected) in [(MODERN, value.clone()), (LEGACY, json!({"result": value}))] {
                let result = connect(&server, reader).await.task(task.id()).result().await.unwrap();
                assert_eq!(result.structured_content.unwrap(), expected);
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_speaks_only_this_revision_runs_tasks() {
    let server = builder(Tasks::new(MemoryTaskStore::new()), confirm().task("required")).revisions([LEGACY]);
    let client = connect(&server.build().unwrap(), LEGACY).await;
    assert_eq!(client.call("confirm", ()).await.unwrap().text(), "true");
}

#[tokio::test(start_paused = true)]
async fn a_client_that_waits_for_a_result_gets_it_if_the_task_ends_within_the_drain() {
    let log = Log::default();
    let server = server(job(&log));
    let client = connect(&server, LEGACY).await;
    let task = start(&client, "job", json!({"steps": 10})).await;
    let stop = async {
        log.reaches(1).await;
        server.shutdown().await
    };
    let (result, has_drained) = tokio::join!(send(&client, "tasks/result", naming(&task)), stop);
    assert_eq!((&result.unwrap()["content"][0]["text"], has_drained), (&json!("done"), true));
}
