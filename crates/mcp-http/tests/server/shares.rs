//! What one caller can take of the sessions, the detached calls and the stored events.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use http::Method;
use mcp_core::server::{Session, SessionChange};
use mcp_core::{BoxFuture, Revision};
use mcp_http::server::store::{MemoryEventStore, MemorySessionStore, SessionRecord, SessionStore, StoreResult, Stores};
use mcp_http::server::{HttpOptions, SessionEnd};
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

async fn open(app: &App, name: &str) -> Peer {
    app.open_with(initialize(LEGACY, json!({})).by(user(name)), LEGACY).await
}

async fn ping(app: &App, peer: &Peer) -> u16 {
    app.send(peer.request("ping", json!({}))).await.status.as_u16()
}

fn with_stores(sessions: impl SessionStore, events: MemoryEventStore) -> App {
    App::of(builder().attach(Stores::new(sessions, events)), HttpOptions::default().sessions(true))
}

#[tokio::test]
async fn the_idlest_session_of_the_heaviest_caller_gives_way() {
    let (log, mut ends) = tokio::sync::mpsc::unbounded_channel();
    let options = HttpOptions::default().sessions(true).limits(|limits| limits.max_sessions = 4);
    let app = App::new(options.on_session_end(move |id, why| {
        log.send((id, why)).unwrap();
        async {}
    }));
    let light = open(&app, "light").await;
    let heavy = [open(&app, "heavy").await, open(&app, "heavy").await, open(&app, "heavy").await];
    let stream = app.send(heavy[1].get()).await;
    assert_eq!((ping(&app, &heavy[2]).await, ping(&app, &heavy[0]).await), (200, 200));

    let newcomer = open(&app, "newcomer").await;
    assert_eq!(ends.try_recv().unwrap(), (heavy[1].id.as_deref().unwrap().into(), SessionEnd::Evicted));
    assert_eq!((ping(&app, &heavy[1]).await, stream.messages().await.len()), (404, 0));
    for _ in 0..20 {
        open(&app, "heavy").await;
    }
    assert_eq!((ping(&app, &light).await, ping(&app, &newcomer).await), (200, 200));
}

#[tokio::test(start_paused = true)]
async fn an_evicted_session_of_the_old_transport_loses_its_stream_on_any_replica() {
    #[expect(deprecated)]
    let [a, b] = App::replicas(HttpOptions::default().legacy_sse(true).limits(|limits| limits.max_sessions = 1));
    let connect = || Request { method: Method::GET, path: "/mcp/sse".into(), ..post(json!({})) };
    let mut first = a.send(connect()).await;
    first.event().await.unwrap();
    assert_eq!(b.send(connect()).await.status, 200);
    assert_eq!(first.event().await, None);
}

#[tokio::test]
async fn the_memory_store_is_bounded_in_bytes() {
    let app = with_stores(MemorySessionStore::with_capacity(64 << 10), MemoryEventStore::default());
    let light = open(&app, "light").await;
    let heavy = open(&app, "heavy").await;
    let subscribe = |peer: &Peer, n: usize| {
        app.send(peer.request("resources/subscribe", json!({"uri": format!("file:///{n:04000}")})))
    };
    for n in 0..11 {
        assert_eq!(subscribe(&heavy, n).await.json().await["result"], json!({}), "{n}");
    }
    subscribe(&heavy, 11).await.refused(503, -31000, "with_capacity").await;
    assert_eq!(subscribe(&light, 0).await.json().await["result"], json!({}));

    for n in 0..20 {
        open(&app, &format!("user-{n}")).await;
    }
    assert_eq!((ping(&app, &heavy).await, ping(&app, &light).await), (404, 200));
}

/// A store that was written with only the required methods.
struct NeverEvicts(MemorySessionStore);

type Reply<'a, T> = BoxFuture<'a, StoreResult<T>>;

impl SessionStore for NeverEvicts {
    fn create<'a>(&'a self, id: &'a Arc<str>, record: SessionRecord, idle: Duration, max: usize) -> Reply<'a, bool> {
        self.0.create(id, record, idle, max)
    }

    fn touch<'a>(&'a self, id: &'a str, idle: Duration) -> Reply<'a, Option<SessionRecord>> {
        self.0.touch(id, idle)
    }

    fn update<'a>(&'a self, id: &'a str, change: SessionChange, max: usize) -> Reply<'a, bool> {
        self.0.update(id, change, max)
    }

    fn subscriptions<'a>(&'a self, id: &'a str) -> Reply<'a, std::collections::BTreeSet<String>> {
        self.0.subscriptions(id)
    }

    fn remove<'a>(&'a self, id: &'a str) -> Reply<'a, bool> {
        self.0.remove(id)
    }

    fn take_expired(&self) -> Reply<'_, Vec<Arc<str>>> {
        self.0.take_expired()
    }
}

#[tokio::test]
async fn a_store_that_does_not_evict_refuses_new_sessions_and_harms_no_others() {
    let stores = Stores::new(NeverEvicts(MemorySessionStore::default()), MemoryEventStore::default());
    let app = App::of(
        builder().attach(stores),
        HttpOptions::default().sessions(true).limits(|limits| limits.max_sessions = 2),
    );
    let first = app.open(LEGACY, json!({})).await;
    let second = app.open(LEGACY, json!({})).await;
    assert_eq!(app.send(initialize(LEGACY, json!({}))).await.refused(503, -31000, "max_sessions").await["id"], 1);
    assert_eq!((ping(&app, &first).await, app.send(echo()).await.status.as_u16()), (200, 200));
    app.send(second.delete()).await;
    assert!(app.open(LEGACY, json!({})).await.id.is_some());
}

#[tokio::test]
async fn anonymous_sessions_are_told_apart_by_their_address() {
    let store = MemorySessionStore::default();
    for (id, address) in [("light", "192.0.2.1"), ("first", "2001:db8::1"), ("second", "2001:db8::2")] {
        let record = SessionRecord::new(None, Session::new(Revision::V2025_11_25)).with_address(address.parse().ok());
        assert!(store.create(&id.into(), record, Duration::MAX, 3).await.unwrap());
    }
    assert_eq!(store.evict().await.unwrap().as_deref(), Some("first"));
}

#[tokio::test(start_paused = true)]
async fn a_detached_call_of_the_heaviest_caller_gives_way() {
    let app = App::new(HttpOptions::default().limits(|limits| limits.max_detached_calls = 3));
    for (name, then_ms) in [("heavy", 60_000), ("heavy", 60_000), ("heavy", 60_000), ("light", 1000), ("heavy", 1000)] {
        let peer = Peer { id: None, revision: LEGACY, principal: Some(user(name)) };
        assert!(app.send(peer.call("work", json!({"then_ms": then_ms}))).now_or_never().is_none());
        tokio::task::yield_now().await;
    }
    sleep(10 * SECOND).await;
    assert_eq!(app.work().counts(), (5, 1), "the light caller's call has finished");
    sleep(60 * SECOND).await;
    assert_eq!(app.work().counts(), (5, 3));
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_streams_costs_others_none_of_their_events() {
    let app = with_stores(MemorySessionStore::default(), MemoryEventStore::with_capacity(64 << 10));
    let finished_call = async |peer: &Peer| {
        let mut stream = app.send(peer.call("work", json!({"steps": 1}))).await;
        let start = stream.event().await.unwrap().id.unwrap();
        stream.messages().await;
        sleep(SECOND).await;
        peer.resume(&start)
    };
    let light = finished_call(&open(&app, "light").await).await;
    let mut heavy = Vec::new();
    for _ in 0..100 {
        heavy.push(finished_call(&open(&app, "heavy").await).await);
    }
    assert_eq!(app.send(heavy.remove(0)).await.status, 410);
    assert_eq!(text_of(&app.send(light).await.messages().await[1]), "done");
}
