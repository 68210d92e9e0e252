//! The default limits, at the limit and one past it.

use std::time::Duration;

use mcp_core::Error;
use mcp_core::types::ElicitResult;
use serde_json::{Value, json};
use tokio::join;
use tokio::time::{Instant, sleep};

use crate::peer::*;

/// Whether the limit called `name` ended the operation. Any other failure is the test's.
#[track_caller]
fn is_past<T>(name: &str, outcome: mcp_core::Result<T>) -> bool {
    match outcome {
        Ok(_) => false,
        Err(Error::Limit(message)) if message.contains(name) => true,
        Err(other) => panic!("{other}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_of_32_mib_and_128_levels() {
    let (client, mut peer) = connect(builder(), MODERN).await;
    let mut exchange = async |result: &dyn Fn(usize) -> String| {
        let replying = async {
            let start = format!(r#"{{"jsonrpc":"2.0","id":{},"result":"#, peer.expect("a").await["id"]);
            peer.write(format!("{start}{}}}\r", result(start.len() + 1))).await;
        };
        join!(client.request_raw("a", ()), replying).0
    };
    for excess in [0, 1] {
        let long = |envelope: usize| format!(r#""{}""#, "x".repeat((32 << 20) + excess - envelope - 2));
        assert_eq!(is_past("max_bytes", exchange(&long).await), excess > 0);
        let deep = |_| "[".repeat(127 + excess) + &"]".repeat(127 + excess);
        assert_eq!(is_past("max_depth", exchange(&deep).await), excess > 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_silence_of_60_seconds() {
    let (client, mut peer) = connect(builder(), MODERN).await;
    let (result, ()) = join!(client.call("a", ()), async {
        let request = peer.expect("tools/call").await;
        sleep(Duration::from_millis(59_999)).await;
        peer.reply(&request, text("ok")).await;
    });
    result.unwrap();
    let start = Instant::now();
    assert!(matches!(client.call("a", ()).await, Err(Error::Timeout(_))));
    assert_eq!(start.elapsed(), Duration::from_secs(60));
}

#[tokio::test(start_paused = true)]
async fn a_call_of_32_rounds() {
    let (client, mut peer) = connect(builder(), MODERN).await;
    let put_off = json!({"resultType": "input_required", "requestState": "later"});
    for (last, is_too_many) in [(text("ok"), false), (put_off.clone(), true)] {
        let (result, _) = join!(client.call("a", ()), async {
            for _ in 0..32 {
                peer.answer("tools/call", put_off.clone()).await;
            }
            peer.answer("tools/call", last).await
        });
        assert_eq!(is_past("max_input_rounds", result), is_too_many);
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_of_10_000_pages() {
    let (client, mut peer) = connect(builder(), LEGACY).await;
    for last_cursor in [None, Some("more")] {
        let (result, _) = join!(client.list_prompts(), async {
            for page in 1..10_000 {
                peer.answer("prompts/list", json!({"prompts": [], "nextCursor": page.to_string()})).await;
            }
            peer.answer("prompts/list", json!({"prompts": [], "nextCursor": last_cursor})).await
        });
        assert_eq!(is_past("max_pages", result), last_cursor.is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_of_128_mib() {
    let (client, mut peer) = connect(builder(), LEGACY).await;
    for excess in [0, 1] {
        let (result, ()) = join!(client.list_prompts(), async {
            for page in 1..=8 {
                let id = &peer.expect("prompts/list").await["id"];
                let start =
                    format!(r#"{{"prompts":[],"nextCursor":{},"x":""#, json!((page < 8).then(|| page.to_string())));
                let filler = "x".repeat((16 << 20) - start.len() - 2 + if page == 8 { excess } else { 0 });
                peer.write(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{start}{filler}"}}}}"#)).await;
            }
        });
        assert_eq!(is_past("max_list_bytes", result), excess > 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_with_10_000_open_requests() {
    let (_client, mut peer) = connect(builder().on_roots(std::future::pending), LEGACY).await;
    let stuck = |id| json!({"jsonrpc": "2.0", "id": id, "method": "roots/list"});
    for id in 1..10_000 {
        peer.write(stuck(id)).await;
    }
    assert_eq!(peer.ask("ping", Value::Null).await["result"], json!({}));
    peer.write(stuck(0)).await;
    assert_eq!(peer.ask("ping", Value::Null).await["error"]["code"], -31000);
}

#[tokio::test(start_paused = true)]
async fn a_request_of_one_hour() {
    let (client, mut peer) = connect(builder(), MODERN).await;
    for (last_wait, succeeds) in [(29_999, true), (30_001, false)] {
        let (result, ()) = join!(client.call("a", ()), async {
            let request = peer.expect("tools/call").await;
            for report in 1..120 {
                sleep(Duration::from_secs(30)).await;
                peer.progress(&request, report).await;
            }
            sleep(Duration::from_millis(last_wait)).await;
            peer.reply(&request, text("ok")).await;
        });
        let timed_out = matches!(result, Err(Error::Timeout(limit)) if limit == Duration::from_hours(1));
        assert_eq!((result.is_ok(), timed_out), (succeeds, !succeeds));
    }
}

#[tokio::test(start_paused = true)]
async fn a_thousand_inputs_in_a_minute() {
    let declining = || builder().on_elicit(|_| async { Ok(ElicitResult::decline()) });
    let form = json!({"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}});
    let ((_client, mut peer), start) = (connect(declining(), LEGACY).await, Instant::now());
    for (count, millis) in [(1000, 0), (10, 600)] {
        for _ in 0..count {
            assert_eq!(peer.ask("elicitation/create", form.clone()).await["result"]["action"], "decline");
        }
        assert_eq!(start.elapsed(), Duration::from_millis(millis));
    }

    let ((client, _peer), start) = (connect(declining(), MODERN).await, Instant::now());
    let asks = (0..2000).map(|key| (key.to_string(), json!({"method": "elicitation/create", "params": form})));
    assert_eq!(client.answer(serde_json::from_value(asks.collect()).unwrap()).await.unwrap().len(), 2000);
    assert_eq!(start.elapsed(), Duration::from_mins(1));
}
