//! The ready-made limits, and filters.

use std::time::Duration;

use mcp_core::jsonrpc::ErrorCode;
use mcp_core::server::{CacheHint, Context, Principal, ToolError};
use mcp_core::types::notification::ToolListChanged;
use mcp_core::types::{CacheScope, ElicitAction, ElicitResult, SubscriptionFilter};
use mcp_core::{Error, Result, mcp_tool};
use mcp_host::{ConcurrencyLimit, Inject, RateLimit, Timeout};
use serde_json::json;
use tokio::time::sleep;

use crate::{Confirm, ERAS, Log, host};

const TEN_SECONDS: Timeout = Timeout::new(Duration::from_secs(10));

#[mcp_tool]
async fn nap(seconds: u64, log: Inject<Log>) -> &'static str {
    log.add("asleep");
    sleep(Duration::from_secs(seconds)).await;
    "awake"
}

#[tokio::test(start_paused = true)]
async fn a_timeout_tells_the_model_and_a_tool_can_have_its_own() -> Result<()> {
    let patient = mcp_core::server::Primitives::from(nap_tool().attach(Timeout::new(Duration::from_secs(20))));
    let host = host().0.middleware(TEN_SECONDS).add(nap_tool()).add(patient.with_prefix("long_"));
    let client = host.test_client().await?;
    assert_eq!(client.call("nap", json!({"seconds": 9})).await?.text(), "awake");
    let stopped = client.call("nap", json!({"seconds": 11})).await?;
    assert!(stopped.is_error == Some(true) && stopped.text().contains("stopped after 10s (timeout)"));
    assert_eq!(client.call("long_nap", json!({"seconds": 11})).await?.text(), "awake");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_timeout_counts_each_round_and_not_the_wait_for_the_user() -> Result<()> {
    #[mcp_tool]
    async fn ask(after: u64, ctx: Context) -> Result<String, ToolError> {
        sleep(Duration::from_secs(6)).await;
        let Confirm { ok } = ctx.elicit("sure", "Sure?").await?;
        sleep(Duration::from_secs(after)).await;
        Ok(ok.to_string())
    }

    let slow_user = async |_| {
        sleep(Duration::from_secs(30)).await;
        Ok(ElicitResult::new(ElicitAction::Accept).with_content(json!({"ok": true}).as_object().unwrap().clone()))
    };
    for revision in ERAS {
        let client = host().0.middleware(TEN_SECONDS).add(ask_tool()).test_client().revision(revision);
        let client = client.client(|client| client.on_elicit(slow_user)).await?;
        assert_eq!(client.call("ask", json!({"after": 9})).await?.text(), "true");
        assert!(client.call("ask", json!({"after": 11})).await?.text().contains("(timeout)"));
    }
    Ok(())
}

#[tokio::test]
async fn a_timeout_does_not_wait_for_a_blocked_thread_that_holds_nothing() -> Result<()> {
    #[mcp_tool]
    fn block(log: Inject<Log>, ctx: Context) {
        ctx.block_on(log.until("release"));
    }

    let (host, log) = host();
    let client = host.middleware(Timeout::new(Duration::from_millis(50))).add(block_tool()).test_client().await?;
    let reply = client.call("block", ()).await;
    log.add("release");
    assert!(reply?.text().contains("(timeout)"));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_listen_stream_has_no_timeout_and_takes_no_slot() -> Result<()> {
    let host = host().0.middleware(TEN_SECONDS).middleware(ConcurrencyLimit::new(1)).add(nap_tool());
    let client = host.test_client().await?;
    let _changes = client.listen(SubscriptionFilter::default().with_tools_list_changed(true)).await?;
    assert_eq!(client.call("nap", json!({"seconds": 1})).await?.text(), "awake");
    sleep(Duration::from_secs(100)).await;
    client.host().server().list_changed(mcp_core::server::Kind::Tool).await?;
    assert_eq!(client.wait_for::<ToolListChanged>(1).await.len(), 1);
    assert_eq!(client.notifications::<mcp_core::types::notification::SubscriptionsAcknowledged>().len(), 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_call_past_the_concurrency_limit_is_refused_until_a_slot_is_free() -> Result<()> {
    let (host, log) = host();
    let client = host.middleware(ConcurrencyLimit::new(1)).add(nap_tool()).test_client().await?;
    let first = tokio::spawn(client.call("nap", json!({"seconds": 30})));
    log.until("asleep").await;
    let refusal = client.call("nap", json!({"seconds": 0})).await.unwrap_err();
    assert!(refusal.code() == Some(ErrorCode::BUSY) && refusal.to_string().contains("concurrency limit"));
    client.ping().await?;
    first.await.unwrap()?;
    assert_eq!(client.call("nap", json!({"seconds": 0})).await?.text(), "awake");
    Ok(())
}

#[tokio::test]
async fn each_principal_has_a_rate_of_its_own() -> Result<()> {
    let host = host().0.middleware(RateLimit::per_minute(2)).add(nap_tool()).build().await?;
    for user in ["user-a", "user-b"] {
        let client = host.test_client().principal(Principal::new("issuer", user)).await?;
        let nap = || client.call("nap", json!({"seconds": 0}));
        nap().await?;
        nap().await?;
        let Err(Error::Protocol(refusal)) = nap().await else { panic!("the third call was let through") };
        assert!(refusal.code == ErrorCode::BUSY && refusal.message.starts_with("More than 2 requests in 60s"));
        assert!((1..=30_000).contains(&refusal.data.unwrap()["retryAfterMs"].as_u64().unwrap()));
    }
    Ok(())
}

#[tokio::test]
async fn a_filter_hides_a_tool_and_makes_the_list_private() -> Result<()> {
    let host = host().0.add(nap_tool()).server(|server| server.list_cache(CacheHint::public(Duration::from_secs(60))));
    let host = host.filter(|ctx, _| ctx.principal().is_some()).build().await?;
    let (user, stranger) = (host.test_client().principal(Principal::new("issuer", "user-a")), host.test_client());
    let page = user.await?.list_tools_page(None).await?;
    assert_eq!((page.tools.len(), page.cache_scope), (1, Some(CacheScope::Private)));
    let stranger = stranger.anonymous().await?;
    assert!(stranger.list_tools().await?.is_empty());
    assert!(stranger.call("nap", json!({"seconds": 0})).await.unwrap_err().to_string().contains("Unknown tool"));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_for_the_user_takes_no_slot() -> Result<()> {
    #[mcp_tool]
    async fn ask(ctx: Context) -> Result<bool, ToolError> {
        Ok(ctx.elicit::<Confirm>("sure", "Sure?").await?.ok)
    }

    let slow_user = async |_| {
        sleep(Duration::from_secs(30)).await;
        Ok(ElicitResult::accept(json!({"ok": true}))?)
    };
    for revision in ERAS {
        let client = host().0.middleware(ConcurrencyLimit::new(1)).add(ask_tool()).test_client().revision(revision);
        let client = client.client(|client| client.on_elicit(slow_user)).await?;
        let meanwhile = async {
            sleep(Duration::from_secs(1)).await;
            client.call("ask", ()).await
        };
        let (first, second) = tokio::try_join!(client.call("ask", ()), meanwhile)?;
        assert_eq!([first.text(), second.text()], ["true", "true"]);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_answered_call_goes_on_although_the_running_ones_wait_for_its_lock() -> Result<()> {
    #[mcp_tool]
    async fn locked(asks: bool, lock: Inject<tokio::sync::Mutex<()>>, ctx: Context) -> Result<bool, ToolError> {
        let _held = lock.lock().await;
        Ok(!asks || ctx.elicit::<Confirm>("sure", "Sure?").await?.ok)
    }

    let slow_user = async |_| {
        sleep(Duration::from_secs(30)).await;
        Ok(ElicitResult::accept(json!({"ok": true}))?)
    };
    for revision in ERAS {
        let host = host().0.value(tokio::sync::Mutex::new(())).middleware(ConcurrencyLimit::new(1)).add(locked_tool());
        let client = host.test_client().revision(revision).client(|client| client.on_elicit(slow_user)).await?;
        let meanwhile = async {
            sleep(Duration::from_secs(1)).await;
            client.call("locked", json!({"asks": false})).await
        };
        let (first, second) = tokio::try_join!(client.call("locked", json!({"asks": true})), meanwhile)?;
        assert_eq!([first.text(), second.text()], ["true", "true"]);
    }
    Ok(())
}
