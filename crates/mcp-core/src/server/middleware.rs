//! Code that wraps every request, and the access checks that stand between it and the handlers.

use futures_util::FutureExt;

use super::{Context, Kind, Primitive, Reply, methods};
use crate::BoxFuture;
use crate::jsonrpc::RpcError;
use crate::types::Method;
use crate::types::method::{CallTool, GetPrompt, Ping, ReadResource};

/// Wraps the handling of requests. Any `async` function or closure of the same shape is one.
///
/// ```
/// use mcp_core::jsonrpc::RpcError;
/// use mcp_core::server::{Audit, Context, Next, Server};
///
/// let server = Server::builder("orders", "1.0.0").middleware(Audit::to_stderr()).middleware(
///     async |ctx: Context, next: Next| match ctx.params().name() {
///         Some("refund") => Err(RpcError::busy("Refunds are paused")),
///         _ => next.run().await,
///     },
/// );
/// ```
///
/// A failed tool is an `Ok` reply, and the future is dropped when its caller leaves. So to record how requests end, use
/// [`Audit`](super::Audit).
pub trait Middleware: Send + Sync + 'static {
    /// Answers the request, usually by way of [`Next::run`].
    fn handle(&self, ctx: Context, next: Next) -> impl Future<Output = Result<Reply, RpcError>> + Send;

    /// Whether to [`handle`](Self::handle) this request at all. Passing one by costs nothing.
    fn applies(&self, _ctx: &Context) -> bool {
        true
    }

    /// Whether to handle the runs of a [resumed](super::Caller::resuming) call too, such as a task's. That suits what
    /// observes. What limits or refuses has already seen the request that began the call.
    fn applies_to_resumed(&self) -> bool {
        false
    }
}

impl<M, F> Middleware for M
where
    M: Fn(Context, Next) -> F + Send + Sync + 'static,
    F: Future<Output = Result<Reply, RpcError>> + Send,
{
    fn handle(&self, ctx: Context, next: Next) -> impl Future<Output = Result<Reply, RpcError>> + Send {
        self(ctx, next)
    }
}

/// The rest of the middleware, and then the handler.
#[derive(Debug)]
pub struct Next {
    ctx: Context,
    layer: usize,
}

impl Next {
    /// Goes on with the request. Dropping the future cancels the handler.
    pub async fn run(self) -> Result<Reply, RpcError> {
        let Self { ctx, layer } = self;
        let settings = &ctx.server().0.settings;
        for layer in layer..=settings.middleware.len() {
            if layer == settings.first_inner_layer && ctx.caller().resumed.is_none() {
                admit(&ctx)?;
                if ctx.server().checks_dynamic_entries() {
                    Box::pin(admit_dynamic(&ctx)).await?;
                }
            }
            if let Some(Layer(middleware)) = settings.middleware.get(layer).filter(|one| one.0.applies(&ctx)) {
                return middleware.handle(ctx.clone(), Self { ctx: ctx.clone(), layer: layer + 1 }).await;
            }
        }
        methods::answer(&ctx).await
    }

    pub(super) fn outermost(ctx: Context) -> Self {
        Self { ctx, layer: 0 }
    }
}

fn admit(ctx: &Context) -> Result<(), RpcError> {
    // A busy server must not be taken for a dead one.
    if ctx.principal().is_some() && ctx.method() != Ping::NAME {
        ctx.server().0.rate.admit(ctx.principal())?;
    }
    let Some(primitive) = ctx.primitive() else { return Ok(()) };
    if !ctx.can_see(primitive) {
        return Err(methods::not_found(ctx));
    }
    ctx.require_scopes(primitive.scopes())?;
    ctx.caller().guard.map_or(Ok(()), |guard| guard(ctx))
}

/// Checks a call, get or read against what the dynamic handlers list.
async fn admit_dynamic(ctx: &Context) -> Result<(), RpcError> {
    let (kind, key) = match ctx.method() {
        CallTool::NAME => (Kind::Tool, ctx.params().name()),
        GetPrompt::NAME => (Kind::Prompt, ctx.params().name()),
        ReadResource::NAME => (Kind::Resource, ctx.params().uri()),
        _ => return Ok(()),
    };
    let is_allowed = match key {
        // A dynamic list may have entries that a registered template serves.
        Some(uri) if kind == Kind::Resource => ctx.allowed_dynamic_uris(&[uri]).await?.contains(uri),
        Some(_) if ctx.primitive().is_some() => true,
        Some(name) => ctx.may_use_dynamic(kind, name).await?,
        None => false,
    };
    if is_allowed { Ok(()) } else { Err(methods::not_found(ctx)) }
}

impl Context {
    /// Whether its policies and every [filter](super::ServerBuilder::filter) let this caller see `primitive`.
    pub fn can_see(&self, primitive: &Primitive) -> bool {
        primitive.policies.iter().all(|allows| self.principal().map_or(self.caller().trusted, &**allows))
            && self.server().0.settings.filters.iter().all(|allows| allows(self, primitive))
    }

    /// Fails unless the caller holds all of `scopes`. Over HTTP the failure invites the client to step up.
    pub fn require_scopes(&self, scopes: &[impl AsRef<str>]) -> Result<(), RpcError> {
        let holds = |scope: &str| self.principal().map_or(self.caller().trusted, |who| who.has_scope(scope));
        let scopes = scopes.iter().map(AsRef::as_ref);
        if scopes.clone().all(holds) { Ok(()) } else { Err(RpcError::insufficient_scope(scopes)) }
    }
}

pub(super) struct Layer(Box<dyn Erased>);

impl Layer {
    pub(super) fn new(middleware: impl Middleware) -> Self {
        Self(Box::new(middleware))
    }
}

trait Erased: Send + Sync {
    fn applies(&self, ctx: &Context) -> bool;

    fn handle(&self, ctx: Context, next: Next) -> BoxFuture<'_, Result<Reply, RpcError>>;
}

impl<M: Middleware> Erased for M {
    fn applies(&self, ctx: &Context) -> bool {
        (ctx.caller().resumed.is_none() || self.applies_to_resumed()) && Middleware::applies(self, ctx)
    }

    fn handle(&self, ctx: Context, next: Next) -> BoxFuture<'_, Result<Reply, RpcError>> {
        Middleware::handle(self, ctx, next).boxed()
    }
}
