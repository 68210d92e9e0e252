use std::sync::{Arc, mpsc};
use std::time::Duration;

use mcp_core::jsonrpc::{ErrorCode, Frame, RpcError};
use mcp_core::server::{NoArguments, ServerPrompt, ServerResource};
use mcp_core::transport::{MessageReader, MessageWriter, Received, Transport, in_memory};
use mcp_core::types::*;
use mcp_core::{Error, Revision};
use mcp_proxy::Proxy;
use mcp_tasks::store::MemoryTaskStore;
use mcp_tasks::{TaskSupport, TaskTool, Tasks};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::rig::*;

#[derive(Serialize, Deserialize, JsonSchema, Debug, PartialEq)]
struct Trip {
    city: City,
}

#[derive(Serialize, Deserialize, JsonSchema, Debug, PartialEq)]
enum City {
    Oslo,
    Lima,
}

struct Custom;

impl Method for Custom {
    const NAME: &str = "com.example/custom";
    type Params = RequestParams;
    type Result = Value;
}

#[tokio::test(start_paused = true)]
async fn every_revision_reaches_every_other() {
    for eras in Revision::ALL.iter().flat_map(|&host| Revision::ALL.iter().map(move |&upstream| (host, upstream))) {
        let server = upstream()
            .limits(|limits| limits.page_size = 1)
            .add(tool("one", |ctx| async move { Ok(format!("{}", ctx.meta()["com.example/job"])) }))
            .add(tool("two", |_| async { Ok(()) }))
            .add(ServerPrompt::new("plan", |Trip { city }, _| async move { Ok(format!("Visit {city:?}.")) }))
            .add(ServerResource::new("maps://all", "all", |_: NoArguments, _| async { Ok("atlas") }))
            .add(ServerResource::new("maps://city/{city}", "map", |trip: Trip, _| async { Ok(trip) }))
            .on(Custom, |params, _| async move { Ok(json!({"got": params.extra["n"]})) });
        let Rig { host, .. } = Rig::new(eras, host(), server).await;

        let page = host.list_tools_page(None).await.unwrap();
        assert!(page.tools.len() == 1 && page.next_cursor.is_some());
        assert_eq!(host.list_tools().await.unwrap()[1].name, "two");
        assert_eq!(host.call("one", ()).meta("com.example/job", 7).await.unwrap().text(), "7");
        assert_eq!(host.list_prompts().await.unwrap()[0].name, "plan");
        let prompt = host.get_prompt("plan", json!({"city": "Lima"})).await.unwrap();
        assert_eq!(prompt.messages, [PromptMessage::user("Visit Lima.")]);
        let typed = CompleteParams::new(PromptReference::new("plan"), CompletionArgument::new("city", "O"));
        assert_eq!(host.complete(typed).await.unwrap().completion.values, ["Oslo"]);
        assert_eq!(host.list_resources().await.unwrap()[0].uri, "maps://all");
        assert_eq!(host.list_resource_templates().await.unwrap()[0].name, "map");
        assert_eq!(host.read_resource("maps://all").await.unwrap().contents[0].as_text(), Some("atlas"));
        let custom = host.request_raw(Custom::NAME, json!({"n": 1})).await.unwrap();
        assert_eq!(custom.parse::<Value>().unwrap()["got"], 1);
    }
}

#[tokio::test(start_paused = true)]
async fn each_end_is_told_what_the_other_can_do() {
    for eras in PAIRINGS {
        let caller = tool("caller", |ctx| async move {
            let can = ctx.client_capabilities();
            Ok(json!([ctx.client_info().unwrap().name, can.supports_form(), can.supports_url(), can.supports_roots()]))
        });
        let host = host().on_elicit(|_| async { Ok(ElicitResult::decline()) });
        let server = upstream().instructions("Be brief.").add(caller).extension(Tasks::new(MemoryTaskStore::new()));
        let Rig { host, .. } = Rig::new(eras, host, server).await;

        let seen: Value = host.call("caller", ()).await.unwrap().parse().unwrap();
        assert_eq!(seen.get("result").unwrap_or(&seen), &json!(["host", true, false, false]));
        let server = host.server();
        assert_eq!(server.info, Some(Implementation::new("upstream", "3.0.0")));
        assert_eq!(server.instructions.as_deref(), Some("Be brief."));
        assert_eq!(json!(server.capabilities), json!({"tools": {"listChanged": true}, "logging": {}}));
    }
}

#[tokio::test(start_paused = true)]
async fn errors_arrive_as_they_were_sent() {
    for eras in PAIRINGS {
        let error = || RpcError::new(ErrorCode(4711), "Sold out").with_data(json!({"retry": false}));
        let server = upstream()
            .add(tool("refuse", move |_| async move { Err::<(), _>(error().into()) }))
            .add(tool("fail", |_| async { Ok(CallToolResult::error("No stock.")) }))
            .add(ServerResource::new("maps://all", "all", |_: NoArguments, _| async { Ok("atlas") }));
        let Rig { host, .. } = Rig::new(eras, host(), server).await;

        assert!(matches!(host.call("refuse", ()).await, Err(Error::Protocol(got)) if got == error()));
        let failed = host.call("fail", ()).await.unwrap();
        assert_eq!((failed.is_error, failed.text()), (Some(true), "No stock.".into()));
        assert_eq!(host.list_prompts().await.unwrap_err().code(), Some(ErrorCode::METHOD_NOT_FOUND));
        let missing = if eras.0.is_modern() { ErrorCode::INVALID_PARAMS } else { ErrorCode::RESOURCE_NOT_FOUND };
        assert_eq!(host.read_resource("maps://none").await.unwrap_err().code(), Some(missing));
    }
}

#[tokio::test(start_paused = true)]
async fn output_fits_the_schema_that_a_legacy_host_was_shown() {
    let server = upstream()
        .add(tool("list", |_| async { Ok(vec![Trip { city: City::Oslo }]) }))
        .add(tool("maybe", |_| async { Ok(Some(Trip { city: City::Lima })) }));
    let Rig { host, .. } = Rig::new((LEGACY, MODERN), host(), server).await;
    for listed in host.list_tools().await.unwrap() {
        let output: Value = host.call(&listed.name, ()).await.unwrap().structured_content.unwrap().parse().unwrap();
        let wrapped = listed.output_schema.unwrap()["properties"].get("result").is_some();
        assert_eq!(output.get("result").is_some(), wrapped, "{}: {output}", listed.name);
    }
}

#[tokio::test(start_paused = true)]
#[expect(deprecated, reason = "logging must still pass through")]
async fn progress_and_logs_come_before_the_result_however_long_it_takes() {
    for eras in PAIRINGS {
        let work = tool("work", |ctx| async move {
            ctx.progress_with(1.0, 2.0, "half").await;
            tokio::time::sleep(Duration::from_secs(7200)).await;
            ctx.log(LoggingLevel::Debug, None, "chatter").await;
            ctx.log(LoggingLevel::Error, None, "trouble").await;
            ctx.progress(2.0, 2.0).await;
            Ok(())
        });
        let (progress, heard) = mpsc::channel();
        let logs = progress.clone();
        let host = host().log_level(LoggingLevel::Info).on_log(move |log| logs.send(log.data).unwrap());
        let Rig { host, .. } = Rig::new(eras, host, upstream().add(work)).await;

        let report = move |it: ProgressParams| progress.send(json!([it.progress, it.total, it.message])).unwrap();
        host.call("work", ()).timeout(Duration::MAX).on_progress(report).await.unwrap();
        let heard: Value = heard.try_iter().collect();
        assert_eq!(heard, json!([[1.0, 2.0, "half"], "trouble", [2.0, 2.0, null]]));
    }
}

#[tokio::test(start_paused = true)]
async fn cancelling_stops_the_upstream_handler() {
    for eras in PAIRINGS {
        let stopped = Arc::new(Notify::new());
        let signal = stopped.clone();
        let wait = tool("wait", move |ctx| {
            let signal = signal.clone();
            ctx.defer(|_| async move {
                signal.notify_one();
                Ok(())
            });
            std::future::pending::<Result<(), _>>()
        });
        let rig = Rig::new(eras, host(), upstream().add(wait)).await;
        assert!(matches!(rig.host.call("wait", ()).timeout(Duration::from_secs(1)).await, Err(Error::Timeout(_))));
        soon(stopped.notified()).await;
        assert_eq!(rig.calls(), 1);
    }
}

#[tokio::test]
async fn a_task_is_followed_for_a_host_that_knows_no_tasks() {
    for eras in PAIRINGS {
        let job = tool("job", |_| async { Ok("done") }).task(TaskSupport::Required);
        let rig = Rig::new(eras, host(), upstream().add(job).extension(Tasks::new(MemoryTaskStore::new()))).await;
        assert!(!rig.host.list_tools().await.unwrap()[0].extra.contains_key("execution"));
        assert_eq!(rig.host.call("job", ()).await.unwrap().text(), "done");
        assert_eq!(rig.calls(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stranger_is_refused_without_the_cause_when_upstream_is_gone() {
    let ((host_end, front), (back, _)) = (in_memory(), in_memory());
    let proxy = tokio::spawn(Proxy::new(back).unwrap().serve(front));
    let refusal = host().revision(LEGACY).connect(host_end).await.unwrap_err();
    assert!(matches!(&refusal, Error::Protocol(error) if error.message.starts_with("Internal error (id")), "{refusal}");
    assert!(matches!(proxy.await.unwrap(), Err(Error::Transport(_))));
}

#[tokio::test(start_paused = true)]
async fn what_cannot_open_a_connection_is_answered_all_the_same() {
    let ((host_end, front), (back, _)) = (in_memory(), in_memory());
    tokio::spawn(Proxy::new(back).unwrap().serve(front));
    let (mut reader, mut writer) = host_end.split(1024);
    for (line, code) in [("{", -32700), (r#"[{"jsonrpc":"2.0","id":1,"method":"ping"}]"#, -32600)] {
        writer.write(vec![Frame::from_json(line)]).await.unwrap();
        let Ok(Some(Received::Message(reply))) = soon(reader.read()).await else { panic!("no reply to {line}") };
        assert_eq!(serde_json::from_slice::<Value>(&reply).unwrap()["error"]["code"], code);
    }
}
