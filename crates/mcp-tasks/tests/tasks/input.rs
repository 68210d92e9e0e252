//! Input before a task starts, and while it runs.

use mcp_core::jsonrpc::ErrorCode;
use mcp_core::server::{Caller, Context, NoArguments};
use mcp_core::types::{ElicitResult, InputRequest, Root};
use mcp_tasks::store::MemoryTaskStore;
use mcp_tasks::{FollowTasks, Task, TaskClient, TaskStatus, Tasks};
use serde_json::json;

use crate::support::*;

fn keys(task: Task) -> Vec<String> {
    task.input_requests.unwrap().keys().cloned().collect()
}

#[tokio::test(start_paused = true)]
async fn input_that_is_asked_first_comes_before_the_task() {
    let ask = async |_: NoArguments, ctx: Context| Ok(ctx.elicit::<Confirm>("confirm", "Sure?").await.map(drop)?);
    let server = server(confirm().asks_first(ask));
    let first = send(&connect(&server, MODERN).await, "tools/call", json!({"name": "confirm"})).await.unwrap();
    assert_eq!((&first["resultType"], first.get("taskId")), (&json!("input_required"), None));
    for revision in [MODERN, LEGACY] {
        let task = start(&connect(&server, revision).await, "confirm", json!({})).await;
        reaches(&task, TaskStatus::Completed).await;
        assert_eq!(task.result().await.unwrap().text(), "true");
    }
}

#[tokio::test(start_paused = true)]
async fn a_parked_task_with_replay_holds_no_worker_and_outlives_its_server() {
    let (store, log) = (MemoryTaskStore::new(), Log::default());
    let once = log.clone();
    let delete = tool("delete", move |ctx| {
        let once = once.clone();
        async move {
            ctx.step("count", async {
                once.push("counted");
                Ok(())
            })
            .await?;
            Ok(ctx.elicit::<Confirm>("confirm", "Sure?").await?.ok.to_string())
        }
    });
    let delete = delete.replay(true);
    let one_worker = Tasks::new(store.clone()).limits(|limits| limits.max_running = 1);
    let first = builder(one_worker, [delete.clone(), confirm()]).build().unwrap();
    let client = connect(&first, MODERN).await;
    let task = start(&client, "delete", json!({})).await;
    reaches(&task, TaskStatus::InputRequired).await;
    assert_eq!(client.call("confirm", ()).await.unwrap().text(), "true");
    assert!(first.shutdown().await);

    let client = connect(&replica(&store, delete), MODERN).await;
    assert_eq!(client.task(task.id()).result().await.unwrap().text(), "true");
    assert_eq!(log.lines(), ["counted"]);
}

#[tokio::test(start_paused = true)]
async fn answers_may_come_one_at_a_time_and_count_once() {
    let both = tool("both", async |ctx| {
        let (a, b) = tokio::join!(ctx.elicit::<Confirm>("a", "A?"), ctx.elicit::<Confirm>("b", "B?"));
        Ok(format!("{} {}", a?.ok, b?.ok))
    });
    let task = start(&connect(&server(both), MODERN).await, "both", json!({})).await;
    let mut asked = keys(reaches(&task, TaskStatus::InputRequired).await);
    asked.sort();
    assert_eq!(asked, ["a", "b"]);
    task.update(yes_to("a")).await.unwrap();
    let ignored = json!({"a": {"action": "accept", "content": {"ok": false}}, "never-asked": 1});
    task.update(ignored.as_object().unwrap().clone()).await.unwrap();
    assert_eq!(keys(task.get().await.unwrap()), ["b"]);
    task.update(yes_to("b")).await.unwrap();
    assert_eq!(task.result().await.unwrap().text(), "true true");
}

#[tokio::test(start_paused = true)]
async fn a_bad_answer_is_refused_and_can_be_given_again() {
    let client = connect(&server(confirm()), MODERN).await;
    let task = start(&client, "confirm", json!({})).await;
    reaches(&task, TaskStatus::InputRequired).await;
    let answers = [
        json!({"action": "accept", "content": {"ok": 7}}),
        json!({"action": "accept"}),
        json!({"action": "?"}),
        json!(1),
    ];
    for answer in answers {
        let params = json!({"taskId": task.id(), "inputResponses": {"confirm": answer}});
        let error = send(&client, "tasks/update", params).await.unwrap_err();
        assert_eq!(error.code, ErrorCode::INVALID_PARAMS);
        assert!(error.message.contains("confirm"), "{error}");
    }
    let repairable = json!({"confirm": {"action": "accept", "content": {"ok": "false"}}});
    task.update(repairable.as_object().unwrap().clone()).await.unwrap();
    assert_eq!(task.result().await.unwrap().text(), "false");
}

#[tokio::test(start_paused = true)]
async fn a_key_that_the_handler_uses_again_is_new_to_the_client() {
    let asks = Log::default();
    let changing = tool("changing", move |ctx| {
        asks.push("");
        let message = format!("Pay {}?", asks.lines().len().min(2));
        async move { Ok(ctx.elicit::<Confirm>("pay", message).await?.ok.to_string()) }
    });
    let task = start(&connect(&server(changing.replay(true)), MODERN).await, "changing", json!({})).await;
    assert_eq!(keys(reaches(&task, TaskStatus::InputRequired).await), ["pay"]);
    task.update(yes_to("pay")).await.unwrap();
    let second = keys(reaches(&task, TaskStatus::InputRequired).await).remove(0);
    assert_ne!(second, "pay");
    task.update(yes_to("pay")).await.unwrap();
    assert_eq!(keys(task.get().await.unwrap()), [second], "an answer to the old price was taken for the new one");
    assert_eq!(task.result().await.unwrap().text(), "true");
}

#[tokio::test(start_paused = true)]
async fn a_handler_may_manage_its_own_rounds() {
    let manual = tool("manual", async |ctx| match ctx.request_state().as_deref() {
        None => Err(ctx.input_required::<&str>([], Some("put off".into()))),
        Some("put off") => Err(ctx.input_required([("roots", InputRequest::ListRoots)], Some("asked".into()))),
        Some(_) => Ok(ctx.input_response::<serde_json::Value>("roots")?.unwrap()["roots"][0]["uri"].to_string()),
    });
    let server = server(manual);
    for revision in [MODERN, LEGACY] {
        let client = plain(revision).extension(FollowTasks).on_roots(|| async { Ok(vec![Root::new("file:///a")]) });
        let client = connect_as(&server, client, Caller::default()).await;
        assert_eq!(client.call("manual", ()).await.unwrap().text(), r#""file:///a""#);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_reaches_the_handler_as_it_would_without_a_task() {
    let server = server(confirm());
    for revision in [MODERN, LEGACY] {
        let declining = plain(revision).extension(FollowTasks).on_elicit(|_| async { Ok(ElicitResult::decline()) });
        let result = connect_as(&server, declining, Caller::default()).await.call("confirm", ()).await.unwrap();
        assert_eq!((result.is_error, result.text().as_str()), (Some(true), "The user declined."));

        let formless = mcp_core::client::Client::builder("client", "1.0.0").revision(revision).extension(FollowTasks);
        let error = connect_as(&server, formless, Caller::default()).await.call("confirm", ()).await.unwrap_err();
        assert_eq!(error.code(), Some(ErrorCode::MISSING_CAPABILITY));
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_takes_every_answer_that_a_plain_call_takes() {
    #[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
    struct Limit {
        rows: Option<u32>,
    }
    let server =
        server(tool("limit", async |ctx| Ok(format!("{:?}", ctx.elicit::<Limit>("limit", "Rows?").await?.rows))));
    for content in [json!({"rows": null}), json!({"rows": ""}), json!({"rows": 3.0}), json!({"rows": "3", "other": 1})]
    {
        let client = || {
            let content = content.clone();
            plain(MODERN).on_elicit(move |_| std::future::ready(ElicitResult::accept(&content).map_err(Into::into)))
        };
        let inline = connect_as(&server, client(), Caller::default()).await.call("limit", ()).await.unwrap();
        let as_task =
            connect_as(&server, client().extension(FollowTasks), Caller::default()).await.call("limit", ()).await;
        assert_eq!(as_task.unwrap().text(), inline.text(), "{content}");
    }
}
