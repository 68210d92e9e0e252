//! The Redis store, as Redis is deployed.

use std::time::Duration;

use mcp::prelude::*;
use mcp::tasks::store::{Admission, Condition, Demand, Phase, Record, RedisTaskStore, Room, TaskStore, contract};
use mcp_tests::redis::{RedisCluster, RedisSentinel, RedisServer};

use crate::losses::next_grant;

/// A URL with a timeout that a busy machine does not reach.
pub(crate) fn patient(url: &str) -> String {
    format!("{url}{}timeout=100s", if url.contains('?') { '&' } else { '?' })
}

pub(crate) fn store(url: &str) -> RedisTaskStore {
    RedisTaskStore::new(Redis::open(&patient(url)).unwrap(), "test")
}

fn queued() -> Record {
    Record { id: "a".into(), owner: None, epoch: 0, phase: Phase::Queued, state: String::new() }
}

async fn keeps_the_contracts(url: &str) {
    contract::task_store(store(url), store(url)).await;
    contract::fair_task_store(store(url), store(url)).await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn it_keeps_the_contract_and_leaves_nothing_of_a_removed_task() {
    let redis = RedisServer::start();
    keeps_the_contracts(&redis.url()).await;
    let mut keys: Vec<String> = redis.query(&["KEYS", "*"]);
    keys.sort();
    assert_eq!(keys, ["mcp:test:{tasks}:format", "mcp:test:{tasks}:history"]);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn it_keeps_the_contract_on_a_cluster_and_behind_a_sentinel() {
    let (cluster, sentinel) = (RedisCluster::start(), RedisSentinel::start());
    for url in [cluster.url(), sentinel.url()] {
        keeps_the_contracts(&url).await;
    }
    a_slot_that_is_half_moved_hides_no_task(&cluster).await;
}

async fn a_slot_that_is_half_moved_hides_no_task(cluster: &RedisCluster) {
    let store = store(&cluster.url());
    store.create(queued(), String::new(), Room::ANY).await.unwrap();
    let slot = cluster.nodes[0].query::<u32>(&["CLUSTER", "KEYSLOT", "{tasks}"]).to_string();
    let (holders, others): (Vec<_>, Vec<_>) = cluster.nodes.iter().partition(|node| node.query::<u32>(&["DBSIZE"]) > 0);
    let (source, target) = (holders[0], others[0]);
    let [source_id, target_id] = [source, target].map(|node| node.query::<String>(&["CLUSTER", "MYID"]));
    target.query::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &source_id]);
    source.query::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &target_id]);

    let port = target.address.port().to_string();
    for key in ["mcp:test:{tasks}:lanes", "mcp:test:{tasks}:format"] {
        source.query::<()>(&["MIGRATE", "127.0.0.1", &port, key, "0", "100000"]);
        let error = store.get("a").await.unwrap_err().to_string();
        assert!(error.contains("rehashing of slot"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs Valkey"]
async fn it_keeps_the_contract_on_valkey() {
    let valkey = RedisServer::valkey();
    keeps_the_contracts(&valkey.url()).await;
}

/// The layout of the keys. What is in a task's `state` and `call` has a fixture of its own, in `mcp-tasks`.
#[tokio::test]
#[ignore = "needs Redis"]
async fn each_format_opens_whole_and_a_newer_one_is_refused() {
    for fixture in [include_str!("format-1.redis"), include_str!("format-2.redis")] {
        opens_whole(fixture).await;
    }
}

async fn opens_whole(fixture: &str) {
    let redis = RedisServer::start();
    let run_id: String = redis.query::<::redis::InfoDict>(&["INFO", "server"]).get("run_id").unwrap();
    for command in fixture.replace("RUN_ID", &run_id).lines() {
        redis.query::<mcp::http::redis::Value>(&Vec::from_iter(command.split(' ')));
    }
    let store = store(&redis.url());
    let listed = store.list("user-a", "", 9).await.unwrap();
    let found: Vec<_> = listed.iter().map(|task| (&*task.id, task.epoch, task.phase, &*task.state)).collect();
    let expected = [
        ("a", 1, Phase::Running, "state-a"),
        ("b", 0, Phase::Queued, "state-b"),
        ("c", 2, Phase::Waiting { until: 5000 }, "state-c"),
        ("d", 2, Phase::Ended { until: 6000 }, "state-d"),
    ];
    assert_eq!(found, expected);
    assert_eq!(store.steps("a").await.unwrap(), [("key-a".into(), "value-a".into())].into());
    let fourth = Record { id: "e".into(), owner: Some("user-a".into()), ..queued() };
    let room = Room { per_owner: 2, ..Room::ANY };
    assert_eq!(store.create(fourth, String::new(), room).await.unwrap(), Admission::OwnerIsFull);
    let grants = store.claim_within(Demand::any(9, Duration::ZERO)).await.unwrap();
    assert_eq!(Vec::from_iter(grants.iter().map(|grant| &*grant.claim.call)), ["call-a", "call-b"]);
    assert!(grants.iter().zip(&listed).all(|(grant, before)| grant.claim.record.epoch > before.epoch));
    assert!(grants.iter().all(|grant| grant.condition == Condition::Sound));
    assert_eq!(redis.query::<u32>(&["GET", "mcp:test:{tasks}:format"]), 2);
    assert_eq!(store.remove_expired(5000, 9).await.unwrap(), 1);

    redis.query::<()>(&["SET", "mcp:test:{tasks}:format", "3"]);
    let error = store.get("a").await.unwrap_err().to_string();
    assert!(error.contains("format 3") && error.contains("upgrade"), "{error}");
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_long_queue_of_format_1_moves_over_in_parts_and_many_leases_are_renewed_in_parts() {
    let redis = RedisServer::start();
    let fill = "redis.call('SET', KEYS[1] .. 'format', 1)
        for id = 1, 600 do
          local entry = redis.call('XADD', KEYS[1] .. 'work', '*', 'id', id)
          redis.call('HSET', KEYS[1] .. 'task:' .. id, 'call', '', 'phase', 'queued', 'until', 0, 'entry', entry, 'epoch', 0, 'state', '')
        end";
    redis.query::<()>(&["EVAL", fill, "1", "mcp:test:{tasks}:"]);
    let store = store(&redis.url());
    let mut leases = Vec::new();
    for count in [256, 256, 88, 0] {
        let claims = store.claim(600, Duration::MAX).await.unwrap();
        assert_eq!(claims.len(), count);
        leases.extend(claims.iter().map(|claim| claim.lease()));
    }
    redis.query::<()>(&["CONFIG", "RESETSTAT"]);
    assert_eq!(store.renew(leases).await.unwrap(), [true; 600]);
    assert!(redis.query::<String>(&["INFO", "commandstats"]).contains("cmdstat_evalsha:calls=3,"));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_full_redis_refuses_a_task_whole() {
    let redis = RedisServer::with(&["--maxmemory", "1", "--maxmemory-policy", "noeviction"]);
    let error = store(&redis.url()).create(queued(), String::new(), Room::ANY).await.unwrap_err();
    assert!(error.to_string().contains("maxmemory"), "{error}");
    assert_eq!(redis.query::<u32>(&["DBSIZE"]), 0);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_full_redis_refuses_a_step_and_still_lets_tasks_end_and_expire() {
    let redis = RedisServer::with(&["--maxmemory-policy", "noeviction"]);
    let store = store(&redis.url());
    store.create(queued(), String::new(), Room::ANY).await.unwrap();
    redis.query::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    let claim = store.claim(1, Duration::MAX).await.unwrap().remove(0);
    let error = store.add_step(claim.lease(), "key".into(), "value".into()).await.unwrap_err();
    assert!(error.to_string().contains("maxmemory"), "{error}");
    assert_eq!(store.renew(vec![claim.lease()]).await.unwrap(), [true]);
    assert!(store.replace(Record { phase: Phase::Ended { until: 1 }, ..claim.record }).await.unwrap());
    assert_eq!(store.remove_expired(1, 9).await.unwrap(), 1);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_worker_whose_claim_redis_has_lost_is_fenced() {
    let mut redis = RedisServer::start();
    let before = store(&redis.url());
    before.create(queued(), String::new(), Room::ANY).await.unwrap();
    redis.query::<()>(&["SAVE"]);
    let stale = before.claim(1, Duration::MAX).await.unwrap()[0].lease();
    redis.restart();

    let after = store(&redis.url());
    let successor = next_grant(&after).await.claim.lease();
    assert!(!after.checkpoint(stale.clone(), 1, "stale".into()).await.unwrap());
    assert_eq!(after.renew(vec![stale, successor]).await.unwrap(), [false, true]);
}
