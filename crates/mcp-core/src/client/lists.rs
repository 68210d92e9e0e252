//! The four lists, a page at a time or whole.

use std::collections::HashSet;

use super::{Call, Client};
use crate::json::{GROWTH, JsonObject};
use crate::jsonrpc::ErrorCode;
use crate::types::method::{ListPrompts, ListResourceTemplates, ListResources, ListTools};
use crate::types::{
    ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, Method, PaginatedParams,
    Prompt, Resource, ResourceTemplate, Tool,
};
use crate::{Error, Result};

/// How to read the pages of one list. See [`Client::list_all`].
#[derive(Debug)]
pub struct Pages<R, T> {
    /// Gives the items of a page, and its `nextCursor`.
    pub split: fn(R) -> (Vec<T>, Option<String>),
    /// Gives what tells an item from the others.
    pub key: fn(&T) -> &str,
}

impl Client {
    /// Every tool.
    pub async fn list_tools(&self) -> Result<Vec<Tool>> {
        self.list_tools_from(false).await
    }

    /// Every prompt.
    pub async fn list_prompts(&self) -> Result<Vec<Prompt>> {
        let pages = Pages::<ListPromptsResult, Prompt> { split: |it| (it.prompts, it.next_cursor), key: |it| &it.name };
        self.list_all(ListPrompts, JsonObject::new(), pages).await
    }

    /// Every resource that has a fixed URI.
    pub async fn list_resources(&self) -> Result<Vec<Resource>> {
        let split = |page: ListResourcesResult| (page.resources, page.next_cursor);
        self.list_all(ListResources, JsonObject::new(), Pages::<_, Resource> { split, key: |resource| &resource.uri })
            .await
    }

    /// Every resource template.
    pub async fn list_resource_templates(&self) -> Result<Vec<ResourceTemplate>> {
        let split = |page: ListResourceTemplatesResult| (page.resource_templates, page.next_cursor);
        let pages = Pages::<_, ResourceTemplate> { split, key: |template| &template.uri_template };
        self.list_all(ListResourceTemplates, JsonObject::new(), pages).await
    }

    /// Every item of any paged method, such as an extension's. Each request has `params` and its cursor.
    pub async fn list_all<M: Method, T>(
        &self,
        _method: M,
        params: JsonObject,
        pages: Pages<M::Result, T>,
    ) -> Result<Vec<T>> {
        self.list::<M, T>(&params, pages, false).await
    }

    /// One page of tools: the first, or the one at an earlier page's `next_cursor`.
    pub fn list_tools_page(&self, cursor: Option<String>) -> Call<ListToolsResult> {
        self.request(ListTools, page_at(cursor))
    }

    /// One page of prompts.
    pub fn list_prompts_page(&self, cursor: Option<String>) -> Call<ListPromptsResult> {
        self.request(ListPrompts, page_at(cursor))
    }

    /// One page of resources.
    pub fn list_resources_page(&self, cursor: Option<String>) -> Call<ListResourcesResult> {
        self.request(ListResources, page_at(cursor))
    }

    /// One page of resource templates.
    pub fn list_resource_templates_page(&self, cursor: Option<String>) -> Call<ListResourceTemplatesResult> {
        self.request(ListResourceTemplates, page_at(cursor))
    }

    pub(super) async fn list_tools_from(&self, fresh: bool) -> Result<Vec<Tool>> {
        let split = |page: ListToolsResult| (page.tools, page.next_cursor);
        let mut tools =
            self.list::<ListTools, Tool>(&JsonObject::new(), Pages { split, key: |tool| &tool.name }, fresh).await?;
        self.learn_tools(&mut tools);
        self.0.setup.catalog.keep_only(&tools);
        Ok(tools)
    }

    async fn list<M: Method, T>(&self, params: &JsonObject, pages: Pages<M::Result, T>, fresh: bool) -> Result<Vec<T>> {
        match self.walk::<M, T>(params, &pages, fresh).await {
            // A cursor went stale, in the cache or because the list changed under us.
            Err(error) if error.code() == Some(ErrorCode::INVALID_PARAMS) => {
                self.walk::<M, T>(params, &pages, true).await
            }
            outcome => outcome,
        }
    }

    async fn walk<M: Method, T>(
        &self,
        params: &JsonObject,
        pages: &Pages<M::Result, T>,
        mut fresh: bool,
    ) -> Result<Vec<T>> {
        let limits = self.0.setup.limits;
        let (mut items, mut cursors, mut cursor, mut bytes) = (Vec::new(), HashSet::new(), None, 0);
        let (mut known, mut indexed) = (HashSet::new(), 0);
        for _ in 0..limits.max_pages {
            let call = self.request_raw(M::NAME, PaginatedParams { extra: params.clone(), ..page_at(cursor) });
            let page = if fresh { call.fresh() } else { call }.await?;
            let (decoded, decoded_bytes) = page.parse_measured()?;
            // Each page has an allowance of its own, which many short pages must not add up.
            bytes += page.as_str().len().max(decoded_bytes / GROWTH);
            if bytes > limits.max_list_bytes {
                let limit = limits.max_list_bytes;
                return Err(Error::Limit(format!("{} gave more than {limit} bytes (max_list_bytes)", M::NAME)));
            }
            let (mut more, next) = (pages.split)(decoded);
            // Some servers ignore the cursor and repeat themselves. Others keep their place behind a constant one.
            let repeats = next.as_ref().is_some_and(|next| !cursors.insert(next.clone()));
            if repeats {
                // The cache would give the same page again.
                fresh = true;
                known.extend(items[indexed..].iter().map(|item| (pages.key)(item).to_owned()));
                indexed = items.len();
                more.retain(|item| !known.contains((pages.key)(item)));
            }
            let is_last = next.is_none() || repeats && more.is_empty();
            items.append(&mut more);
            if is_last {
                return Ok(items);
            }
            cursor = next;
        }
        Err(Error::Limit(format!("{} gave more than {} pages (max_pages)", M::NAME, limits.max_pages)))
    }
}

fn page_at(cursor: Option<String>) -> PaginatedParams {
    PaginatedParams { cursor, ..PaginatedParams::default() }
}
