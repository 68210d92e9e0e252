use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use mcp_core::Revision;
use mcp_core::client::{Client, ClientBuilder};
use mcp_core::server::{Context, Limits, Next, NoArguments, Server, ServerBuilder, ServerTool, ToolError, ToolOutput};
use mcp_core::transport::in_memory;
use mcp_proxy::Proxy;

pub(crate) const MODERN: Revision = Revision::LATEST;
pub(crate) const LEGACY: Revision = Revision::LATEST_LEGACY;

/// The host's revision, and upstream's.
pub(crate) type Eras = (Revision, Revision);
pub(crate) const PAIRINGS: [Eras; 4] = [(LEGACY, MODERN), (MODERN, LEGACY), (LEGACY, LEGACY), (MODERN, MODERN)];

pub(crate) fn host() -> ClientBuilder {
    Client::builder("host", "2.0.0")
}

pub(crate) fn upstream() -> ServerBuilder {
    Server::builder("upstream", "3.0.0")
}

pub(crate) fn tool<T: ToolOutput<M> + Send + 'static, M: 'static, F>(
    name: &str,
    handler: impl Fn(Context) -> F + Send + Sync + 'static,
) -> ServerTool
where
    F: Future<Output = Result<T, ToolError>> + Send + 'static,
{
    ServerTool::new(name, move |_: NoArguments, ctx| handler(ctx))
}

pub(crate) struct Rig {
    pub(crate) host: Client,
    pub(crate) upstream: Server,
    calls: Arc<AtomicUsize>,
}

impl Rig {
    pub(crate) async fn new(eras: Eras, host: ClientBuilder, upstream: ServerBuilder) -> Self {
        Self::limited(eras, host, upstream, |_| ()).await
    }

    /// `limits` changes those of the proxy.
    pub(crate) async fn limited(
        eras: Eras,
        host: ClientBuilder,
        upstream: ServerBuilder,
        limits: fn(&mut Limits),
    ) -> Self {
        eprintln!("host and upstream: {eras:?}");
        let calls = Arc::<AtomicUsize>::default();
        let counter = calls.clone();
        let count = move |ctx: Context, next: Next| {
            let starts_call = ctx.method() == "tools/call" && !ctx.params().carries_input();
            counter.fetch_add(starts_call.into(), Ordering::Relaxed);
            next.run()
        };
        let upstream = upstream.revisions([eras.1]).middleware(count).build().unwrap();
        let ((host_end, front), (back, server_end), server) = (in_memory(), in_memory(), upstream.clone());
        tokio::spawn(async move { server.serve(server_end).await });
        tokio::spawn(Proxy::new(back).unwrap().server(move |server| server.limits(limits)).serve(front));
        Self { host: host.revision(eras.0).connect(host_end).await.unwrap(), upstream, calls }
    }

    /// How many tool calls upstream has been asked to start.
    pub(crate) fn calls(&self) -> usize {
        self.calls.load(Ordering::Relaxed)
    }
}

/// On a paused clock, this fails at once if `future` is stuck.
pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(std::time::Duration::from_secs(30), future).await.expect("it did not happen")
}
