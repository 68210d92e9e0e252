//! What each end is told about the other. Tasks are left out both ways, since the proxy follows them itself.

use mcp_core::Revision;
use mcp_core::client::ClientExtension;
use mcp_core::json::JsonObject;
use mcp_core::types::{ClientCapabilities, Implementation, ServerCapabilities};
use mcp_tasks::FollowTasks;

/// How the host described itself in its first request.
pub(crate) struct Host {
    pub(crate) info: Option<Implementation>,
    pub(crate) capabilities: ClientCapabilities,
}

/// The client has a handler for every kind of input, but declares only what the host can answer.
impl ClientExtension for Host {
    fn declare(&self, capabilities: &mut ClientCapabilities, revision: Revision) {
        *capabilities = of_host(&self.capabilities, revision);
    }
}

/// The name of an end that gives none.
pub(crate) fn own_name() -> Implementation {
    Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
}

/// The host's capabilities, for an upstream server that speaks `revision`.
pub(crate) fn of_host(host: &ClientCapabilities, revision: Revision) -> ClientCapabilities {
    let mut mirrored = host.clone();
    remove_tasks(&mut mirrored.extensions, &mut mirrored.extra);
    if let Some(roots) = mirrored.roots.as_mut().filter(|_| revision.is_modern()) {
        roots.list_changed = None;
    }
    FollowTasks.declare(&mut mirrored, revision);
    mirrored
}

pub(crate) fn of_upstream(upstream: &ServerCapabilities) -> ServerCapabilities {
    let mut mirrored = upstream.clone();
    remove_tasks(&mut mirrored.extensions, &mut mirrored.extra);
    mirrored
}

fn remove_tasks(extensions: &mut Option<JsonObject>, extra: &mut JsonObject) {
    extra.remove("tasks");
    extensions.take_if(|extensions| {
        extensions.remove(mcp_tasks::EXTENSION_ID);
        extensions.is_empty()
    });
}
