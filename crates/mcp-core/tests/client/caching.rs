use std::time::Duration;

use mcp_core::client::Call;
use serde_json::{Value, json};
use tokio::join;
use tokio::time::sleep;

use crate::peer::*;

fn lasting(ttl_ms: i64) -> Value {
    json!({"tools": [], "contents": [], "ttlMs": ttl_ms, "cacheScope": "private"})
}

/// Whether `call` reached the server, which then answers with `result`.
async fn fetches<T: Send + 'static>(call: Call<T>, peer: &mut Peer, result: Value) -> bool {
    let mut call = std::pin::pin!(call);
    tokio::select! {
        cached = &mut call => return cached.map(|_| false).unwrap(),
        request = peer.read() => peer.reply(&request.unwrap(), result).await,
    }
    call.await.map(|_| true).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_result_is_fresh_for_its_time_to_live() {
    let (client, mut peer) = connect(builder(), MODERN).await;
    assert!(fetches(client.read_resource("a:1"), &mut peer, lasting(1000)).await);
    sleep(Duration::from_millis(999)).await;
    assert!(!fetches(client.read_resource("a:1"), &mut peer, lasting(1000)).await);
    assert!(fetches(client.read_resource("a:2"), &mut peer, lasting(1000)).await);
    assert!(fetches(client.read_resource("a:2").meta("tenant", "b"), &mut peer, lasting(1000)).await);
    assert!(fetches(client.read_resource("a:2").fresh(), &mut peer, lasting(0)).await);
    assert!(fetches(client.read_resource("a:2"), &mut peer, lasting(-5)).await);
    assert!(fetches(client.read_resource("a:2"), &mut peer, json!({"contents": []})).await);
    assert!(fetches(client.read_resource("a:2"), &mut peer, lasting(i64::MAX)).await);
    sleep(Duration::from_millis(1)).await;
    assert!(fetches(client.read_resource("a:1"), &mut peer, lasting(1000)).await);
    assert!(!fetches(client.read_resource("a:2"), &mut peer, lasting(0)).await);
}

#[tokio::test(start_paused = true)]
async fn a_notification_invalidates_what_it_names() {
    let (client, mut peer) = connect(builder(), MODERN).await;
    for (notification, stale) in
        [("", [true; 3]), ("tools/list_changed", [true, false, false]), ("resources/updated", [false, true, false])]
    {
        peer.notify(notification, json!({"uri": "a:1"})).await;
        peer.still_serves(&client).await;
        let fetched = [
            fetches(client.list_tools_page(None), &mut peer, lasting(9000)).await,
            fetches(client.read_resource("a:1"), &mut peer, lasting(9000)).await,
            fetches(client.read_resource("a:10"), &mut peer, lasting(9000)).await,
        ];
        assert_eq!(fetched, stale, "{notification}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_crossed_an_invalidation_or_took_input_is_not_kept() {
    let (client, mut peer) = connect(builder(), MODERN).await;
    let (result, _) = join!(client.list_tools(), async {
        let request = peer.expect("tools/list").await;
        peer.notify("tools/list_changed", json!({})).await;
        peer.reply(&request, lasting(9000)).await;
    });
    result.unwrap();
    assert!(fetches(client.list_tools_page(None), &mut peer, lasting(9000)).await);

    for _ in 0..2 {
        let (result, _) = join!(client.read_resource("a:1"), async {
            peer.answer("resources/read", json!({"resultType": "input_required", "requestState": "s", "ttlMs": 9000}))
                .await;
            peer.answer("resources/read", lasting(9000)).await;
        });
        result.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn the_oldest_result_makes_room() {
    let (client, mut peer) = connect(builder().limits(|limits| limits.max_cache_bytes = 200), MODERN).await;
    for (uri, fetched) in [("a:1", true), ("a:2", true), ("a:1", false), ("a:3", true), ("a:2", false), ("a:1", true)] {
        assert_eq!(fetches(client.read_resource(uri), &mut peer, lasting(9000)).await, fetched, "{uri}");
    }
}

#[tokio::test(start_paused = true)]
async fn it_holds_32_mib_and_4096_results_and_then_drops_the_oldest() {
    // A result counts with twice its params.
    let overhead = json!({"contents": [], "ttlMs": 9000, "x": ""}).to_string().len() + 2 * r#""uri":"a:0","#.len();
    for (count, filler) in [(4, (8 << 20) - overhead), (4096, 0)] {
        let (client, mut peer) = connect(builder(), MODERN).await;
        let mut is_fetched = async |n: usize, filler: usize| {
            let result = json!({"contents": [], "ttlMs": 9000, "x": "x".repeat(filler)});
            fetches(client.request_raw("resources/read", json!({"uri": format!("a:{n}")})), &mut peer, result).await
        };
        for n in 0..count {
            assert!(is_fetched(n, filler).await);
        }
        assert!(!is_fetched(0, 0).await);
        assert!(is_fetched(count, 0).await && !is_fetched(1, 0).await && is_fetched(0, 0).await);
    }
}
