//! Keeps a subscription alive: `subscriptions/listen` when modern, the session's notifications when legacy.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep};

use super::cache::is_within;
use super::changes::Unread;
use super::link::Link;
use super::observers::params_of;
use super::{Backoff, Change, Changes, Client, RawRequest};
use crate::jsonrpc::Notification;
use crate::types::method::{Subscribe, SubscriptionsListen, Unsubscribe};
use crate::types::notification::{Cancelled, ElicitationComplete, LoggingMessage, Progress, SubscriptionsAcknowledged};
use crate::types::{
    Method, NotificationMethod, SubscribeParams, SubscriptionFilter, SubscriptionsListenParams, UnsubscribeParams,
};
use crate::{BoxFuture, Error, Result, TransportError};

struct Subscription {
    accepted: SubscriptionFilter,
    /// Feeds the stream. It gives `Ok` if there is nothing to listen to, and otherwise why it was cut off.
    running: BoxFuture<'static, Result<()>>,
}

impl Client {
    /// Listens for the changes that `filter` names, in either era. No change after this returns goes unreported.
    ///
    /// A stream that is cut off is opened again, with back-off, and then yields [`Change::Missed`].
    pub async fn listen(&self, filter: SubscriptionFilter) -> Result<Changes> {
        let unread = Arc::new(Unread::default());
        let Subscription { accepted, running } = match self.subscribe(&filter, &unread).await {
            Err(Error::Transport(TransportError::SessionLost)) => self.subscribe(&filter, &unread).await?,
            subscription => subscription?,
        };
        let (client, queue) = (self.clone(), unread.clone());
        let task = tokio::spawn(async move {
            queue.end(tokio::select! {
                biased;
                _ = client.0.closed.wait() => None,
                outcome = client.keep_listening(running, &filter, &queue) => outcome.err(),
            });
        });
        Ok(Changes { unread, accepted, task: task.abort_handle() })
    }

    async fn keep_listening(
        &self,
        first: BoxFuture<'static, Result<()>>,
        filter: &SubscriptionFilter,
        unread: &Arc<Unread>,
    ) -> Result<()> {
        let (mut backoff, mut opened) = (Backoff::default(), Instant::now());
        let mut outcome = first.await;
        while let Err(error) = outcome {
            if self.is_closed() || !error.is_transient() {
                return Err(error);
            }
            tracing::debug!("the change stream was cut off: {error}");
            sleep(backoff.after(opened.elapsed(), unread.take_heard())).await;
            opened = Instant::now();
            outcome = match self.subscribe(filter, unread).await {
                Ok(subscription) => {
                    unread.push(Change::Missed);
                    subscription.running.await
                }
                Err(error) => Err(error),
            };
        }
        Ok(())
    }

    async fn subscribe(&self, filter: &SubscriptionFilter, unread: &Arc<Unread>) -> Result<Subscription> {
        let link = self.link().await?;
        let subscription = if link.server.revision.is_modern() {
            modern(link.clone(), filter, unread.clone()).await?
        } else {
            self.legacy(link.clone(), filter, unread.clone()).await?
        };
        // What was cached before now may have changed unannounced.
        link.inbox.forget_results();
        Ok(subscription)
    }

    async fn legacy(&self, link: Arc<Link>, filter: &SubscriptionFilter, unread: Arc<Unread>) -> Result<Subscription> {
        if !link.connection.hears_notifications() {
            return Ok(Subscription { accepted: SubscriptionFilter::default(), running: Box::pin(async { Ok(()) }) });
        }
        let mut status = link.inbox.status();
        let mut gaps = status.borrow().gaps;
        let (wanted, queue) = (filter.clone(), unread.clone());
        let handler = self.on_any_notification(move |notification| {
            if let Some(change) = change_in(notification).filter(|change| is_wanted(change, &wanted)) {
                queue.push(change);
            }
        });
        let accepted = offered(filter, &link);
        let mut resources = Resources { link, uris: Vec::new() };
        for uri in accepted.resource_subscriptions.iter().flatten() {
            resources.subscribe(uri).await?;
        }
        let running = async move {
            let _held = (handler, resources);
            loop {
                let changed = status.wait_for(|status| status.ended.is_some() || status.gaps != gaps).await;
                let status = changed.map_err(|_| TransportError::Closed)?;
                if let Some(cause) = &status.ended {
                    return Err(cause.clone().into());
                }
                gaps = status.gaps;
                unread.push(Change::Missed);
            }
        };
        Ok(Subscription { accepted, running: Box::pin(running) })
    }
}

async fn modern(link: Arc<Link>, filter: &SubscriptionFilter, unread: Arc<Unread>) -> Result<Subscription> {
    let acknowledged = Arc::new(SetOnce::new());
    let mut request = RawRequest::new(SubscriptionsListen::NAME, &SubscriptionsListenParams::new(filter.clone()))?;
    let acknowledge = acknowledged.clone();
    request.options.timeout = Some(Duration::MAX);
    request.options.listener = Some(Arc::new(move |notification| {
        if let Some(params) = params_of::<SubscriptionsAcknowledged>(notification) {
            let _acknowledged_before = acknowledge.set(params.notifications);
        } else if let Some(change) = change_in(notification) {
            unread.push(change);
        }
    }));
    let setup = link.setup.clone();
    let mut running: BoxFuture<'static, Result<()>> = Box::pin(async move {
        tokio::select! {
            biased;
            // A result means that the server is shutting down, and another may take its place.
            outcome = link.send(&request) => outcome.and(Err(TransportError::Closed.into())),
            // Notifications must reach the cache of the link that calls use.
            cause = link.inbox.ended() => Err(cause.into()),
        }
    });
    let opening = async {
        tokio::select! {
            biased;
            _ = acknowledged.wait() => Ok(None),
            ended = &mut running => Ok(Some(ended)),
        }
    };
    let ended = setup.clock.within(setup.limits.timeout, opening).await?;
    let Some(accepted) = acknowledged.get().cloned() else {
        return Err(ended.and_then(Result::err).unwrap_or(TransportError::Closed.into()));
    };
    if accepts_nothing(&accepted) {
        running = Box::pin(async { Ok(()) });
    } else if let Some(ended) = ended {
        running = Box::pin(async { ended });
    }
    Ok(Subscription { accepted, running })
}

fn change_in(notification: &Notification) -> Option<Change> {
    let reports_no_change = [Progress::NAME, LoggingMessage::NAME, Cancelled::NAME, ElicitationComplete::NAME];
    (!reports_no_change.contains(&notification.method())).then(|| Change::of(notification))
}

fn is_wanted(change: &Change, filter: &SubscriptionFilter) -> bool {
    match change {
        Change::Tools => filter.tools_list_changed == Some(true),
        Change::Prompts => filter.prompts_list_changed == Some(true),
        Change::Resources => filter.resources_list_changed == Some(true),
        Change::Resource(uri) => filter.resource_subscriptions.iter().flatten().any(|outer| is_within(uri, outer)),
        Change::Other(_) | Change::Missed => !filter.extra.is_empty(),
    }
}

fn accepts_nothing(filter: &SubscriptionFilter) -> bool {
    let mut kinds = [Change::Tools, Change::Prompts, Change::Resources].into_iter();
    !kinds.any(|kind| is_wanted(&kind, filter))
        && filter.resource_subscriptions.as_ref().is_none_or(Vec::is_empty)
        && filter.extra.is_empty()
}

/// The part of `filter` that a legacy server's capabilities cover.
fn offered(filter: &SubscriptionFilter, link: &Link) -> SubscriptionFilter {
    let offers = &link.server.capabilities;
    let both = |wanted: Option<bool>, offered: Option<bool>| (wanted? && offered?).then_some(true);
    let resources = offers.resources.clone().unwrap_or_default();
    SubscriptionFilter {
        tools_list_changed: both(filter.tools_list_changed, offers.tools.as_ref().and_then(|it| it.list_changed)),
        prompts_list_changed: both(filter.prompts_list_changed, offers.prompts.as_ref().and_then(|it| it.list_changed)),
        resources_list_changed: both(filter.resources_list_changed, resources.list_changed),
        resource_subscriptions: filter.resource_subscriptions.clone().filter(|_| resources.subscribe == Some(true)),
        ..SubscriptionFilter::default()
    }
}

/// One listener's share of a legacy session's `resources/subscribe`s. The last to let go unsubscribes.
struct Resources {
    link: Arc<Link>,
    uris: Vec<String>,
}

impl Resources {
    async fn subscribe(&mut self, uri: &str) -> Result<()> {
        let mut listeners = self.link.subscriptions.lock().await;
        if !listeners.contains_key(uri) {
            self.link.send(&RawRequest::new(Subscribe::NAME, &SubscribeParams::new(uri))?).await?;
        }
        *listeners.entry(uri.to_owned()).or_default() += 1;
        self.uris.push(uri.to_owned());
        Ok(())
    }
}

impl Drop for Resources {
    fn drop(&mut self) {
        let (link, uris) = (self.link.clone(), std::mem::take(&mut self.uris));
        if let (false, Ok(runtime)) = (uris.is_empty(), Handle::try_current()) {
            runtime.spawn(async move {
                if let Err(error) = unsubscribe(&link, uris).await {
                    tracing::debug!("could not unsubscribe: {error}");
                }
            });
        }
    }
}

async fn unsubscribe(link: &Link, mut uris: Vec<String>) -> Result<()> {
    let mut listeners = link.subscriptions.lock().await;
    uris.retain(|uri| {
        let left = listeners.get_mut(uri).map(|count| {
            *count -= 1;
            *count
        });
        left == Some(0) && listeners.remove(uri).is_some()
    });
    for uri in uris.into_iter().take_while(|_| link.inbox.is_usable()) {
        link.send(&RawRequest::new(Unsubscribe::NAME, &UnsubscribeParams::new(uri))?).await?;
    }
    Ok(())
}
