//! One trace from the client's caller to the handler, as a real exporter sees it.

use mcp_core::server::{Kind, ToolError};
use mcp_core::types::notification::ToolListChanged;
use mcp_core::types::{LoggingLevel, SubscriptionFilter};
use mcp_core::{Result, mcp_tool};
use mcp_host::ClientTelemetry;
use opentelemetry::baggage::BaggageExt;
use opentelemetry::trace::{SpanId, SpanKind, Status, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use serde_json::json;
use tracing::Instrument;
use tracing::subscriber::DefaultGuard;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::layer::SubscriberExt;

use crate::{ERAS, host};

struct Exported {
    exporter: InMemorySpanExporter,
    _tracing: DefaultGuard,
}

impl Exported {
    fn start() -> Self {
        let exporter = InMemorySpanExporter::default();
        let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
        Self { exporter, _tracing: tracing::subscriber::set_default(tracing_subscriber::registry().with(layer)) }
    }

    fn span(&self, name: &str, kind: SpanKind) -> SpanData {
        let all = self.exporter.get_finished_spans().unwrap();
        let found = all.iter().rfind(|span| span.name == name && span.span_kind == kind);
        found.unwrap_or_else(|| panic!("no {kind:?} span {name:?} in {all:#?}")).clone()
    }
}

#[mcp_tool]
async fn tenant() -> Result<String, ToolError> {
    let _query = tracing::info_span!("query").entered();
    let tenant = Context::current().baggage().get("tenant").map(ToString::to_string);
    tenant.ok_or_else(|| ToolError::new("There is no tenant."))
}

#[tokio::test]
async fn one_trace_and_its_baggage_reach_the_handler() -> Result<()> {
    for revision in ERAS {
        let exported = Exported::start();
        let client = host().0.add(tenant_tool()).test_client().revision(revision);
        let client = client.client(|client| client.middleware(ClientTelemetry::default())).await?;
        let turn = tracing::info_span!("turn");
        turn.set_parent(Context::new().with_baggage([KeyValue::new("tenant", "a b")])).unwrap();
        assert_eq!(client.call("tenant", ()).instrument(turn).await?.text(), "a b");

        let chain = [
            exported.span("turn", SpanKind::Internal),
            exported.span("tools/call tenant", SpanKind::Client),
            exported.span("tools/call tenant", SpanKind::Server),
            exported.span("query", SpanKind::Internal),
        ];
        for (parent, child) in chain.iter().zip(&chain[1..]) {
            assert_eq!(child.span_context.trace_id(), parent.span_context.trace_id());
            assert_eq!(child.parent_span_id, parent.span_context.span_id());
        }
        assert!(chain[2].parent_span_is_remote);
        assert!(chain[2].attributes.contains(&KeyValue::new("mcp.protocol.version", revision.as_str())));
    }
    Ok(())
}

#[tokio::test]
async fn another_clients_context_is_continued_and_a_broken_one_ignored() -> Result<()> {
    let exported = Exported::start();
    let client = host().0.add(tenant_tool()).test_client().await?;
    let (trace, parent) = ("0123456789abcdef0123456789abcdef", "0123456789abcdef");
    let call = client.call("tenant", ()).meta("traceparent", format!("00-{trace}-{parent}-01"));
    call.meta("tracestate", "vendor=7").await?;
    let span = exported.span("tools/call tenant", SpanKind::Server);
    assert_eq!(
        (span.span_context.trace_id().to_string(), span.parent_span_id.to_string()),
        (trace.into(), parent.into())
    );
    assert_eq!(span.span_context.trace_state().get("vendor"), Some("7"));
    assert!(matches!(span.status, Status::Error { .. }));
    assert!(span.attributes.contains(&KeyValue::new("error.type", "tool_error")));

    for broken in [json!("00-nonsense"), json!(7)] {
        assert_eq!(client.call("tenant", ()).meta("traceparent", broken).await?.text(), "There is no tenant.");
        assert_eq!(exported.span("tools/call tenant", SpanKind::Server).parent_span_id, SpanId::INVALID);
    }
    Ok(())
}

#[tokio::test]
async fn a_call_joins_the_span_in_which_an_agent_runs_the_tool() -> Result<()> {
    let exported = Exported::start();
    let client = host().0.add(tenant_tool()).test_client();
    let client = client.client(|client| client.middleware(ClientTelemetry::default())).await?;
    client.call("tenant", ()).instrument(tracing::info_span!("execute_tool")).await?;

    let outer = exported.span("execute_tool", SpanKind::Internal);
    for (key, value) in [("mcp.method.name", "tools/call"), ("network.transport", "pipe"), ("error.type", "tool_error")]
    {
        assert!(outer.attributes.contains(&KeyValue::new(key, value)), "no {key} in {outer:#?}");
    }
    assert_eq!(exported.span("tools/call tenant", SpanKind::Server).parent_span_id, outer.span_context.span_id());
    let all = exported.exporter.get_finished_spans().unwrap();
    assert_eq!(all.iter().filter(|span| span.name == "tools/call tenant").count(), 1);
    Ok(())
}

#[tokio::test]
async fn what_either_side_notifies_has_a_span_but_for_log_messages() -> Result<()> {
    #[mcp_tool]
    #[expect(deprecated, reason = "log messages are the exception")]
    async fn work(ctx: mcp_core::server::Context) {
        ctx.progress(1.0, 2.0).await;
        ctx.log(LoggingLevel::Error, None, "working").await;
    }

    for revision in ERAS {
        let exported = Exported::start();
        let client = host().0.add(work_tool()).test_client().revision(revision);
        let client =
            client.client(|it| it.middleware(ClientTelemetry::default()).log_level(LoggingLevel::Debug)).await?;
        client.call("work", ()).await?;
        let call = exported.span("tools/call work", SpanKind::Server);
        assert_eq!(
            exported.span("notifications/progress", SpanKind::Client).parent_span_id,
            call.span_context.span_id()
        );
        assert!(
            exported.exporter.get_finished_spans().unwrap().iter().all(|span| span.name != "notifications/message")
        );

        let _changes = client.listen(SubscriptionFilter::default().with_tools_list_changed(true)).await?;
        client.host().server().list_changed(Kind::Tool).await?;
        client.wait_for::<ToolListChanged>(1).await;
        client.notify_raw("com.example/hello", json!({})).await?;
        for method in ["notifications/tools/list_changed", "com.example/hello"] {
            assert_eq!(exported.span(method, SpanKind::Client).status, Status::Unset);
        }
    }
    Ok(())
}
