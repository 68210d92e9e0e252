use std::sync::Arc;
use std::time::Duration;

use mcp::prelude::*;
use mcp_tests::free_address;
use mcp_tests::redis::{RedisCluster, RedisServer};
use tokio::sync::Semaphore;

use crate::until;
use crate::wire::{Legacy, text};

const CUTS: u64 = 50;

/// Sends an event for each permit that the test gives.
#[mcp_tool]
async fn count(events: u64, permits: Attached<Arc<Semaphore>>, ctx: Context) -> &'static str {
    for number in 1..=events {
        permits.acquire().await.unwrap().forget();
        ctx.progress(number as f64, None).await;
    }
    "counted"
}

/// Sends its client away, and goes on when the test gives a permit.
#[mcp_tool]
async fn unwatched(permits: Attached<Arc<Semaphore>>, ctx: Context) -> &'static str {
    ctx.close_stream(Duration::ZERO).await;
    permits.acquire().await.unwrap().forget();
    ctx.progress(1.0, None).await;
    "done"
}

async fn serve(redis: &str, permits: &Arc<Semaphore>) -> String {
    // With so long a lease, a reader that is not woken would wait for longer than the test does.
    let options =
        HttpOptions::default().sessions(true).limits(|limits| limits.retention.lease = Duration::from_hours(1));
    let server =
        Server::builder("counter", "1").add([count_tool(), unwatched_tool()]).attach(options).attach(permits.clone());
    let server = server.extension(Redis::open(redis).unwrap()).build().unwrap();
    let http = HttpServer::bind(free_address(), &server).await.unwrap();
    let url = format!("http://{}/mcp", http.local_addr());
    tokio::spawn(http.run());
    url
}

/// The tool is always some way past the cut and short of the next, so each connection replays and then follows.
async fn a_stream_survives_being_cut(redis: &str, events: u64) {
    let stretch = events / CUTS;
    let permits = Arc::new(Semaphore::new(stretch as usize / 2));
    let urls = [serve(redis, &permits).await, serve(redis, &permits).await, serve(redis, &permits).await];
    let client = Legacy::open(&urls[0]).await;
    let mut stream = client.call(&urls[0], "count", json!({"events": events})).await;
    let mut cuts = 0;
    for number in 1..=events {
        assert_eq!(stream.message().await["params"]["progress"].as_f64(), Some(number as f64));
        match number % stretch {
            at if at == stretch / 4 => {
                cuts += 1;
                let last_id = std::mem::take(&mut stream.last_id);
                drop(stream);
                stream = client.resume(&urls[cuts % urls.len()], &last_id).await;
            }
            at if at == stretch / 2 => permits.add_permits(stretch as usize),
            _ => {}
        }
    }
    assert_eq!(text(&stream.message().await), "counted");
    assert_eq!((stream.next().await, cuts as u64), (None, CUTS));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn ten_thousand_events_survive_fifty_cuts() {
    let redis = RedisServer::start();
    a_stream_survives_being_cut(&redis.url(), 10_000).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_thousand_events_survive_fifty_cuts_on_a_cluster() {
    let cluster = RedisCluster::start();
    a_stream_survives_being_cut(&cluster.url(), 1_000).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_call_whose_client_is_away_waits_out_a_restart_of_redis() {
    // With `everysec`, Redis may reply before it has written while a slow disk is busy.
    let mut redis = RedisServer::with(&["--appendonly", "yes", "--appendfsync", "no"]);
    let permits = Arc::new(Semaphore::new(0));
    let (here, there) = (serve(&redis.url(), &permits).await, serve(&redis.url(), &permits).await);
    let client = Legacy::open(&here).await;
    let mut call = client.call(&here, "unwatched", json!({})).await;
    assert_eq!(call.next().await, None);
    redis.kill();
    permits.add_permits(1);
    until("the tool has gone on", async || permits.available_permits() == 0).await;
    // These wait on the same connection as the call, which so meets the outage too.
    for _ in 0..2 {
        assert_eq!(client.resume(&here, &call.last_id).await.status(), 503);
    }
    redis.restart();
    until("the session is back", async || client.ping(&there).await == 200).await;
    let mut rest = client.resume(&there, &call.last_id).await;
    assert_eq!(rest.message().await["params"]["progress"].as_f64(), Some(1.0));
    assert_eq!(text(&rest.message().await), "done");
}
