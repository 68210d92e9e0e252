//! The server's side. It is the outermost middleware of every host, and is skipped while nobody listens.

use std::cell::Cell;

use mcp_core::jsonrpc::RpcError;
use mcp_core::server::{Context, Middleware, Next, Observation, Observed, Observer, Primitive, Reply};
use metrics::IntoF64;
use tracing::{Instrument, Level};

use super::OTHER;
use super::operation::{Facts, Failure, Operation, Role};

pub(crate) struct ServerTelemetry;

impl Middleware for ServerTelemetry {
    fn applies(&self, _: &Context) -> bool {
        is_wanted()
    }

    fn applies_to_resumed(&self) -> bool {
        true
    }

    async fn handle(&self, ctx: Context, next: Next) -> Result<Reply, RpcError> {
        let operation = Operation::begin(Facts {
            role: Role::Server,
            method: if ctx.has_known_method() { ctx.method() } else { OTHER },
            // For a resource this is the template, because what it matched are arguments.
            target: ctx.primitive().map(Primitive::key),
            id: Some(ctx.request_id()),
            revision: ctx.revision(),
            transport: ctx.transport(),
            session_id: ctx.session_id(),
        });
        #[cfg(feature = "opentelemetry")]
        super::propagation::extract(ctx.params(), &operation.span);
        let reply = next.run().instrument(operation.span.clone()).await;
        operation.end(match &reply {
            Ok(reply) => reply.is_tool_error().then_some(Failure::Kind("tool_error")),
            Err(error) => Some(Failure::Code(error.code.to_string())),
        });
        reply
    }
}

/// For notifications and asks. In those that it sends, the server has the part of a client.
pub(crate) const OBSERVER: Observer = Observer(|message| is_wanted().then(|| observe(message)));

fn observe(Observed { method, is_sent, revision, transport, session_id }: Observed<'_>) -> Observation {
    let (role, method) = (if is_sent { Role::Client } else { Role::Server }, method.unwrap_or(OTHER));
    // An ask's id lets its holder answer it, and a client could make up error codes without end.
    let operation = Operation::begin(Facts { role, method, target: None, id: None, revision, transport, session_id });
    Box::new(|error| operation.end(error.map(|_| Failure::Kind("client_error"))))
}

fn is_wanted() -> bool {
    tracing::span_enabled!(target: "mcp", Level::INFO) || has_recorder()
}

/// `metrics` cannot be asked this. Its stand-in for a missing recorder has no size, and never looks at a value.
fn has_recorder() -> bool {
    struct Probe<'a>(&'a Cell<bool>);

    impl IntoF64 for Probe<'_> {
        fn into_f64(self) -> f64 {
            self.0.set(true);
            0.0
        }
    }

    metrics::with_recorder(|recorder| size_of_val(recorder) > 0) || {
        let looked = Cell::new(false);
        metrics::histogram!("mcp.server.operation.duration").record_many(Probe(&looked), 0);
        looked.get()
    }
}
