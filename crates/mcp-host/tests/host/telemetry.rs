//! Metrics and logs. Each test has one thread, to which its recorder and subscriber belong.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{Read, Seek};
use std::sync::Arc;

use mcp_core::server::{Context, ToolError};
use mcp_core::{Result, Revision, mcp_resource, mcp_tool};
use mcp_host::ClientTelemetry;
use mcp_host::testing::TestClient;
use metrics::{Counter, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use serde_json::json;

use crate::{Confirm, host};

thread_local! {
    static RECORDED: RefCell<BTreeSet<String>> = RefCell::default();
}

/// Keeps the name and labels of each series that got a value. `SIZE` is there because one of no size must work too.
pub(crate) struct Series<const SIZE: usize>(pub(crate) [u8; SIZE]);

impl<const SIZE: usize> Recorder for Series<SIZE> {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, _: &Key, _: &Metadata<'_>) -> Counter {
        Counter::noop()
    }

    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::noop()
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        let labels: BTreeSet<_> = key.labels().map(|label| format!(" {}={}", label.key(), label.value())).collect();
        Histogram::from_arc(Arc::new(OneSeries(key.name().to_owned() + &String::from_iter(labels))))
    }
}

struct OneSeries(String);

impl HistogramFn for OneSeries {
    fn record(&self, _: f64) {
        RECORDED.with_borrow_mut(|all| all.insert(self.0.clone()));
    }
}

pub(crate) fn series_of(metric: &str) -> Vec<String> {
    RECORDED.with_borrow(|all| all.iter().filter_map(|one| Some(one.strip_prefix(metric)?.trim().to_owned())).collect())
}

#[mcp_tool]
async fn check(password: &str) -> Result<String, ToolError> {
    tracing::info!("checking");
    if password.is_empty() { Err(ToolError::new("It is empty.")) } else { Ok(format!("{password} is fine")) }
}

#[mcp_resource("vault://{key}")]
async fn vault(key: String) -> String {
    key
}

async fn observed_client() -> Result<TestClient> {
    let client = host().0.add(check_tool()).add(vault_resource()).test_client();
    client.client(|client| client.middleware(ClientTelemetry::default())).await
}

#[tokio::test]
async fn both_roles_record_durations_under_the_standard_names() -> Result<()> {
    for recorder in [&Series([0; 1]) as &dyn Recorder, &Series([])] {
        let _recording = metrics::set_default_local_recorder(recorder);
        let client = observed_client().await?;
        RECORDED.take();
        client.call("check", json!({"password": "x"})).once().await?;
        client.call("check", json!({"password": ""})).once().await?;
        let call = "gen_ai.operation.name=execute_tool gen_ai.tool.name=check mcp.method.name=tools/call \
                    mcp.protocol.version=2026-07-28 network.transport=pipe";
        for metric in ["mcp.server.operation.duration", "mcp.client.operation.duration"] {
            let calls: Vec<_> = series_of(metric).into_iter().filter(|one| !one.contains("tools/list")).collect();
            assert_eq!(calls, [format!("error.type=tool_error {call}"), call.into()]);
        }
        client.close().await;
        drop(client);
        while series_of("mcp.client.session.duration").is_empty() {
            tokio::task::yield_now().await;
        }
    }
    Ok(())
}

#[mcp_tool]
async fn ask(ctx: Context) -> Result<String, ToolError> {
    Ok(ctx.elicit::<Confirm>("sure", "Sure?").await?.ok.to_string())
}

#[tokio::test]
async fn notifications_and_questions_to_a_legacy_client_are_recorded() -> Result<()> {
    let _recording = metrics::set_default_local_recorder(&Series([0; 1]));
    let client =
        host().0.add(ask_tool()).test_client().revision(Revision::V2025_11_25).accept(json!({"ok": true})).await?;
    assert_eq!(client.call("ask", ()).await?.text(), "true");
    let _past_the_script = client.call("ask", ()).await;
    let labels = |method| format!("mcp.method.name={method} mcp.protocol.version=2025-11-25 network.transport=pipe");
    let asked = labels("elicitation/create");
    assert_eq!(series_of("mcp.client.operation.duration"), [format!("error.type=client_error {asked}"), asked]);
    assert!(series_of("mcp.server.operation.duration").contains(&labels("notifications/initialized")));
    Ok(())
}

#[tokio::test]
async fn made_up_names_do_not_make_series_without_end() -> Result<()> {
    let _recording = metrics::set_default_local_recorder(&Series([0; 1]));
    let client = observed_client().await?;
    RECORDED.take();
    for n in 0..600 {
        client.call(format!("tool-{n}"), ()).once().await.unwrap_err();
        client.request_raw(format!("method-{n}"), ()).await.unwrap_err();
        client.read_resource(format!("vault://{n}")).await?;
    }
    let on_server = series_of("mcp.server.operation.duration");
    assert_eq!(on_server.len(), 3, "{on_server:#?}");
    assert!(on_server[0].starts_with("error.type=-32601 mcp.method.name=_OTHER "), "{on_server:#?}");
    assert!(series_of("mcp.client.operation.duration").len() <= 2 * 257);
    Ok(())
}

#[tokio::test]
async fn the_most_detailed_log_has_the_request_but_no_arguments_or_results() -> Result<()> {
    let mut file = tempfile::tempfile()?;
    let logs = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_ansi(false);
    let _logging = tracing::subscriber::set_default(logs.with_writer(Arc::new(file.try_clone()?)).finish());
    let client = observed_client().await?;
    client.call("check", json!({"password": "hunter2"})).await?;
    client.call("check", json!({"password": ["hunter2"]})).await?;
    client.read_resource("vault://hunter2").await?;

    let mut log = String::new();
    file.rewind()?;
    file.read_to_string(&mut log)?;
    assert!(
        log.lines().any(|line| line.contains(r#"gen_ai.tool.name="check""#) && line.ends_with("checking")),
        "{log}"
    );
    assert!(log.contains(r#"mcp.resource.uri="vault://{key}""#) && !log.contains("hunter2"), "{log}");
    Ok(())
}
