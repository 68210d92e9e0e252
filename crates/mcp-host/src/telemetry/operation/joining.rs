//! An agent library may trace a tool call itself. The conventions then want our attributes on its span, and no second one.
//!
//! `tracing` cannot add a field to a span, so this needs a span that OpenTelemetry has taken up.

use opentelemetry::trace::TraceContextExt;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::{EXECUTE_TOOL, Facts, Role, digest};

/// The span that a client's tool call is to join, which is given the attributes that are particular to MCP.
pub(super) fn outer_span(facts: &Facts<'_>) -> Option<Span> {
    facts.operation().filter(|_| facts.role == Role::Client)?;
    let outer = Span::current();
    if outer.metadata()?.name() != EXECUTE_TOOL || !outer.context().has_active_span() {
        return None;
    }
    let attributes = [
        ("mcp.method.name", Some(facts.method.to_owned())),
        ("mcp.protocol.version", Some(facts.revision.to_string())),
        ("mcp.session.id", facts.session_id.map(digest)),
        ("jsonrpc.request.id", facts.request_id()),
        ("network.transport", Some(facts.transport.to_owned())),
        ("network.protocol.name", facts.protocol().map(str::to_owned)),
    ];
    for (key, value) in attributes {
        value.inspect(|value| set_attribute(&outer, key, value));
    }
    Some(outer)
}

pub(super) fn set_attribute(span: &Span, key: &'static str, value: &str) {
    span.set_attribute(key, value.to_owned());
}
