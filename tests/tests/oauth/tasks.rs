//! A task is its user's, for as long as they hold its tool's scope.

use mcp::auth::{ResourceServer, Secret};
use mcp::prelude::*;
use mcp::tasks::Started;
use mcp::tasks::store::MemoryTaskStore;
use mcp::{Error, Revision, TransportError};

#[mcp_tool(task, scope = "export", policy = |who| who.subject() != "user-c")]
async fn export() -> &'static str {
    "exported"
}

#[tokio::test]
async fn a_task_is_unknown_to_another_user_and_needs_its_scope() {
    // A token is a subject and its scopes.
    let verify = async |token: Secret| {
        let mut words = token.expose().split('+');
        Ok(Principal::new("issuer", words.next().unwrap()).with_scopes(words))
    };
    let server = Server::builder("orders", "1").extension(Tasks::new(MemoryTaskStore::new())).add(export_tool());
    let url = crate::serve(server, ResourceServer::new("https://login.example.com").verifier(verify)).await;

    for revision in [Revision::V2026_07_28, Revision::V2025_11_25] {
        let connect = async |token| {
            let builder = Client::builder("agent", "1").revision(revision).extension(FollowTasks);
            builder.connect(HttpTransport::new(&url).unwrap().bearer(token).unwrap()).await.unwrap()
        };
        let (owner, other, unscoped) =
            (connect("user-a+export").await, connect("user-b+export").await, connect("user-a").await);
        let Started::Task(task) = owner.start_task("export", ()).await.unwrap() else { panic!("no task began") };

        let unknown = other.task(mcp::unguessable_id()).get().await.unwrap_err().to_string();
        assert_eq!(other.task(task.id()).get().await.unwrap_err().to_string(), unknown);
        assert_eq!(other.task(task.id()).cancel().await.unwrap_err().to_string(), unknown);
        let refused = unscoped.task(task.id()).get().await.unwrap_err();
        assert!(matches!(refused, Error::Transport(TransportError::Status { status: 403, .. })), "{refused:?}");
        assert!(connect("user-c+export").await.list_tools().await.unwrap().is_empty());
        assert_eq!(task.result().await.unwrap().text(), "exported");
    }
}
