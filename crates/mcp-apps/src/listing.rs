//! The list of tools as a client without views gets it.

use mcp_core::jsonrpc::RpcError;
use mcp_core::server::{Context, Middleware, Next, Reply};
use mcp_core::types::method::ListTools;
use mcp_core::types::{CacheScope, Method};
use serde_json::{Value, json};

use crate::tool::allows;
use crate::{AppsContext, META_KEY};

/// It edits the page, where a filter would make every list and every resource of the server private.
pub(crate) struct ByCapability;

impl Middleware for ByCapability {
    fn applies(&self, ctx: &Context) -> bool {
        ctx.method() == ListTools::NAME
    }

    async fn handle(&self, ctx: Context, next: Next) -> Result<Reply, RpcError> {
        let mut page = match next.run().await? {
            Reply::Encoded(page) => page.to_object(),
            Reply::Other(page) => page,
            other => return Ok(other),
        };
        if !ctx.shows_views()
            && let Some(Value::Array(tools)) = page.get_mut("tools")
        {
            tools.retain_mut(|tool| take_ui(tool).is_none_or(|ui| allows(&ui, "model")));
        }
        // A shared cache would give one kind of host the other's list.
        page.insert("cacheScope".into(), json!(CacheScope::Private));
        Ok(Reply::Other(page))
    }
}

fn take_ui(tool: &mut Value) -> Option<Value> {
    let meta = tool.get_mut("_meta")?.as_object_mut()?;
    let ui = meta.shift_remove(META_KEY);
    if meta.is_empty() {
        tool.as_object_mut()?.shift_remove("_meta");
    }
    ui
}
