//! What both roles log of a task.

use mcp_tasks::TaskClient;
use serde_json::json;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event, Metadata, Subscriber};

use crate::extension::listen;
use crate::support::*;

/// Keeps each event of the audit log as a line.
struct Audit(Log, LevelFilter);

impl Subscriber for Audit {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "mcp_tasks::audit"
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.1)
    }

    fn event(&self, event: &Event<'_>) {
        let mut values = Vec::new();
        event.record(&mut |_: &Field, value: &dyn std::fmt::Debug| values.push(format!("{value:?}")));
        self.0.push(values.join(" ").replace('"', ""));
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[tokio::test(start_paused = true)]
async fn creation_end_and_every_request_for_a_task_are_logged_with_the_caller() {
    // While `tracing` knows of just one subscriber, a thread without it can switch an event off for all threads.
    let _other = Dispatch::new(Audit(Log::default(), LevelFilter::OFF));
    let log = Log::default();
    let _logging = tracing::subscriber::set_default(Audit(log.clone(), LevelFilter::DEBUG));

    let server = server(job(&Log::default()));
    let modern = sign_in(&server, MODERN, user("user-a")).await;
    let legacy = sign_in(&server, LEGACY, user("user-a")).await;
    let task = start(&modern, "job", json!({"steps": 5})).await;
    legacy.task(task.id()).result().await.unwrap();
    task.result().await.unwrap();
    legacy.list_tasks().await.unwrap();
    listen(&modern, json!([task.id()])).await.unwrap();
    sign_in(&server, MODERN, user("user-b")).await.task(task.id()).get().await.unwrap_err();

    let (lines, label) = (log.lines(), &task.id()[..16]);
    let [owner, other] = ["user-a", "user-b"].map(|name| user(name).key().to_string());
    let count = |line: String| lines.iter().filter(|logged| **logged == line).count();
    for once in [
        format!("a task was created {label} job {owner} Working"),
        format!("a call became a task {label} job"),
        format!("a task was read {label} tasks/result {owner}"),
        format!("a task has ended {label} job {owner} Completed"),
        format!("a task was read {label} tasks/list {owner}"),
        format!("a task was read {label} subscriptions/listen {owner}"),
        format!("a task was withheld {label} tasks/get {other}"),
    ] {
        assert_eq!(count(once.clone()), 1, "{once} in {lines:#?}");
    }
    assert!(count(format!("a task was read {label} tasks/get {owner}")) > 0, "{lines:#?}");
    assert!(count(format!("a task has a new status {label} Completed")) > 0, "{lines:#?}");
    assert!(!lines.concat().contains(&task.id()[..17]));
}
