//! The audit log has one right record for each request.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use mcp_core::jsonrpc::{Message, RpcError};
use mcp_core::server::{Audit, AuditRecord, Caller, Context, Next, Principal, Reply, ToolError};
use mcp_core::{Result, Revision, mcp_tool};
use mcp_host::{HostBuilder, RateLimit, Timeout};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::{Confirm, ERAS, Log, host};

const SECOND: Duration = Duration::from_secs(1);

#[mcp_tool]
async fn act(how: String, ctx: Context) -> Result<&'static str, ToolError> {
    match how.as_str() {
        "fail" => return Err(ToolError::new("Out of stock")),
        "break" => return Err(std::io::Error::other("the disk is full").into()),
        "refuse" => return Err(RpcError::invalid_request("No").into()),
        "panic" => panic!("on purpose"),
        "hang" => sleep(3600 * SECOND).await,
        "ask" => assert!(ctx.elicit::<Confirm>("sure", "Sure?").await?.ok),
        _ => {}
    }
    Ok("done")
}

/// Logs the lines of calls.
fn audit(log: &Arc<Log>) -> Audit {
    let log = log.clone();
    Audit::new(move |record: AuditRecord| {
        if record.context.method() == "tools/call" {
            log.add(record.to_string());
        }
        async { Ok(()) }
    })
}

fn audited() -> (HostBuilder, Arc<Log>) {
    let (host, log) = host();
    (host.middleware(audit(&log)).add(act_tool()), log)
}

/// The outcome of each record since the last look, with its error code if it has one.
async fn outcomes(log: &Log) -> Vec<String> {
    sleep(SECOND).await;
    let describe = |line: String| {
        let record: Value = line.parse().unwrap();
        let code = record.get("error_code").map(|code| format!(" {code}")).unwrap_or_default();
        format!("{}{code}", record["outcome"].as_str().unwrap())
    };
    log.take().into_iter().map(describe).collect()
}

#[tokio::test(start_paused = true)]
async fn each_way_for_a_handler_to_end_has_its_outcome() -> Result<()> {
    for revision in ERAS {
        let (host, log) = audited();
        let host = host.middleware(Timeout::new(10 * SECOND));
        let client = host.test_client().revision(revision).accept(json!({"ok": true})).await?;
        let asked: &[_] = if revision.is_modern() { &["input_required", "success"] } else { &["success"] };
        let cases: [(Value, &[&str]); 8] = [
            (json!("succeed"), &["success"]),
            (json!("fail"), &["tool_failure"]),
            (json!("break"), &["tool_failure"]),
            (json!([]), &["tool_failure"]),
            (json!("refuse"), &["error -32600"]),
            (json!("panic"), &["panic -32603"]),
            (json!("hang"), &["timeout"]),
            (json!("ask"), asked),
        ];
        for (how, expected) in cases {
            let _any = client.call("act", json!({"how": how})).await;
            assert_eq!(outcomes(&log).await, expected, "{how} in {revision}");
        }
        timeout(SECOND, client.call("act", json!({"how": "hang"}))).await.unwrap_err();
        assert_eq!(outcomes(&log).await, ["cancelled"]);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_disconnects_leaves_a_record() -> Result<()> {
    let (host, log) = audited();
    let host = host.build().await?;
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": Revision::LATEST,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"name": "act", "arguments": {"how": "hang"}, "_meta": meta});
    let request = mcp_core::jsonrpc::Request::new("1", "tools/call", &params)?;
    let mut exchange = host.server().dispatch(Message::Request(request), Caller::default());
    timeout(5 * SECOND, exchange.next()).await.unwrap_err();
    drop(exchange);
    sleep(SECOND).await;
    let [line] = &log.take()[..] else { panic!("there is not one record") };
    let (_time, rest) = line.split_once(',').unwrap();
    let expected =
        r#""duration_ms":5000,"caller":"anonymous","method":"tools/call","name":"act","outcome":"cancelled"}"#;
    assert_eq!(rest, expected);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn refusals_are_errors() -> Result<()> {
    let (host, log) = host();
    let host = host.middleware(audit(&log)).middleware(RateLimit::per_minute(2)).add(act_tool().scope("act"));
    let client = host.test_client().principal(Principal::new("issuer", "user-a")).revision(ERAS[1]).await?;
    for tool in ["act", "absent", "act"] {
        client.call(tool, json!({"how": "succeed"})).await.unwrap_err();
    }
    assert_eq!(outcomes(&log).await, ["error -31001", "error -32602", "error -31000"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn what_other_middleware_does_is_recorded() -> Result<()> {
    let meddle = async |ctx: Context, next: Next| {
        match ctx.params().name() {
            Some("panics") => panic!("on purpose"),
            Some("by_hand") => return Reply::new(json!({"content": [], "isError": true})),
            Some(_) => ctx.defer(async |_| Err(ToolError::new("The commit failed"))),
            None => {}
        }
        next.run().await
    };
    let (host, log) = host();
    let host = host.middleware(Timeout::new(10 * SECOND)).middleware(audit(&log)).middleware(meddle).add(act_tool());
    let client = host.test_client().await?;
    for (tool, how) in [("panics", ""), ("by_hand", ""), ("act", "succeed"), ("act", "hang")] {
        let _any = client.call(tool, json!({"how": how})).await;
    }
    assert_eq!(outcomes(&log).await, ["panic", "tool_failure", "error", "timeout"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_callers_text_stays_text() -> Result<()> {
    let text = "é\"}\n{\"outcome\":\"success\"}\r\u{1b}[2J\u{7f}\u{9b}\u{2028}\u{202e}\u{e0041}";
    let (host, log) = audited();
    let client = host.test_client().principal(Principal::new("issuer", text)).await?;
    client.call(text, json!({"password": "secret-a"})).await.unwrap_err();
    client.call("x".repeat(100_000), ()).await.unwrap_err();
    let [line, long] = &log.take()[..] else { panic!("there are not two records") };
    assert!(line.chars().all(|character| matches!(character, ' '..='~' | 'é')), "{line}");
    let record: Value = line.parse().unwrap();
    assert_eq!([&record["name"], &record["subject"], &record["outcome"]], [text, text, "error"]);
    assert!(!line.contains("secret-a") && long.len() < 1000);
    Ok(())
}

#[tokio::test]
async fn a_call_whose_record_cannot_be_written_is_no_success() -> Result<()> {
    let full = Audit::new(async |record: AuditRecord| match record.context.primitive() {
        Some(_) => Err(ToolError::new("The audit log is full")),
        None => Ok(()),
    });
    let client = host().0.middleware(full).add(act_tool()).test_client().await?;
    let error = client.call("act", json!({"how": "succeed"})).await.unwrap_err().to_string();
    assert!(error.contains("The audit log is full"), "{error}");
    Ok(())
}
