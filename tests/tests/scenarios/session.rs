//! Negotiation, and what travels with every request.

use mcp::Revision;
use mcp::jsonrpc::ErrorCode;
use mcp::types::LoggingLevel;
use mcp_tests::scenario::{Shout, Whisper, Words};
use serde_json::{Value, json};

use crate::matrix::*;

#[tokio::test]
async fn the_client_finds_the_servers_revision() {
    everywhere(async |cell| {
        let client = cell.start(builder(), &[cell.revision]).await.unwrap();
        assert_eq!(client.revision(), cell.revision);
        assert_eq!(text(&client, "echo", json!({"text": "hello"})).await, "hello");
        assert_eq!(cell.sent("server/discover").len(), 1);
        assert_eq!(cell.sent("initialize").is_empty(), cell.revision.is_modern());
    })
    .await;
}

#[tokio::test]
async fn a_pinned_client_refuses_any_other_revision() {
    everywhere(async |cell| {
        let others: Vec<_> = Revision::ALL.iter().copied().filter(|other| *other != cell.revision).collect();
        let refusal = cell.start(builder().revision(cell.revision), &others).await.unwrap_err().to_string();
        assert!(refusal.contains(cell.revision.as_str()), "{refusal}");
    })
    .await;
}

#[tokio::test]
async fn the_server_describes_itself() {
    everywhere(async |cell| {
        let client = cell.client().await;
        let server = client.server();
        let info = server.info.as_ref().unwrap();
        assert_eq!((info.name.as_str(), info.version.as_str()), ("scenarios", "1.2.3"));
        assert_eq!(server.instructions.as_deref(), Some("Try everything."));
        let offered = &server.capabilities;
        assert!(offered.prompts.is_some() && offered.resources.is_some() && offered.completions.is_some());
        assert_eq!(offered.tools.as_ref().unwrap().list_changed.unwrap_or_default(), cell.has_context());
        client.ping().await.unwrap();
        client.close().await;
        assert!(client.call("echo", json!({"text": "late"})).await.is_err());
    })
    .await;
}

#[tokio::test]
async fn a_handler_sees_the_requests_context() {
    everywhere(async |cell| {
        let seen: Value =
            cell.client().await.call("inspect", ()).meta("example/trace", "t1").await.unwrap().parse().unwrap();
        assert_eq!(seen["trace"], "t1");
        if cell.has_context() {
            assert_eq!(seen["client"], "tester");
        }
        assert_eq!(seen["revision"], cell.revision.as_str());
    })
    .await;
}

#[tokio::test]
async fn custom_methods_travel_both_ways() {
    everywhere(async |cell| {
        let words = |text: &str| Words { text: text.into() };
        let whispers = Seen::new();
        let client = cell.connect(builder().on_notification(Whisper, whispers.callback())).await;
        assert_eq!(client.request(Shout, words("Hi")).await.unwrap(), words("HI"));
        assert_eq!(whispers.take(), [words("hi")]);

        client.notify(Whisper, words("psst")).await.unwrap();
        assert_eq!(count(&client, "psst", 1).await, 1);

        let unknown = client.request_raw("example/unknown", json!({})).await;
        assert_eq!(unknown.unwrap_err().code(), Some(ErrorCode::METHOD_NOT_FOUND));
        let malformed = client.request_raw("example/shout", json!({"text": 7})).await;
        assert_eq!(malformed.unwrap_err().code(), Some(ErrorCode::INVALID_PARAMS));
    })
    .await;
}

#[tokio::test]
async fn logs_come_only_at_the_chosen_level() {
    wherever(Cell::has_context, async |cell| {
        let entries = Seen::new();
        let client = cell.connect(builder().on_log(entries.callback())).await;
        let chatter = async || {
            text(&client, "chatter", json!({})).await;
            entries.take().into_iter().map(|entry| entry.data).collect::<Vec<_>>()
        };
        assert_eq!(chatter().await, [""; 0]);
        client.set_log_level(LoggingLevel::Warning).await.unwrap();
        assert_eq!(chatter().await, ["warning", "error"]);
        assert_eq!(cell.sent("logging/setLevel").is_empty(), cell.revision.is_modern());
    })
    .await;
}

#[tokio::test]
async fn a_modern_call_has_its_own_log_level() {
    since(Revision::V2026_07_28, async |cell| {
        let client = cell.client().await;
        client.call("chatter", ()).log_level(LoggingLevel::Error).await.unwrap();
        client.call("chatter", ()).await.unwrap();
        assert_eq!(
            cell.sent("notifications/message"),
            [json!({"level": "error", "logger": "chatter", "data": "error"})]
        );
    })
    .await;
}
