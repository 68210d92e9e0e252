//! A client for tests: the real client and the real server, joined in memory.
//!
//! ```
//! # use mcp_core::{mcp_tool, serde_json::json};
//! # use mcp_host::Host;
//! #[mcp_tool]
//! async fn double(n: i32) -> String {
//!     (2 * n).to_string()
//! }
//!
//! # #[tokio::main] async fn main() -> mcp_core::Result<()> {
//! let client = Host::builder("doubler", "1.0.0").add(double_tool()).test_client().await?;
//! assert_eq!(client.call("double", json!({"n": 21})).await?.text(), "42");
//! # Ok(()) }
//! ```

use std::collections::VecDeque;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use futures_util::{FutureExt, future};
use mcp_core::client::{Client, ClientBuilder};
use mcp_core::jsonrpc::{Notification, RpcError};
use mcp_core::server::{Caller, Principal};
use mcp_core::transport::in_memory;
use mcp_core::types::notification::Progress;
use mcp_core::types::{
    CreateMessageResult, ElicitAction, ElicitParams, ElicitResult, NotificationMethod, ProgressParams, Role, Root,
    SamplingContent,
};
use mcp_core::{BoxError, BoxFuture, Result, Revision, lock};
use serde_json::Value;
use tokio::sync::watch;

use crate::{Host, HostBuilder};

impl HostBuilder {
    /// Builds the host and connects a client to it, once the result is awaited.
    pub fn test_client(self) -> TestClientBuilder {
        TestClientBuilder::new(self.build().boxed())
    }
}

impl Host {
    /// Connects a client to this host, once the result is awaited. Several can act as different users.
    pub fn test_client(&self) -> TestClientBuilder {
        TestClientBuilder::new(future::ok(self.clone()).boxed())
    }
}

/// Describes a [`TestClient`]. Await it to connect.
///
/// By default it speaks the newest revision as the local user, who has no principal and is not asked for scopes.
/// Scripted answers are given in order, and a question past the end of the script fails the call.
#[must_use]
pub struct TestClientBuilder {
    host: BoxFuture<'static, Result<Host>>,
    client: ClientBuilder,
    caller: Caller,
    script: Arc<Mutex<Script>>,
}

#[derive(Default)]
struct Script {
    answers: VecDeque<ElicitResult>,
    samples: VecDeque<CreateMessageResult>,
    questions: Vec<ElicitParams>,
}

impl TestClientBuilder {
    /// Calls as `principal`, with its scopes.
    pub fn principal(mut self, principal: Principal) -> Self {
        self.caller = Caller::default().with_principal(principal);
        self
    }

    /// Calls as a remote user who has not signed in.
    pub fn anonymous(mut self) -> Self {
        self.caller = Caller::default();
        self
    }

    /// Speaks this revision.
    pub fn revision(self, revision: Revision) -> Self {
        self.client(|client| client.revision(revision))
    }

    /// Accepts the next question: a form with the object `content`, or a URL with `Value::Null`.
    pub fn accept(self, content: Value) -> Self {
        let mut answer = ElicitResult::new(ElicitAction::Accept);
        answer.content = serde_json::from_value(content).expect("the content of a form is an object");
        self.answer(answer)
    }

    /// Declines the next question.
    pub fn decline(self) -> Self {
        self.answer(ElicitResult::new(ElicitAction::Decline))
    }

    /// Dismisses the next question.
    pub fn cancel(self) -> Self {
        self.answer(ElicitResult::new(ElicitAction::Cancel))
    }

    /// Answers the next sampling request with this text.
    pub fn sample(self, text: impl Into<String>) -> Self {
        let reply = CreateMessageResult::new(Role::Assistant, [SamplingContent::from(text.into())], "test-model");
        lock(&self.script).samples.push_back(reply);
        let script = self.script.clone();
        self.client(|client| client.on_sample(move |_| next_of(&mut lock(&script).samples, "a sampling request")))
    }

    /// Answers every request for roots with these URIs.
    pub fn roots(self, uris: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let roots: Vec<_> = uris.into_iter().map(Root::new).collect();
        self.client(|client| client.on_roots(move || future::ok(roots.clone())))
    }

    /// Does anything that a [`ClientBuilder`] can, such as answering by the question with `on_elicit`.
    pub fn client(mut self, change: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Self {
        self.client = change(self.client);
        self
    }

    fn new(host: BoxFuture<'static, Result<Host>>) -> Self {
        let script = Arc::<Mutex<Script>>::default();
        let scripted = script.clone();
        // A test may want to see what a handler makes of a wrong answer.
        let client = Client::builder("test-client", env!("CARGO_PKG_VERSION")).validate_answers(false);
        let client = client.elicit_urls().on_elicit(move |asked| {
            let mut script = lock(&scripted);
            script.questions.push(asked);
            next_of(&mut script.answers, "a question")
        });
        Self { host, client, caller: Caller::local(), script }
    }

    fn answer(self, answer: ElicitResult) -> Self {
        lock(&self.script).answers.push_back(answer);
        self
    }
}

fn next_of<T>(answers: &mut VecDeque<T>, what: &str) -> future::Ready<Result<T, BoxError>> {
    // As a protocol error, the text reaches the test in both eras.
    let unscripted = || RpcError::invalid_request(format!("the test's script has no answer left for {what}")).into();
    future::ready(answers.pop_front().ok_or_else(unscripted))
}

impl IntoFuture for TestClientBuilder {
    type Output = Result<TestClient>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { host, client, caller, script } = self;
        Box::pin(async move {
            let (host, (near, far)) = (host.await?, in_memory());
            let server = host.server().clone();
            // It ends when the client is dropped.
            tokio::spawn(async move { server.serve_as(far, caller).await });
            let (record, notifications) = watch::channel(Vec::new());
            let client = client.on_any_notification(move |one| record.send_modify(|all| all.push(one.clone())));
            Ok(TestClient { client: client.connect(near).await?, host, script, notifications })
        })
    }
}

/// A [`Client`] that also remembers what it was asked and told.
pub struct TestClient {
    client: Client,
    host: Host,
    script: Arc<Mutex<Script>>,
    notifications: watch::Receiver<Vec<Notification>>,
}

impl TestClient {
    /// The host that it talks to.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// The questions that came, in order.
    pub fn questions(&self) -> Vec<ElicitParams> {
        lock(&self.script).questions.clone()
    }

    /// The progress that came, in order. All of a call's progress is here once the call has returned.
    pub fn progress(&self) -> Vec<ProgressParams> {
        self.notifications::<Progress>()
    }

    /// The notifications of one method that came, in order.
    pub fn notifications<N: NotificationMethod>(&self) -> Vec<N::Params> {
        let all = self.notifications.borrow();
        let matching = all.iter().filter(|one| one.method() == N::NAME);
        matching.map(|one| one.params.parse().expect("a notification has the params of its method")).collect()
    }

    /// Waits until `count` notifications of one method have come in all, and gives them.
    pub async fn wait_for<N: NotificationMethod>(&self, count: usize) -> Vec<N::Params> {
        let enough = |all: &Vec<Notification>| all.iter().filter(|one| one.method() == N::NAME).count() >= count;
        self.notifications.clone().wait_for(enough).await.map(drop).expect("the client holds the sender");
        self.notifications::<N>()
    }
}

impl Deref for TestClient {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl fmt::Debug for TestClient {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("TestClient").field(&self.client).finish()
    }
}
