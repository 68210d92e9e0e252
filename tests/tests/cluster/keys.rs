use mcp::prelude::*;
use mcp::server::SealingKey;
use mcp_tests::redis::RedisServer;

use crate::wire::{begin_confirm, finishes_confirm};
use crate::{replicas, until};

#[tokio::test]
#[ignore = "needs Redis"]
async fn keys_rotate_are_known_before_they_seal_and_are_retired() {
    let redis = RedisServer::start();
    let keys_of_a_new_replica = async || -> Vec<String> {
        let server = Server::builder("a", "1").limits(|limits| limits.state_lifetime = std::time::Duration::ZERO);
        let server = server.extension(Redis::open(&redis.url()).unwrap()).build().unwrap();
        server.backplane().sealing_keys().await.unwrap().iter().map(SealingKey::expose).collect()
    };
    let let_a_day_pass = || {
        let script = "for _, key in ipairs(redis.call('HKEYS', KEYS[1])) do \
            if key ~= 'format' then redis.call('HINCRBY', KEYS[1], key, -86400000) end end";
        redis.query::<()>(&["EVAL", script, "1", "mcp:a:{sealing}:keys"]);
    };
    let (first, other) = tokio::join!(keys_of_a_new_replica(), keys_of_a_new_replica());
    assert_eq!((first.len(), &first), (2, &other), "replicas that start together agree");
    let_a_day_pass();
    let second = keys_of_a_new_replica().await;
    assert_eq!((&second[0], &second[1]), (&first[1], &first[0]), "the key that was announced takes over");
    let_a_day_pass();
    let third = keys_of_a_new_replica().await;
    assert_eq!((third.len(), &third[0], &third[1]), (3, &second[2], &second[0]), "the first key is retired");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn state_outlasts_a_rotation() {
    let redis = RedisServer::start();
    let [a, b] = replicas(&format!("{}?key_rotation=200ms", redis.url()));
    let state = begin_confirm(&a.url()).await;
    let fields = || redis.query::<u32>(&["HLEN", "mcp:cluster-server:{sealing}:keys"]);
    until("keys have rotated", async || fields() > 6).await;
    until("the other replica has the key", async || finishes_confirm(&b.url(), &state).await).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_replica_that_joins_an_emptied_redis_trades_keys_with_the_others() {
    let redis = RedisServer::start();
    let [old] = replicas(&redis.url());
    let before = begin_confirm(&old.url()).await;
    redis.query::<()>(&["DEL", "mcp:cluster-server:{sealing}:keys"]);
    let [new] = replicas(&redis.url());
    let after = begin_confirm(&new.url()).await;
    until("the new replica has the old key", async || finishes_confirm(&new.url(), &before).await).await;
    until("the old replica has the new key", async || finishes_confirm(&old.url(), &after).await).await;
}
