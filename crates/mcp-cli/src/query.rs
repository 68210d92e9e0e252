//! The commands that ask a server something and print the answer.

use std::path::Path;

use clap::ValueEnum;
use mcp_core::Error;
use mcp_core::client::{Change, Client};
use mcp_core::json::{JsonObject, RawJson};
use mcp_core::jsonrpc::ErrorCode;
use mcp_core::schema::check_spelling;
use mcp_core::types::{CallToolResult, ResourceContents, SubscriptionFilter};
use serde::Serialize;
use serde_json::json;

use crate::arguments::Arguments;
use crate::cli::{Kind, Query};
use crate::failure::{Failure, Result};
use crate::output::{line, note, print, print_json, print_json_text};
use crate::show;
use crate::terminal::{clear_progress, show_progress};

pub(crate) async fn run(client: &Client, query: Query, arguments: Arguments, json: bool) -> Result<()> {
    match query {
        Query::Info { .. } => emit(&*client.server(), show::info, json),
        Query::List { kind, .. } => list(client, kind, json).await,
        Query::Call { tool, .. } => call(client, &tool, arguments, json).await,
        Query::Prompt { prompt, .. } => get_prompt(client, &prompt, arguments.untyped(), json).await,
        Query::Read { uri, output, .. } => {
            let result = client.read_resource(uri).on_progress(show_progress).await?;
            output.map_or_else(|| emit(&result, show::resource, json), |path| save(&result.contents, &path))
        }
        Query::Listen { uris, count, .. } => listen(client, uris, count, json).await,
    }
}

fn emit<T: Serialize>(result: &T, show: fn(&T) -> String, json: bool) -> Result<()> {
    clear_progress();
    if json {
        return print_json(result);
    }
    Some(show(result)).filter(|text| !text.is_empty()).map_or(Ok(()), print)
}

async fn list(client: &Client, only: Option<Kind>, json: bool) -> Result<()> {
    let offers = &client.server().capabilities;
    let is_offered = |kind: &Kind| match kind {
        Kind::Tools => offers.tools.is_some(),
        Kind::Prompts => offers.prompts.is_some(),
        Kind::Resources | Kind::Templates => offers.resources.is_some(),
    };
    let mut lists = Vec::new();
    let mut tables = Vec::new();
    for &kind in Kind::value_variants().iter().filter(|kind| only.map_or(is_offered(kind), |only| only == **kind)) {
        let (name, items, table) = match fetch(client, kind).await {
            // Many servers have resources and no method for templates.
            Err(error) if only.is_none() && error.code() == Some(ErrorCode::METHOD_NOT_FOUND) => continue,
            fetched => fetched?,
        };
        lists.push(format!(r#""{name}":{items}"#));
        tables.extend(table);
    }
    match (json, tables.is_empty()) {
        (true, _) => print_json_text(&format!("{{{}}}", lists.join(","))),
        (false, false) => print(tables.join("\n")),
        (false, true) => {
            note("The server lists nothing.");
            Ok(())
        }
    }
}

/// A list's name in the protocol, its items as JSON text, and its table unless it is empty.
async fn fetch(client: &Client, kind: Kind) -> mcp_core::Result<(&'static str, RawJson, Option<String>)> {
    fn both<T: Serialize>(name: &str, items: Vec<T>, table: fn(&[T]) -> String) -> (&str, RawJson, Option<String>) {
        let encoded = RawJson::new(&items).expect("the protocol's types always encode");
        (name, encoded, (!items.is_empty()).then(|| table(&items)))
    }
    Ok(match kind {
        Kind::Tools => both("tools", client.list_tools().await?, show::tools),
        Kind::Prompts => both("prompts", client.list_prompts().await?, show::prompts),
        Kind::Resources => both("resources", client.list_resources().await?, show::resources),
        Kind::Templates => both("resourceTemplates", client.list_resource_templates().await?, show::templates),
    })
}

async fn call(client: &Client, tool: &str, arguments: Arguments, json: bool) -> Result<()> {
    let known = match arguments.is_empty() {
        true => None,
        false if arguments.need_schema() => client.tool(tool).await?,
        // JSON can be sent as it is, also to a server whose list fails.
        false => client.tool(tool).await.unwrap_or_default(),
    };
    let schema = known.map(|known| known.input_schema).unwrap_or_default();
    let arguments = arguments.typed(&json!(schema));
    check_names(&schema, &arguments)?;
    let outcome = client.call(tool, arguments).on_progress(show_progress).await;
    // The tool has run, so what it returned is shown even if it breaks its own schema.
    if let Err(Error::InvalidOutput { result, .. }) = &outcome {
        emit(&**result, show::tool_result, json)?;
    }
    let result: CallToolResult = outcome?;
    match (result.is_error == Some(true), json) {
        (false, _) => return emit(&result, show::tool_result, json),
        (true, true) => emit(&result, show::tool_result, json)?,
        (true, false) => note(format!("mcpctl: the tool failed: {}", show::tool_result(&result))),
    }
    Err(Failure::Tool)
}

async fn get_prompt(client: &Client, name: &str, arguments: JsonObject, json: bool) -> Result<()> {
    if !arguments.is_empty()
        && let Ok(prompts) = client.list_prompts().await
        && let Some(prompt) = prompts.into_iter().find(|prompt| prompt.name == name)
    {
        let declared = prompt.arguments.into_iter().flatten().map(|argument| (argument.name, json!({})));
        let schema = JsonObject::from_iter([("properties".into(), declared.collect())]);
        check_names(&schema, &arguments)?;
    }
    let result = client.get_prompt(name, arguments).on_progress(show_progress).await?;
    emit(&result, show::prompt, json)
}

/// Many servers ignore a name that they do not know, and would go ahead without the argument.
fn check_names(schema: &JsonObject, arguments: &JsonObject) -> Result<()> {
    check_spelling(schema, &json!(arguments).to_string()).map_err(|error| Failure::Usage(error.to_string()))
}

fn save(contents: &[ResourceContents], path: &Path) -> Result<()> {
    let bytes = match contents {
        [ResourceContents::Text(text)] => text.text.clone().into_bytes(),
        [ResourceContents::Blob(blob)] => blob.to_bytes().map_err(Error::from)?,
        _ => {
            return Err(
                format!("the resource is not one text or blob, but {} parts; use --json", contents.len()).into()
            );
        }
    };
    Ok(std::fs::write(path, bytes).map_err(|error| format!("cannot write {}: {error}", path.display()))?)
}

async fn listen(client: &Client, uris: Vec<String>, count: Option<u64>, json: bool) -> Result<()> {
    let mut filter = SubscriptionFilter::default().with_tools_list_changed(true);
    filter = filter.with_prompts_list_changed(true).with_resources_list_changed(true);
    filter.resource_subscriptions = Some(uris.clone()).filter(|uris| !uris.is_empty());
    let mut changes = client.listen(filter).await?;
    let accepted = changes.accepted();
    let watched = accepted.resource_subscriptions.clone().unwrap_or_default();
    let refused = |what: &str| Err(Failure::Refused(format!("the server does not report changes{what}")));
    if let Some(uri) = uris.iter().find(|uri| !watched.contains(uri)) {
        return refused(&format!(" to {uri}"));
    }
    let lists = [
        ("tools", accepted.tools_list_changed),
        ("prompts", accepted.prompts_list_changed),
        ("resources", accepted.resources_list_changed),
    ];
    let lists = lists.into_iter().filter(|(_, reported)| *reported == Some(true)).map(|(name, _)| name.to_owned());
    match lists.chain(uris).collect::<Vec<_>>().join(", ") {
        subjects if subjects.is_empty() => return refused(""),
        subjects => note(format!("Listening to {subjects}.")),
    }
    for _ in 0..count.unwrap_or(u64::MAX) {
        let Some(change) = changes.next().await else { break };
        let (kind, uri) = match change? {
            Change::Tools => ("tools", None),
            Change::Prompts => ("prompts", None),
            Change::Resources => ("resources", None),
            Change::Resource(uri) => ("resource", Some(uri)),
            Change::Missed => ("missed", None),
            _ => ("other", None),
        };
        match (json, uri) {
            (true, Some(uri)) => print_json(&json!({"change": kind, "uri": uri})),
            (true, None) => print_json(&json!({ "change": kind })),
            (false, Some(uri)) => print(line(format!("{kind} {uri}"))),
            (false, None) => print(kind),
        }?;
    }
    Ok(())
}
