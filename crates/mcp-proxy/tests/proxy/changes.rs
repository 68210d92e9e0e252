use std::sync::Arc;
use std::time::Duration;

use mcp_core::client::Change;
use mcp_core::server::{Context, Kind, Next, NoArguments, ServerBuilder, ServerResource};
use mcp_core::transport::in_memory;
use mcp_core::types::SubscriptionFilter;
use mcp_core::types::notification::ResourceUpdated;
use mcp_proxy::Proxy;
use serde_json::json;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_host_hears_what_it_subscribed_to() {
    for eras in PAIRINGS {
        let note = ServerResource::new("notes://a", "a", |_: NoArguments, _| async { Ok("text") });
        let Rig { host, upstream, .. } = Rig::new(eras, host(), upstream().offer(Kind::Tool).add(note)).await;
        let wanted = SubscriptionFilter::default()
            .with_tools_list_changed(true)
            .with_resource_subscriptions(["notes://a".into()]);
        let mut changes = host.listen(wanted.clone().with_prompts_list_changed(true)).await.unwrap();
        assert_eq!(changes.accepted(), &wanted);

        upstream.add(tool("new", |_| async { Ok(()) })).await.unwrap();
        assert_eq!(soon(changes.next()).await.unwrap().unwrap(), Change::Tools);
        assert_eq!(host.list_tools().await.unwrap().len(), 1);
        upstream.resource_updated("notes://b").await.unwrap();
        upstream.resource_updated("notes://a").await.unwrap();
        assert_eq!(soon(changes.next()).await.unwrap().unwrap(), Change::Resource("notes://a".into()));

        drop(changes);
        tokio::time::sleep(Duration::from_secs(1)).await;
        let (sender, heard) = std::sync::mpsc::channel();
        let _observer = host.on_any_notification(move |note| sender.send(note.method().to_owned()).unwrap());
        upstream.resource_updated("notes://a").await.unwrap();
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(heard.try_recv().ok(), None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_legacy_host_subscribes_up_to_the_limit() {
    let note = ServerResource::new("notes://a", "a", |_: NoArguments, _| async { Ok("text") });
    let rig = Rig::limited((LEGACY, MODERN), host(), upstream().add(note), |limits| limits.max_subscriptions = 2).await;
    let subscribe = |uri| rig.host.request_raw("resources/subscribe", json!({"uri": uri}));
    for uri in ["notes://a", "notes://b", "notes://a"] {
        subscribe(uri).await.unwrap();
    }
    assert!(subscribe("notes://c").await.unwrap_err().to_string().contains("max_subscriptions"));
}

#[tokio::test(start_paused = true)]
async fn both_connections_end_as_soon_as_the_host_leaves() {
    for revision in [LEGACY, MODERN] {
        let ((host_end, front), (back, server_end)) = (in_memory(), in_memory());
        let server = upstream().offer(Kind::Tool).build().unwrap();
        let server = tokio::spawn(async move { server.serve(server_end).await });
        let proxy = tokio::spawn(Proxy::new(back).unwrap().serve(front));
        let host = host().revision(revision).connect(host_end).await.unwrap();
        let _changes = host.listen(SubscriptionFilter::default().with_tools_list_changed(true)).await.unwrap();

        let start = tokio::time::Instant::now();
        host.close().await;
        soon(proxy).await.unwrap().unwrap();
        soon(server).await.unwrap().unwrap();
        assert!(start.elapsed() < Duration::from_secs(1), "something was waited for: {:?}", start.elapsed());
    }
}

/// An upstream server, and the number of its open listen streams. Over HTTP, each would be a connection.
fn counting_upstream() -> (ServerBuilder, impl Fn() -> usize) {
    let streams = Arc::new(());
    let counted = Arc::downgrade(&streams);
    let count = move |ctx: Context, next: Next| {
        let open = counted.upgrade().filter(|_| ctx.method() == "subscriptions/listen");
        async move {
            let _open = open;
            next.run().await
        }
    };
    (upstream().offer(Kind::Resource).middleware(count), move || Arc::strong_count(&streams) - 1)
}

#[tokio::test(start_paused = true)]
async fn many_subscriptions_share_a_few_streams_and_hear_each_change_once() {
    for revision in [LEGACY, MODERN] {
        let (server, open_streams) = counting_upstream();
        let Rig { host, upstream, .. } = Rig::new((revision, MODERN), host(), server).await;
        let (sender, mut heard) = tokio::sync::mpsc::unbounded_channel();
        let _observer = host.on_notification(ResourceUpdated, move |update| sender.send(update.uri).unwrap());
        let uris: Vec<_> = (0..300).map(|number| format!("notes://{number}")).collect();
        let mut listeners = Vec::new();
        for uri in &uris {
            let filter = SubscriptionFilter::default().with_resource_subscriptions([uri.clone()]);
            listeners.push(host.listen(filter).await.unwrap());
            // This change comes while the new stream overlaps those that it takes over.
            upstream.resource_updated(&uris[0]).await.unwrap();
            assert_eq!(soon(heard.recv()).await.unwrap(), uris[0]);
            assert!(open_streams() <= 10, "{} streams", open_streams());
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
        assert!(open_streams() <= 3, "{} streams", open_streams());

        drop(listeners.remove(0));
        tokio::time::sleep(Duration::from_secs(1)).await;
        for uri in &uris {
            upstream.resource_updated(uri).await.unwrap();
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        let mut all: Vec<_> = std::iter::from_fn(|| heard.try_recv().ok()).collect();
        all.sort_by_key(|uri| (uri.len(), uri.clone()));
        assert_eq!(all, uris[1..]);

        drop(listeners);
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(open_streams(), usize::from(revision == LEGACY), "only a legacy host still follows the lists");
    }
}

#[tokio::test(start_paused = true)]
async fn streams_are_not_merged_past_the_limit_of_upstream() {
    let server = upstream().offer(Kind::Resource).limits(|limits| limits.max_subscriptions = 2);
    let Rig { host, upstream, .. } = Rig::new((LEGACY, MODERN), host(), server).await;
    let uris = ["a", "b", "c", "d", "e"].map(|name| format!("notes://{name}"));
    let mut changes =
        host.listen(SubscriptionFilter::default().with_resource_subscriptions(uris.clone())).await.unwrap();
    for uri in uris {
        upstream.resource_updated(&uri).await.unwrap();
        assert_eq!(soon(changes.next()).await.unwrap().unwrap(), Change::Resource(uri));
    }
}
