//! Change notifications. Each subscription of the host is one upstream, so upstream decides what it may hear.

use std::collections::HashMap;
use std::sync::Mutex;

use mcp_core::Result;
use mcp_core::client::{Change, Changes, Client};
use mcp_core::json::JsonObject;
use mcp_core::jsonrpc::RpcError;
use mcp_core::server::{Context, Reply};
use mcp_core::types::notification::{
    PromptListChanged, ResourceListChanged, ResourceUpdated, SubscriptionsAcknowledged, ToolListChanged,
};
use mcp_core::types::{
    NotificationParams, ResourceUpdatedParams, SubscribeParams, SubscriptionFilter, SubscriptionsAcknowledgedParams,
    SubscriptionsListenParams, meta,
};
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::lock;
use crate::relay::{Relay, failure};

impl Relay {
    /// `subscriptions/listen`.
    pub(crate) async fn listen(&self, ctx: &Context) -> Result<Reply, RpcError> {
        let SubscriptionsListenParams { notifications: mut filter, .. } = ctx.params().parse()?;
        filter.extra.clear();
        let failed = |error| failure(&error, ctx.is_local());
        let mut changes = self.upstream.client.listen(filter).await.map_err(failed)?;
        let tag = JsonObject::from_iter([(meta::SUBSCRIPTION_ID.to_owned(), json!(ctx.request_id()))]);
        let acknowledgement = SubscriptionsAcknowledgedParams::new(changes.accepted().clone()).with_meta(tag.clone());
        ctx.notify(SubscriptionsAcknowledged, &acknowledgement).await;
        while let Some(change) = self.hung_up.run_until_cancelled(changes.next()).await.flatten() {
            for change in spelled_out(change.map_err(failed)?, changes.accepted()) {
                announce(ctx, change, Some(tag.clone())).await;
            }
        }
        Reply::new(json!({ "_meta": tag }))
    }

    /// `resources/subscribe`.
    pub(crate) async fn subscribe(&self, ctx: &Context) -> Result<Reply, RpcError> {
        let SubscribeParams { uri, .. } = ctx.params().parse()?;
        let limit = ctx.server().limits().max_subscriptions;
        if self.subscriptions.resources_besides(&uri) >= limit {
            return Err(RpcError::invalid_params(format!("More than {limit} subscriptions (max_subscriptions)")));
        }
        let filter = SubscriptionFilter::default().with_resource_subscriptions([uri.clone()]);
        let changes = self.upstream.client.listen(filter).await.map_err(|error| failure(&error, ctx.is_local()))?;
        if changes.accepted().resource_subscriptions.as_ref().is_none_or(Vec::is_empty) {
            return Err(RpcError::invalid_params("The server does not report changes to this resource"));
        }
        self.subscriptions.follow(Some(uri), changes);
        Ok(Reply::empty())
    }
}

/// What a legacy host listens to.
pub(crate) struct Subscriptions {
    /// By the URI of the resource. `None` is for the lists.
    running: Mutex<HashMap<Option<String>, AbortOnDropHandle<()>>>,
    sender: mpsc::Sender<Change>,
    receiver: tokio::sync::Mutex<mpsc::Receiver<Change>>,
}

impl Subscriptions {
    pub(crate) fn new() -> Self {
        let (sender, receiver) = mpsc::channel(1);
        Self { running: Mutex::default(), sender, receiver: receiver.into() }
    }

    /// A legacy host hears of changes to the lists without asking.
    pub(crate) async fn follow_lists(&self, client: &Client) {
        let offers = &client.server().capabilities;
        let mut filter = SubscriptionFilter::default();
        filter.tools_list_changed = offers.tools.as_ref().and_then(|tools| tools.list_changed);
        filter.prompts_list_changed = offers.prompts.as_ref().and_then(|prompts| prompts.list_changed);
        filter.resources_list_changed = offers.resources.as_ref().and_then(|resources| resources.list_changed);
        if !spelled_out(Change::Missed, &filter).is_empty() {
            match client.listen(filter).await {
                Ok(changes) => self.follow(None, changes),
                Err(error) => tracing::warn!("changes to the server's lists will not be reported: {error}"),
            }
        }
    }

    fn resources_besides(&self, uri: &str) -> usize {
        let running = lock(&self.running);
        running.len() - [None, Some(uri.to_owned())].iter().filter(|key| running.contains_key(key)).count()
    }

    pub(crate) fn unsubscribe(&self, uri: String) {
        lock(&self.running).remove(&Some(uri));
    }

    /// Dropping the future loses nothing.
    pub(crate) async fn next(&self) -> Option<Change> {
        self.receiver.lock().await.recv().await
    }

    fn follow(&self, uri: Option<String>, mut changes: Changes) {
        let sender = self.sender.clone();
        let forwarding = tokio::spawn(async move {
            while let Some(change) = changes.next().await {
                let Ok(change) = change.inspect_err(|error| tracing::warn!("a subscription has ended: {error}")) else {
                    return;
                };
                for change in spelled_out(change, changes.accepted()) {
                    let _host_has_left = sender.send(change).await;
                }
            }
        });
        lock(&self.running).insert(uri, AbortOnDropHandle::new(forwarding));
    }
}

/// The protocol has no word for a gap, so after one the host is told that all it listens to has changed.
fn spelled_out(change: Change, accepted: &SubscriptionFilter) -> Vec<Change> {
    if change != Change::Missed {
        return vec![change];
    }
    let lists = [
        (accepted.tools_list_changed, Change::Tools),
        (accepted.prompts_list_changed, Change::Prompts),
        (accepted.resources_list_changed, Change::Resources),
    ];
    let lists = lists.into_iter().filter(|(wanted, _)| *wanted == Some(true)).map(|(_, change)| change);
    lists.chain(accepted.resource_subscriptions.iter().flatten().cloned().map(Change::Resource)).collect()
}

pub(crate) async fn announce(ctx: &Context, change: Change, meta: Option<JsonObject>) {
    let mut params = NotificationParams::default();
    params.meta = meta;
    match change {
        Change::Tools => ctx.notify(ToolListChanged, &params).await,
        Change::Prompts => ctx.notify(PromptListChanged, &params).await,
        Change::Resources => ctx.notify(ResourceListChanged, &params).await,
        Change::Resource(uri) => {
            let mut updated = ResourceUpdatedParams::new(uri);
            updated.meta = params.meta;
            ctx.notify(ResourceUpdated, &updated).await;
        }
        _ => {}
    }
}
