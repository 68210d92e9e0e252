//! Our own client, in both eras. All of its requests share one HTTP/2 connection.

use mcp::client::Change;
use mcp::http::client::HttpClient;
use mcp::prelude::*;
use mcp::types::SubscriptionFilter;
use mcp::{BoxError, Revision};
use mcp_tests::PATIENCE;
use tokio::runtime::{Builder, Runtime};

/// Dropping it closes the connection.
pub(crate) struct Http2 {
    transport: HttpTransport,
    runtime: Runtime,
}

impl Http2 {
    pub(crate) fn new(url: &str) -> Result<Self, BoxError> {
        let pool = HttpClient::new(reqwest::Client::builder().no_proxy().http2_prior_knowledge())?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        Ok(Self { transport: HttpTransport::new(url)?.client(pool), runtime })
    }

    pub(crate) fn round(&self, name: &str) -> Result<(), BoxError> {
        [Revision::LATEST, Revision::LATEST_LEGACY].into_iter().try_for_each(|revision| {
            self.runtime.block_on(async { tokio::time::timeout(PATIENCE, self.visit(revision, name)).await? })
        })
    }

    async fn visit(&self, revision: Revision, name: &str) -> Result<(), BoxError> {
        let user = Client::builder("soak", "1.0.0").on_elicit(async |_| Ok(ElicitResult::accept(json!({"ok": true}))?));
        let client = user.revision(revision).connect(self.transport.clone()).await?;
        let mut changes = client.listen(SubscriptionFilter::new().with_resource_subscriptions([name.into()])).await?;

        // More than the first window of a stream.
        let long = name.repeat(10_000);
        assert!(client.call("echo", json!({"text": long})).await?.text() == long);
        assert_eq!(client.call("confirm", json!({"item": name})).await?.text(), format!("{name}:true"));
        client.call("touch", json!({"uri": name})).await?;
        assert_eq!(changes.next().await.transpose()?, Some(Change::Resource(name.into())));

        // Dropping a call that has begun resets its stream.
        let (report, mut begun) = tokio::sync::mpsc::unbounded_channel();
        tokio::select! {
            result = client.call("hang", ()).on_progress(move |_| _ = report.send(())) => panic!("{result:?}"),
            _ = begun.recv() => {}
        }
        drop(changes);
        client.close().await;
        Ok(())
    }
}
