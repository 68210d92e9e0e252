//! Prompts, resources, and changes to what the server offers.

use std::time::Duration;

use mcp::json::JsonObject;
use mcp::jsonrpc::RpcError;
use mcp::prelude::*;
use mcp::server::{Edits, Kind, ServerBuilder};
use mcp::types::method::{ListResources, ReadResource};
use mcp::types::{ListResourcesResult, ReadResourceParams, ReadResourceResult, Resource, ResourceLink};
use serde::Deserialize;

use super::Tally;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Language {
    Python,
    Ruby,
    Rust,
}

/// Asks for a review.
#[mcp_prompt(title = "Review")]
async fn review(
    /// The language of the code.
    language: Language,
    #[mcp(complete = files)] file: String,
    depth: Option<u32>,
) -> String {
    format!("Review {file} as {language:?}, to depth {}.", depth.unwrap_or(1))
}

async fn files(typed: String, chosen: JsonObject, _: Context) -> Result<Vec<String>, ToolError> {
    let language = chosen.get("language").and_then(|language| language.as_str()).unwrap_or("any");
    Ok((0..150).map(|n| format!("{typed}{n}.{language}")).collect())
}

/// A conversation with content that older revisions lack.
#[mcp_prompt]
async fn recording() -> Vec<PromptMessage> {
    vec![
        PromptMessage::user(ContentBlock::audio(b"sound", "audio/wav")),
        PromptMessage::assistant(ResourceLink::new("notes://readme", "readme")),
    ]
}

/// Some text.
#[mcp_resource("notes://readme", mime_type = "text/markdown")]
async fn readme() -> &'static str {
    "Read me."
}

/// Some bytes.
#[mcp_resource("notes://logo", mime_type = "image/png")]
async fn logo() -> Vec<u8> {
    b"picture".to_vec()
}

/// How often it has been read. Clients may cache it.
#[mcp_resource("notes://reads", cache = CacheHint::private(Duration::from_secs(3600)))]
async fn reads(tally: Attached<Tally>) -> String {
    tally.bump("reads").to_string()
}

/// A page of a manual. There is no page 0.
#[mcp_resource("manuals://{language}/{page}{?find}")]
async fn manual(language: Language, page: u32, find: Option<String>) -> Option<String> {
    (page > 0).then(|| format!("{language:?} {page} {}", find.unwrap_or_default()))
}

/// Adds a tool, a prompt and a resource, all at once.
#[mcp_tool]
async fn grow(ctx: Context) -> Result<(), ToolError> {
    let handler = |NoArguments {}, _| async { Ok("new") };
    let changes = Edits::default()
        .add(ServerTool::new("sprout", handler))
        .add(ServerPrompt::new("sprout", handler))
        .add(ServerResource::new("notes://sprout", "sprout", handler));
    Ok(ctx.server().change(changes).await?)
}

/// Removes the tool that `grow` added.
#[mcp_tool]
async fn prune(ctx: Context) -> Result<(), ToolError> {
    Ok(ctx.server().remove(Kind::Tool, "sprout").await?)
}

/// Announces that a resource has changed.
#[mcp_tool]
async fn touch(uri: String, ctx: Context) -> Result<(), ToolError> {
    Ok(ctx.server().resource_updated(uri).await?)
}

/// Begins to shut the server down.
#[mcp_tool]
async fn retire(ctx: Context) {
    let server = ctx.server().clone();
    tokio::spawn(async move { server.shutdown().await });
}

/// A catalogue that is not registered: `rows://0` and `rows://1`, each on its own page.
pub(super) fn with_dynamic_resources(builder: ServerBuilder) -> ServerBuilder {
    let page = |row| ListResourcesResult::new([Resource::new(format!("rows://{row}"), format!("row {row}"))]);
    builder
        .on(ListResources, move |params: mcp::types::PaginatedParams, _| async move {
            // An empty cursor is a cursor.
            Ok(if params.cursor.is_none() { page(0).with_next_cursor("") } else { page(1) })
        })
        .on(ReadResource, |ReadResourceParams { uri, .. }, _| async move {
            let row = uri.strip_prefix("rows://").ok_or_else(|| RpcError::resource_not_found(&uri))?;
            Ok(ReadResourceResult::new([ResourceContents::text(&uri, format!("row {row}"))]))
        })
}
