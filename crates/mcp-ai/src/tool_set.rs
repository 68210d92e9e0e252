//! The tools of several servers, as one model sees them.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::{StreamExt, future, stream};
use indexmap::IndexMap;
use mcp_apps::AppsClient;
use mcp_core::client::{Call, Client};
use mcp_core::json::excerpt;
use mcp_core::types::{CallToolResult, Tool};
use mcp_core::{Error, Result};
use serde_json::Value;

use crate::offer::Offer;
use crate::{Format, ToolCall, ToolReply};

const MOST_CONCURRENT_CALLS: usize = 16;

/// Tools under names and schemas that every provider accepts, and the servers that run them.
///
/// App-only tools are left out. The model can call only what is in the set.
#[derive(Clone, Default)]
pub struct ToolSet {
    servers: Vec<(String, Client)>,
    filter: Option<Filter>,
    edit_tool: Option<ToolEdit>,
    edit_call: Option<CallEdit>,
    pub(crate) entries: IndexMap<String, Arc<Entry>>,
    skipped: Vec<String>,
}

type Filter = Arc<dyn Fn(&str, &Tool) -> bool + Send + Sync>;
type ToolEdit = Arc<dyn Fn(&str, &mut Tool) + Send + Sync>;
type CallEdit = Arc<dyn Fn(&str, &str, Call<CallToolResult>) -> Call<CallToolResult> + Send + Sync>;

pub(crate) struct Entry {
    pub offer: Offer,
    label: String,
    client: Client,
    edit_call: Option<CallEdit>,
}

impl ToolSet {
    /// An empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// A set that takes only the tools which `keeps` approves, given a server's label and its own definition.
    pub fn filtered(keeps: impl Fn(&str, &Tool) -> bool + Send + Sync + 'static) -> Self {
        Self { filter: Some(Arc::new(keeps)), ..Self::default() }
    }

    /// Changes what the model is told of each tool that is added from now on, such as its name or description.
    /// `edit` gets the server's label and its own definition. The server is still called under its own name.
    #[must_use]
    pub fn edit_tools(self, edit: impl Fn(&str, &mut Tool) + Send + Sync + 'static) -> Self {
        Self { edit_tool: Some(Arc::new(edit)), ..self }
    }

    /// Changes each call to a tool that is added from now on, such as its timeout, `_meta` or progress handler.
    /// `edit` gets the server's label, its own name for the tool, and the call.
    #[must_use]
    pub fn edit_calls(
        self,
        edit: impl Fn(&str, &str, Call<CallToolResult>) -> Call<CallToolResult> + Send + Sync + 'static,
    ) -> Self {
        Self { edit_call: Some(Arc::new(edit)), ..self }
    }

    /// Adds a server's tools, each as `LABEL__NAME`. An empty label keeps their names.
    pub async fn add(&mut self, label: impl Into<String>, client: &Client) -> Result<()> {
        let label = label.into();
        if self.servers.iter().any(|(other, _)| *other == label) {
            return Err(Error::Setup(format!("two servers have the label {label:?}; give each its own")));
        }
        self.insert(&label, client, client.list_model_tools().await?, &IndexMap::new());
        self.servers.push((label, client.clone()));
        Ok(())
    }

    /// Lists the tools of every server again. If one of them fails, the set stays as it was.
    pub async fn refresh(&mut self) -> Result<()> {
        let lists = future::try_join_all(self.servers.iter().map(|(_, client)| client.list_model_tools())).await?;
        let before = std::mem::take(&mut self.entries);
        self.skipped.clear();
        for ((label, client), tools) in self.servers.clone().iter().zip(lists) {
            self.insert(label, client, tools, &before);
        }
        Ok(())
    }

    /// The tools as the model sees them.
    pub fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.entries.values().map(|entry| &entry.offer.tool)
    }

    /// The label of the server of the tool that the model calls `name`, and that server's own name for it.
    pub fn origin(&self, name: &str) -> Option<(&str, &str)> {
        self.entries.get(name).map(|entry| (&*entry.label, &*entry.offer.own_name))
    }

    /// Each tool whose schema no provider would take, and why. It is left out, so that the others still work.
    pub fn skipped(&self) -> &[String] {
        &self.skipped
    }

    /// The `tools` of a request.
    pub fn definitions(&self, format: Format) -> Vec<Value> {
        format.write_tools(self.tools())
    }

    /// Runs the calls in a model's [turn](Format::turn), and gives the messages that answer them. There are none
    /// when the model has finished.
    pub async fn answer(&self, format: Format, turn: &[Value]) -> Result<Vec<Value>> {
        Ok(format.write_replies(&self.call_all(&format.read_calls(turn)?).await))
    }

    /// Runs calls in order, or together if all their tools are marked read-only.
    pub async fn call_all(&self, calls: &[ToolCall]) -> Vec<ToolReply> {
        let is_read_only =
            |call: &ToolCall| self.entries.get(&call.name)?.offer.tool.annotations.as_ref()?.read_only_hint;
        let width = if calls.iter().all(|call| is_read_only(call) == Some(true)) { MOST_CONCURRENT_CALLS } else { 1 };
        let running: Vec<_> = calls.iter().map(|call| self.call(call)).collect();
        stream::iter(running).buffered(width).collect().await
    }

    /// Runs one call. A provider needs every call answered, so any failure becomes a result for the model to read.
    pub async fn call(&self, call: &ToolCall) -> ToolReply {
        call.reply(match self.entries.get(&call.name) {
            Some(entry) => entry.call(call.arguments.clone()).await,
            None => CallToolResult::error(format!("There is no tool called {}.", excerpt(&call.name))),
        })
    }

    /// A name that another server had `before` is not free: the model would send its arguments to the wrong one.
    fn insert(&mut self, label: &str, client: &Client, mut tools: Vec<Tool>, before: &IndexMap<String, Arc<Entry>>) {
        let mut seen = HashSet::new();
        tools.retain(|tool| {
            self.filter.as_ref().is_none_or(|keeps| keeps(label, tool)) && seen.insert(tool.name.clone())
        });
        for mut tool in tools {
            let own_name = tool.name.clone();
            if let Some(edit) = &self.edit_tool {
                edit(label, &mut tool);
            }
            let was_anothers = |name: &str| before.get(name).is_some_and(|entry| entry.label != label);
            match Offer::new(label, &tool, |name| self.entries.contains_key(name) || was_anothers(name)) {
                Ok(offer) => {
                    let (offer, edit_call) = (Offer { own_name, ..offer }, self.edit_call.clone());
                    let entry = Arc::new(Entry { offer, label: label.to_owned(), client: client.clone(), edit_call });
                    self.entries.insert(entry.offer.tool.name.clone(), entry);
                }
                Err(error) => {
                    tracing::warn!(server = label, tool = own_name, %error, "left a tool out");
                    self.skipped.push(format!("{own_name:?} of {label:?}: {error}"));
                }
            }
        }
    }
}

impl Entry {
    pub(crate) async fn call(&self, arguments: Value) -> CallToolResult {
        let Value::Object(arguments) = arguments else {
            return CallToolResult::error("The arguments must be one complete JSON object. The tool did not run.");
        };
        let mut call = self.client.call(&self.offer.own_name, self.offer.restore(arguments));
        if let Some(edit) = &self.edit_call {
            call = edit(&self.label, &self.offer.own_name, call);
        }
        call.await.unwrap_or_else(|error| {
            tracing::warn!(server = self.label, tool = self.offer.own_name, %error, "a tool call failed");
            CallToolResult::error(match error {
                Error::Protocol(_) | Error::InvalidOutput { .. } => error.to_string(),
                // The others can hold a server's standard error, addresses or credentials.
                _ => "No result came from the tool's server. The tool may have run all the same.".to_owned(),
            })
        })
    }
}

impl std::fmt::Debug for ToolSet {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_set().entries(self.entries.keys()).finish()
    }
}
