//! The tool definitions that a client knows, which it needs for `Mcp-Param-*` headers and to check output.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::Client;
use super::request::raw;
use crate::error::printable;
use crate::json::{self, DecodeError, RawJson};
use crate::schema::{Checker, HeaderParam, SchemaError, header_params};
use crate::types::{CallToolResult, Tool};
use crate::util::lock;
use crate::{Error, Result, Revision};

/// Single pages only ever add definitions, so past this many the client starts over.
const MAX_LISTED: usize = 100_000;

#[derive(Default)]
pub(super) struct Catalog {
    tools: Mutex<Tools>,
    /// Whether the whole list was asked for since it last changed.
    is_current: AtomicBool,
    /// Counts the whole lists that were fetched to learn definitions.
    listings: AtomicU64,
    listing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Tools {
    listed: HashMap<String, Arc<KnownTool>>,
    added: HashMap<String, Arc<KnownTool>>,
    /// Tools that answered calls although listing gave no definition. They are not looked for at every call.
    unlisted: HashSet<String>,
}

pub(super) struct KnownTool {
    /// As text it takes a tenth of the memory, and most definitions are never needed.
    definition: RawJson,
    /// `None` if it was listed over a connection that mirrors no arguments.
    pub(super) header_params: Option<Vec<HeaderParam>>,
    /// `None` within if the tool has no output schema.
    output: OnceLock<Option<Result<Checker, SchemaError>>>,
}

impl Catalog {
    pub(super) fn get(&self, name: &str) -> Option<Arc<KnownTool>> {
        let tools = lock(&self.tools);
        tools.listed.get(name).or_else(|| tools.added.get(name)).cloned()
    }

    pub(super) fn listings(&self) -> u64 {
        self.listings.load(Ordering::Relaxed)
    }

    pub(super) fn mark_stale(&self) {
        self.is_current.store(false, Ordering::Relaxed);
        lock(&self.tools).unlisted.clear();
    }

    /// Forgets the tools that a whole list no longer has.
    pub(super) fn keep_only(&self, whole_list: &[Tool]) {
        let names: HashSet<_> = whole_list.iter().map(|tool| &tool.name).collect();
        lock(&self.tools).listed.retain(|name, _| names.contains(name));
        self.is_current.store(true, Ordering::Relaxed);
    }

    fn learn(&self, tool: &Tool, needs_headers: bool) -> Result<(), SchemaError> {
        let definition = raw(tool);
        let is_same = |known: &Arc<KnownTool>| {
            known.definition.as_str() == definition.as_str() && known.header_params.is_some() == needs_headers
        };
        if lock(&self.tools).listed.get(&tool.name).is_some_and(is_same) {
            return Ok(());
        }
        let header_params = needs_headers.then(|| header_params(&tool.input_schema)).transpose()?;
        let known = Arc::new(KnownTool { definition, header_params, output: OnceLock::new() });
        let listed = &mut lock(&self.tools).listed;
        if listed.len() >= MAX_LISTED {
            listed.clear();
        }
        listed.insert(tool.name.clone(), known);
        Ok(())
    }
}

impl Client {
    /// The definition of a tool. The tools are listed first if it is unknown, or if they are known to have changed.
    pub async fn tool(&self, name: &str) -> Result<Option<Tool>> {
        let catalog = &self.0.setup.catalog;
        let listings = catalog.listings();
        let is_known = catalog.is_current.load(Ordering::Relaxed) && catalog.get(name).is_some();
        if !is_known && !lock(&catalog.tools).added.contains_key(name) {
            self.relist_tools(listings).await?;
        }
        Ok(catalog.get(name).and_then(|known| known.definition()))
    }

    /// Supplies a definition, so that calls to the tool need no list. One that the server lists takes its place.
    pub fn add_known_tool(&self, tool: Tool) -> Result<()> {
        let header_params = header_params(&tool.input_schema).map_err(|error| Error::Setup(error.to_string()))?;
        let known = KnownTool { definition: raw(&tool), header_params: Some(header_params), output: OnceLock::new() };
        lock(&self.0.setup.catalog.tools).added.insert(tool.name, Arc::new(known));
        Ok(())
    }

    /// Takes back a definition that was supplied.
    pub fn remove_known_tool(&self, name: &str) {
        lock(&self.0.setup.catalog.tools).added.remove(name);
    }

    /// Takes back every definition that was supplied.
    pub fn clear_known_tools(&self) {
        lock(&self.0.setup.catalog.tools).added.clear();
    }

    /// Remembers `tools`. Over modern HTTP, those whose headers cannot be sent are left out, as the protocol demands.
    pub(super) fn learn_tools(&self, tools: &mut Vec<Tool>) {
        let link = self.current_link();
        let needs_headers = link.connection.is_http() && link.server.revision.is_modern();
        tools.retain(|tool| {
            let learned = self.0.setup.catalog.learn(tool, needs_headers);
            learned
                .inspect_err(|why| tracing::warn!("left out the tool {}: {}", printable(&tool.name), printable(why)))
                .is_ok()
        });
    }

    /// Fetches the tools anew, unless another caller has since `listings` was read.
    pub(super) async fn relist_tools(&self, listings: u64) -> Result<()> {
        let setup = &self.0.setup;
        let relist = async {
            let _only_one = setup.catalog.listing.lock().await;
            if setup.catalog.listings() == listings {
                self.list_tools_from(true).await?;
                setup.catalog.listings.fetch_add(1, Ordering::Relaxed);
            }
            Ok(())
        };
        setup.clock.within(setup.limits.timeout, relist).await
    }

    pub(super) async fn check_output(&self, name: &str, result: &CallToolResult) -> Result<()> {
        let setup = &self.0.setup;
        if !setup.validates_output || result.is_error == Some(true) {
            return Ok(());
        }
        let listings = setup.catalog.listings();
        let needs_list = match setup.catalog.get(name) {
            Some(known) => known.check(result).is_err(),
            None => result.structured_content.is_some() && !lock(&setup.catalog.tools).unlisted.contains(name),
        };
        if !needs_list || self.revision() < Revision::V2025_06_18 {
            return Ok(());
        }
        // The definition is missing, or may be out of date. The tool has run, so a list that fails must not lose its
        // result, nor hold up every later call.
        let relisted = Box::pin(setup.clock.within(setup.limits.probe_timeout, self.relist_tools(listings))).await;
        if let Err(error) = relisted {
            tracing::warn!("could not list the tools to check their output: {error}");
        }
        let Some(known) = setup.catalog.get(name) else {
            lock(&setup.catalog.tools).unlisted.insert(name.to_owned());
            return Ok(());
        };
        known.check(result).map_err(|problem| Error::InvalidOutput { problem, result: Box::new(result.clone()) })
    }
}

impl KnownTool {
    fn definition(&self) -> Option<Tool> {
        json::decode_own(self.definition.as_str()).ok()
    }

    fn check(&self, result: &CallToolResult) -> Result<(), DecodeError> {
        let compile = || self.definition()?.output_schema.map(Checker::for_schema);
        let Some(checker) = self.output.get_or_init(compile) else { return Ok(()) };
        let output =
            result.structured_content.as_ref().ok_or_else(|| DecodeError::new("structuredContent", "missing"))?;
        match checker {
            Ok(checker) => checker.check_json(output),
            Err(unusable) => Err(DecodeError::new("outputSchema", unusable.to_string())),
        }
    }
}
