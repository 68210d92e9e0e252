//! The records that replicas share, and what a burst of changes leaves behind.

use mcp::http::redis::{Redis, RedisRecords};
use mcp::server::Server;
use mcp::server::records::{Records, contract};
use mcp_tests::redis::{RedisCluster, RedisServer};

fn records(url: &str) -> RedisRecords {
    RedisRecords::new(&Redis::open(&format!("{url}?timeout=100s")).unwrap(), "test")
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_records_pass_the_contract_on_redis_and_on_a_cluster() {
    let single = RedisServer::start();
    let cluster = RedisCluster::start();
    for url in [single.url(), cluster.url()] {
        contract::records(records(&url), records(&url)).await;
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn format_1_is_read_and_replicas_agree_on_one_new_generation() {
    let redis = RedisServer::start();
    let commands: Vec<Vec<&str>> = serde_json::from_str(include_str!("fixtures/records-format-1.json")).unwrap();
    commands.iter().for_each(|command| redis.query::<()>(command));
    let replicas = [(); 8].map(|()| records(&redis.url()));
    let names = futures_util::future::try_join_all(replicas.iter().map(Records::generation)).await.unwrap();
    assert!(names.iter().all(|name| *name == names[0]), "{names:?}");
    assert!(names[0].as_ref().is_some_and(|name| name != "of-an-earlier-process"), "{names:?}");
    assert_eq!(replicas[0].get("a:b").await.unwrap().as_deref(), Some("kept"));

    redis.query::<()>(&["HSET", "mcp:test:{records}:record:a:b", "format", "2"]);
    assert!(replicas[0].get("a:b").await.unwrap_err().to_string().contains("format 2"));
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn each_change_trims_a_bounded_part_of_an_old_burst() {
    const HEAD: &str = "mcp:test:{backplane}:head";
    const LOG: &str = "mcp:test:{backplane}:log";
    let redis = RedisServer::start();
    let burst = "for n = 1, 1000 do redis.call('XADD', KEYS[1], '1-' .. n, 'at', 1, 'data', '0123456789') end";
    redis.query::<()>(&["EVAL", burst, "1", LOG]);
    redis.query::<()>(&["HSET", HEAD, "format", "1", "time", "1", "number", "1000", "bytes", "10000", "oldest", "1"]);
    // The sealing keys are there already, so that the server announces nothing by itself.
    let keys = ["HSET", "mcp:test:{sealing}:keys", "format", "1"];
    let [current, next] = ['A', 'E'].map(|last| format!("{}{last}=", "A".repeat(42)));
    redis.query::<()>(&[&keys[..], &[&current, "1", &next, "99999999999999"]].concat());
    let server = Server::builder("test", "1").extension(Redis::open(&redis.url()).unwrap()).build().unwrap();
    for left in [745, 490, 235, 4] {
        server.resource_updated("file:///a").await.unwrap();
        assert_eq!(redis.query::<u32>(&["XLEN", LOG]), left);
    }
}
