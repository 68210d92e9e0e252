//! The span and the duration of one message, for either role.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Instant;

use mcp_core::Revision;
use mcp_core::json::excerpt;
use mcp_core::jsonrpc::RequestId;
use mcp_core::types::Method;
use mcp_core::types::method::{CallTool, GetPrompt, ReadResource, SubscriptionsListen};
use metrics::Label;
use tracing::Span;
use tracing::field::Empty;

#[derive(Clone, Copy)]
pub(super) enum Role {
    Client,
    Server,
}

pub(super) struct Facts<'a> {
    pub(super) role: Role,
    /// Bounded, since it is a label.
    pub(super) method: &'a str,
    /// The tool, prompt or resource. That of a tool or a prompt is bounded, since it is a label.
    pub(super) target: Option<&'a str>,
    pub(super) id: Option<&'a RequestId>,
    pub(super) revision: Revision,
    pub(super) transport: &'static str,
    pub(super) session_id: Option<&'a str>,
}

pub(super) enum Failure {
    /// The code of a JSON-RPC error.
    Code(String),
    Kind(&'static str),
}

/// Records itself when it is dropped: as cancelled, unless it has [ended](Self::end).
pub(super) struct Operation {
    pub(super) span: Span,
    role: Role,
    labels: Vec<Label>,
    started: Instant,
    failure: Option<Failure>,
}

impl Operation {
    pub(super) fn begin(facts: Facts<'_>) -> Self {
        let Facts { role, method, target, id, revision, transport, session_id } = facts;
        let target_of = |wanted| target.filter(|_| method == wanted);
        let (tool, prompt) = (target_of(CallTool::NAME), target_of(GetPrompt::NAME));
        let operation = (method == CallTool::NAME).then_some("execute_tool");
        let span = tracing::info_span!(
            target: "mcp",
            "mcp",
            otel.name = tool.or(prompt).map_or_else(|| method.to_owned(), |name| format!("{method} {name}")),
            otel.kind = match role { Role::Client => "client", Role::Server => "server" },
            otel.status_code = Empty,
            mcp.method.name = method,
            mcp.protocol.version = revision.as_str(),
            mcp.resource.uri = target_of(ReadResource::NAME),
            mcp.session.id = session_id.map(digest),
            gen_ai.operation.name = operation,
            gen_ai.tool.name = tool,
            gen_ai.prompt.name = prompt,
            jsonrpc.request.id = id.map(|id| excerpt(&id.to_string()).to_string()),
            network.transport = transport,
            network.protocol.name = (transport == "tcp").then_some("http"),
            "error.type" = Empty,
            rpc.response.status_code = Empty,
        );
        let labels = [
            ("mcp.method.name", Some(method)),
            ("mcp.protocol.version", Some(revision.as_str())),
            ("network.transport", Some(transport)),
            ("gen_ai.operation.name", operation),
            ("gen_ai.tool.name", tool),
            ("gen_ai.prompt.name", prompt),
        ];
        let labels = labels.into_iter().filter_map(|(key, value)| Some(Label::new(key, value?.to_owned()))).collect();
        // Being dropped is how a listen stream usually ends.
        let failure = (method != SubscriptionsListen::NAME).then_some(Failure::Kind("cancelled"));
        Self { span, role, labels, started: Instant::now(), failure }
    }

    pub(super) fn end(mut self, failure: Option<Failure>) {
        self.failure = failure;
    }

    fn note(&mut self, key: &'static str, value: Cow<'static, str>) {
        self.span.record(key, &*value);
        self.labels.push(Label::new(key, value));
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        if self.failure.is_some() {
            self.span.record("otel.status_code", "error");
        }
        match self.failure.take() {
            Some(Failure::Code(code)) => {
                self.note("error.type", code.clone().into());
                self.note("rpc.response.status_code", code.into());
            }
            Some(Failure::Kind(kind)) => self.note("error.type", kind.into()),
            None => {}
        }
        let metric = match self.role {
            Role::Client => "mcp.client.operation.duration",
            Role::Server => "mcp.server.operation.duration",
        };
        let elapsed = self.started.elapsed();
        tracing::debug!(target: "mcp", parent: &self.span, ?elapsed, "ended");
        metrics::histogram!(metric, std::mem::take(&mut self.labels)).record(elapsed);
    }
}

/// Whoever holds a session id can act in that session, so a log gets only something that stands for it.
fn digest(session_id: &str) -> String {
    let mut hasher = DefaultHasher::new();
    session_id.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
