//! A round of input is good once, whatever Redis loses.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use mcp::client::Round;
use mcp::prelude::*;
use mcp::server::{NoArguments, Server, ServerTool};
use mcp::transport::in_memory;
use mcp_tests::redis::RedisServer;

use crate::until;

/// A client of a new replica, whose tool `pay` counts a payment in its second round.
async fn replica(redis: &RedisServer, payments: &Arc<AtomicUsize>) -> Client {
    let payments = payments.clone();
    let pay = ServerTool::new("pay", move |_: NoArguments, ctx: Context| {
        let outcome = match ctx.request_state() {
            None => Err(ctx.input_required::<&str>([], Some("asked".into()))),
            Some(_) => Ok(payments.fetch_add(1, SeqCst).to_string()),
        };
        async { outcome }
    });
    let redis = Redis::open(&format!("{}?timeout=100s", redis.url())).unwrap();
    let server = Server::builder("test", "1").extension(redis).add(pay).build().unwrap();
    let (near, far) = in_memory();
    tokio::spawn(async move { server.serve(far).await });
    Client::builder("test", "1").revision(mcp::Revision::LATEST).connect(near).await.unwrap()
}

async fn begin(client: &Client) -> mcp::Result<String> {
    match client.request_raw("tools/call", json!({"name": "pay"})).once().await? {
        Round::InputRequired(asked) => Ok(asked.request_state.unwrap()),
        _ => panic!("the first round has ended the call"),
    }
}

async fn finish(client: &Client, state: &str) -> mcp::Result<()> {
    client.request_raw("tools/call", json!({"name": "pay", "requestState": state})).once().await.map(drop)
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_used_round_stays_used_and_later_rounds_work() {
    let evict = |redis: &mut RedisServer| {
        let keys: Vec<String> = redis.query(&["KEYS", "*:record:*"]);
        keys.iter().for_each(|key| redis.query::<()>(&["DEL", key]));
    };
    let flush = |redis: &mut RedisServer| redis.query::<()>(&["FLUSHALL"]);
    let losses: [fn(&mut RedisServer); 3] = [evict, flush, RedisServer::restart];
    for lose in losses {
        let mut redis = RedisServer::start();
        let payments = Arc::default();
        let issuer = replica(&redis, &payments).await;
        let used = begin(&issuer).await.unwrap();
        redis.query::<()>(&["SAVE"]);
        let other = replica(&redis, &payments).await;
        finish(&other, &used).await.unwrap();
        assert!(finish(&issuer, &used).await.unwrap_err().to_string().contains("has been used"));

        lose(&mut redis);
        for client in [&issuer, &other] {
            until("the replica reaches Redis", async || begin(client).await.is_ok()).await;
            assert_eq!(finish(client, &used).await.unwrap_err().code(), Some(mcp::jsonrpc::ErrorCode::INVALID_PARAMS));
        }
        assert_eq!(payments.load(SeqCst), 1);
        // These rounds share their records with the used one.
        for _ in 0..64 {
            finish(&other, &begin(&issuer).await.unwrap()).await.unwrap();
        }
        finish(&other, &used).await.unwrap_err();
        assert_eq!(payments.load(SeqCst), 65);
    }
}
