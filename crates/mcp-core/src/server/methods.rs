//! Which method exists in which revision, and what answers it.

use serde_json::{Value, json};

use super::list::List;
use super::primitive::Handler;
use super::scope::scoped;
use super::{Context, Kind, Reply, change, completion, input, list};
use crate::json::{JsonObject, excerpt};
use crate::jsonrpc::RpcError;
use crate::types::Method;
use crate::types::method::*;

pub(super) async fn answer(ctx: &Context) -> Result<Reply, RpcError> {
    let exists = |revisions: std::ops::RangeInclusive<_>| revisions.contains(&ctx.revision());
    // Only calls are awaited in place. The rest are boxed, to keep this future small.
    match ctx.method() {
        CallTool::NAME | GetPrompt::NAME | ReadResource::NAME => input::run_rounds(ctx, handler_of_call(ctx)?).await,
        ListTools::NAME => Box::pin(list::answer(ctx, List::Tools)).await,
        ListPrompts::NAME => Box::pin(list::answer(ctx, List::Prompts)).await,
        ListResources::NAME => Box::pin(list::answer(ctx, List::Resources)).await,
        ListResourceTemplates::NAME => Box::pin(list::answer(ctx, List::Templates)).await,
        Complete::NAME => Box::pin(completion::answer(ctx)).await,
        Discover::NAME if exists(Discover::REVISIONS) => Reply::new(discovery(ctx)),
        SubscriptionsListen::NAME if exists(SubscriptionsListen::REVISIONS) => Box::pin(change::listen(ctx)).await,
        Initialize::NAME if exists(Initialize::REVISIONS) => Reply::new(handshake(ctx)),
        Ping::NAME if exists(Ping::REVISIONS) => Ok(Reply::empty()),
        SetLevel::NAME | Subscribe::NAME | Unsubscribe::NAME if exists(Subscribe::REVISIONS) => {
            Box::pin(change::update_session(ctx)).await
        }
        _ => Box::pin(run_custom(ctx)).await,
    }
}

impl Context {
    /// Whether the method is one of the protocol's or has a handler, and so is not just any text.
    #[doc(hidden)]
    pub fn has_known_method(&self) -> bool {
        let method = self.method();
        kind_listed_by(method).is_some()
            || method == Complete::NAME
            || is_reserved(method)
            || custom_handler(self).is_some()
    }
}

/// Whether [`ServerBuilder::on`](super::ServerBuilder::on) may not take this method.
pub(super) fn is_reserved(method: &str) -> bool {
    matches!(
        method,
        Discover::NAME
            | SubscriptionsListen::NAME
            | Initialize::NAME
            | Ping::NAME
            | SetLevel::NAME
            | Subscribe::NAME
            | Unsubscribe::NAME
    )
}

pub(super) fn kind_listed_by(method: &str) -> Option<Kind> {
    match method {
        CallTool::NAME | ListTools::NAME => Some(Kind::Tool),
        GetPrompt::NAME | ListPrompts::NAME => Some(Kind::Prompt),
        ReadResource::NAME | ListResources::NAME | ListResourceTemplates::NAME => Some(Kind::Resource),
        _ => None,
    }
}

pub(super) fn custom_handler(ctx: &Context) -> Option<&Handler> {
    let handlers = ctx.server().0.settings.methods.get(ctx.method())?;
    handlers.iter().find(|(revisions, _)| revisions.contains(&ctx.revision())).map(|(_, handler)| handler)
}

/// Runs the handler that the builder was given for this method.
pub(super) async fn run_custom(ctx: &Context) -> Result<Reply, RpcError> {
    let handler = custom_handler(ctx).ok_or_else(|| RpcError::method_not_found(ctx.method()))?;
    scoped(ctx, || handler.run(ctx)).await.map_err(|error| error.into_rpc_error())
}

fn handler_of_call(ctx: &Context) -> Result<&Handler, RpcError> {
    if !ctx.params().arguments().starts_with('{') {
        return Err(RpcError::invalid_params("Invalid params: arguments: expected an object"));
    }
    ctx.primitive().map(|primitive| &primitive.handler).or_else(|| custom_handler(ctx)).ok_or_else(|| not_found(ctx))
}

/// The same for a primitive that is hidden as for one that does not exist.
pub(super) fn not_found(ctx: &Context) -> RpcError {
    let (params, kind) = (ctx.params(), kind_listed_by(ctx.method()));
    match (kind, params.name(), params.uri()) {
        (Some(kind), ..) if !ctx.server().catalog().offers(kind) => RpcError::method_not_found(ctx.method()),
        (Some(Kind::Resource), _, Some(uri)) => RpcError::resource_not_found(uri),
        (Some(Kind::Resource), _, None) => RpcError::invalid_params("Invalid params: uri: expected a string"),
        (Some(kind), Some(name), _) => RpcError::invalid_params(format!("Unknown {kind}: {}", excerpt(name))),
        _ => RpcError::invalid_params("Invalid params: name: expected a string"),
    }
}

fn discovery(ctx: &Context) -> JsonObject {
    let mut result = introduction(ctx);
    result.insert("supportedVersions".into(), json!(ctx.server().revisions()));
    result
}

fn handshake(ctx: &Context) -> JsonObject {
    let mut result = introduction(ctx);
    result.insert("protocolVersion".into(), json!(ctx.revision()));
    result.insert("serverInfo".into(), json!(ctx.server().info()));
    result
}

fn introduction(ctx: &Context) -> JsonObject {
    let instructions = ctx.server().0.settings.instructions.as_deref().map(|text| ("instructions".into(), text.into()));
    [("capabilities".into(), capabilities(ctx).into())].into_iter().chain(instructions).collect()
}

/// Follows from what is registered, and from whether this caller could receive it.
fn capabilities(ctx: &Context) -> JsonObject {
    let (server, catalog) = (ctx.server(), ctx.server().catalog());
    let notified = ctx.revision().is_modern() || ctx.caller().keeper.is_some();
    let candidates = [
        ("tools", catalog.offers(Kind::Tool), json!({ "listChanged": notified })),
        ("prompts", catalog.offers(Kind::Prompt), json!({ "listChanged": notified })),
        ("resources", catalog.offers(Kind::Resource), json!({"listChanged": notified, "subscribe": notified})),
        ("completions", completion::is_offered(server, &catalog), json!({})),
        ("logging", notified, json!({})),
    ];
    let mut capabilities = JsonObject::new();
    capabilities.extend(candidates.into_iter().filter(|entry| entry.1).map(|(name, _, value)| (name.into(), value)));
    for (_, more) in server.0.settings.capabilities.iter().filter(|(revisions, _)| revisions.contains(&ctx.revision()))
    {
        merge(&mut capabilities, more);
    }
    capabilities
}

fn merge(into: &mut JsonObject, more: &JsonObject) {
    for (key, value) in more {
        match (into.get_mut(key), value) {
            (Some(Value::Object(into)), Value::Object(more)) => merge(into, more),
            _ => drop(into.insert(key.clone(), value.clone())),
        }
    }
}
