use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, future};
use mcp_core::BoxFuture;
use mcp_core::server::SessionChange;
use mcp_http::server::HttpOptions;
use mcp_http::server::store::*;
use serde_json::json;

use crate::support::*;

const SESSION: &str = include_str!("fixtures/session-1.json");
const STREAM: &str = include_str!("fixtures/stream-1.txt");

#[tokio::test(start_paused = true)]
async fn the_memory_stores_keep_the_contracts() {
    let (sessions, events) = (MemorySessionStore::default(), MemoryEventStore::default());
    contract::session_store(sessions.clone(), sessions).await;
    contract::event_store(events.clone(), events).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "another replica")]
async fn the_session_contract_catches_stores_that_share_nothing() {
    contract::session_store(MemorySessionStore::default(), MemorySessionStore::default()).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "still there")]
async fn the_event_contract_catches_stores_that_share_nothing() {
    contract::event_store(MemoryEventStore::default(), MemoryEventStore::default()).await;
}

#[tokio::test(start_paused = true)]
async fn a_full_memory_store_forgets_finished_streams_first() {
    let (store, retention) = (MemoryEventStore::with_capacity(1 << 20), Retention::default());
    let ids: Vec<_> = (0..100).map(|n| StreamId::new(format!("session-{}", n % 7), format!("stream-{n}"))).collect();
    for (n, id) in ids.iter().enumerate() {
        tokio::time::sleep(Duration::from_millis(1)).await;
        store.open(id, Bytes::new(), &retention).await.unwrap();
        let event = StoredEvent { sequence: 1, data: vec![0; 100_000].into(), last: n > 0 };
        store.append(id, &[event], &retention).await.unwrap();
    }
    let pages = future::join_all(ids.iter().map(|id| store.read(id, 0, &retention))).await;
    let kept: Vec<_> = (0..100).filter(|&n| pages[n].as_ref().unwrap().is_some()).collect();
    assert!((7..=10).contains(&kept.len()) && kept[0] == 0 && kept[1] > 89 && kept.contains(&99), "{kept:?}");
}

#[test]
fn a_session_of_the_first_format_opens_whole_and_a_later_one_is_refused() {
    assert_eq!(SessionRecord::decode(SESSION.as_bytes()).unwrap().encode(), SESSION.trim());
    let later = SessionRecord::decode(br#"{"version":2,"other":0}"#).unwrap_err();
    assert!(later.to_string().contains("format 2"));
}

#[tokio::test]
async fn a_stream_of_the_first_format_replays_and_a_later_one_is_refused() {
    let (store, retention) = (MemoryEventStore::default(), Retention::default());
    let stores = Stores::new(MemorySessionStore::default(), store.clone());
    let app = App::of(builder().attach(stores), HttpOptions::default().sessions(true));
    let peer = app.open_with(initialize(LEGACY, json!({})).by(user("user-a")), LEGACY).await;
    let (id, mut lines) = (StreamId::new(peer.id.clone().unwrap(), "a".repeat(22)), STREAM.lines());
    store.open(&id, lines.next().unwrap().into(), &retention).await.unwrap();
    for (sequence, line) in (1..).zip(lines) {
        store
            .append(&id, &[StoredEvent { sequence, data: line.into(), last: sequence == 3 }], &retention)
            .await
            .unwrap();
    }
    let resume = || app.send(peer.resume(&format!("{}.0", id.name)));
    let mut stream = resume().await;
    assert_eq!(stream.event().await.unwrap().json()["params"]["progress"], 1);
    assert_eq!(stream.event().await.unwrap().retry.unwrap(), "250");
    assert_eq!(text_of(&stream.event().await.unwrap().json()), "done");
    store.open(&id, r#"{"version":2}"#.into(), &retention).await.unwrap();
    assert_eq!(resume().await.status, 503);
}

struct Down;

fn down<'a, T: Send + 'a>() -> BoxFuture<'a, StoreResult<T>> {
    future::err("store.internal refused the connection".into()).boxed()
}

type Outcome<'a, T> = BoxFuture<'a, StoreResult<T>>;

impl SessionStore for Down {
    fn create<'a>(&'a self, _: &'a Arc<str>, _: SessionRecord, _: Duration, _: usize) -> Outcome<'a, bool> {
        down()
    }

    fn touch<'a>(&'a self, _: &'a str, _: Duration) -> Outcome<'a, Option<SessionRecord>> {
        down()
    }

    fn update<'a>(&'a self, _: &'a str, _: SessionChange, _: usize) -> Outcome<'a, bool> {
        down()
    }

    fn subscriptions<'a>(&'a self, _: &'a str) -> Outcome<'a, std::collections::BTreeSet<String>> {
        down()
    }

    fn remove<'a>(&'a self, _: &'a str) -> Outcome<'a, bool> {
        down()
    }

    fn take_expired(&self) -> Outcome<'_, Vec<Arc<str>>> {
        down()
    }
}

impl EventStore for Down {
    fn open<'a>(&'a self, _: &'a StreamId, _: Bytes, _: &'a Retention) -> Outcome<'a, ()> {
        down()
    }

    fn append<'a>(&'a self, _: &'a StreamId, _: &'a [StoredEvent], _: &'a Retention) -> Outcome<'a, ()> {
        down()
    }

    fn renew<'a>(&'a self, _: &'a StreamId, _: &'a Retention) -> Outcome<'a, ()> {
        down()
    }

    fn read<'a>(&'a self, _: &'a StreamId, _: u64, _: &'a Retention) -> Outcome<'a, Option<Page>> {
        down()
    }

    fn wait<'a>(&'a self, _: &'a StreamId, _: u64) -> Outcome<'a, ()> {
        down()
    }

    fn remove_session<'a>(&'a self, _: &'a str) -> Outcome<'a, ()> {
        down()
    }
}

#[tokio::test]
async fn without_the_session_store_only_sessions_fail() {
    let app = App::of(builder().attach(Stores::new(Down, Down)), HttpOptions::default().sessions(true));
    let peer = Peer { id: Some("a".repeat(22)), revision: LEGACY, principal: None };
    for request in [initialize(LEGACY, json!({})), peer.request("ping", json!({})), peer.get()] {
        let body = app.send(request).await.refused(503, -31000, "unavailable").await;
        assert!(!body.to_string().contains("store.internal"));
    }
    assert_eq!(app.send(echo()).await.text().await, "hi");
}

#[tokio::test(start_paused = true)]
async fn without_the_event_store_calls_still_stream_and_outlive_their_connection() {
    let stores = Stores::new(MemorySessionStore::default(), Down);
    let app = App::of(builder().attach(stores), HttpOptions::default().sessions(true));
    let peer = app.open(LEGACY, json!({})).await;
    let call = || app.send(peer.call("work", json!({"steps": 2, "close_after": 1, "then_ms": 1000})));
    let mut stream = call().await;
    assert_eq!(stream.event().await.unwrap().id, None);
    assert_eq!(text_of(&stream.messages().await[1]), "done");
    drop(call().await);
    tokio::time::sleep(5 * SECOND).await;
    assert_eq!(app.work().counts(), (2, 2));
}
