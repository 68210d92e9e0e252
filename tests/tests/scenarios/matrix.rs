//! Runs a scenario once for each revision and transport, each time with a new server.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcp::client::{Client, ClientBuilder};
use mcp::transport::{ChildProcess, in_memory};
use mcp::types::CallToolResult;
use mcp::{Error, Revision};
use mcp_tests::wire::{Side, Transcript};
use mcp_tests::{HttpProgram, PATIENCE, scenario};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

pub(crate) const SERVER: &str = env!("CARGO_BIN_EXE_scenario-server");

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Link {
    InMemory,
    Stdio,
    Stateless,
    Sessions,
    /// The HTTP+SSE transport of 2024-11-05.
    Sse,
}

pub(crate) async fn everywhere(scenario: impl AsyncFn(&Cell)) {
    wherever(|_| true, scenario).await;
}

pub(crate) async fn since(first: Revision, scenario: impl AsyncFn(&Cell)) {
    wherever(|cell| cell.revision >= first, scenario).await;
}

pub(crate) async fn wherever(applies: impl Fn(&Cell) -> bool, scenario: impl AsyncFn(&Cell)) {
    let links = [Link::InMemory, Link::Stdio, Link::Stateless, Link::Sessions, Link::Sse];
    let cells = links.into_iter().flat_map(|link| Revision::ALL.iter().map(move |revision| Cell::new(*revision, link)));
    let cells: Vec<Cell> =
        cells.filter(|cell| !(cell.link == Link::Sse && cell.revision.is_modern()) && applies(cell)).collect();
    assert!(!cells.is_empty());
    for cell in cells {
        // The last such line in a failed test's output is the cell that failed.
        println!("{} over {:?}", cell.revision, cell.link);
        tokio::time::timeout(PATIENCE, scenario(&cell)).await.expect("the scenario hangs");
        cell.transcript().validate(cell.revision, &[Side::Client, Side::Server]);
    }
}

/// One revision over one transport.
pub(crate) struct Cell {
    pub revision: Revision,
    pub link: Link,
    http_server: Mutex<Option<HttpProgram>>,
    transcript: NamedTempFile,
}

impl Cell {
    fn new(revision: Revision, link: Link) -> Self {
        Self { revision, link, http_server: Mutex::default(), transcript: NamedTempFile::new().unwrap() }
    }

    /// Whether the server remembers a legacy client between requests, or has no need to.
    pub(crate) fn has_context(&self) -> bool {
        self.revision.is_modern() || self.link != Link::Stateless
    }

    /// A client without handlers, which keeps to this cell's revision.
    pub(crate) async fn client(&self) -> Client {
        self.connect(builder()).await
    }

    /// Starts the server, and connects `client` with this cell's revision.
    pub(crate) async fn connect(&self, client: ClientBuilder) -> Client {
        self.start(client.revision(self.revision), Revision::ALL).await.unwrap()
    }

    /// Starts a server that speaks only `revisions`.
    pub(crate) async fn start(&self, client: ClientBuilder, revisions: &[Revision]) -> Result<Client, Error> {
        let mut flags = vec!["--transcript", self.transcript.path().to_str().unwrap()];
        flags.extend(revisions.iter().flat_map(|revision| ["--revision", revision.as_str()]));
        flags.extend((self.link == Link::Sessions).then_some("--sessions"));
        flags.extend((self.link == Link::Sse).then_some("--legacy-sse"));
        match self.link {
            Link::InMemory => {
                let (near, far) = in_memory();
                let server = scenario::server().revisions(revisions.iter().copied()).build().unwrap();
                let far = self.transcript().tap(far);
                tokio::spawn(async move { server.serve(far).await });
                client.connect(near).await
            }
            Link::Stdio => client.connect(ChildProcess::new(SERVER).args(flags)).await,
            Link::Stateless | Link::Sessions | Link::Sse => {
                let url = self.http_server.lock().unwrap().insert(HttpProgram::start(SERVER, &flags)).url();
                client.connect(if self.link == Link::Sse { url + "/sse" } else { url }).await
            }
        }
    }

    /// The params of each `method` that has crossed the wire.
    pub(crate) fn sent(&self, method: &str) -> Vec<Value> {
        let messages = self.transcript().messages().into_iter().map(|(_, message)| message);
        messages.filter(|message| message["method"] == method).map(|message| message["params"].clone()).collect()
    }

    /// Waits for the result of the first `method`, and returns it with the request's id.
    pub(crate) async fn result_of(&self, method: &str) -> (Value, Value) {
        loop {
            let mut messages = self.transcript().messages().into_iter().map(|(_, message)| message);
            let id = messages.find(|message| message["method"] == method).unwrap()["id"].take();
            match messages.find(|message| message["id"] == id) {
                Some(mut response) => return (id, response["result"].take()),
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    }

    fn transcript(&self) -> Transcript {
        Transcript(self.transcript.path().into())
    }
}

pub(crate) fn builder() -> ClientBuilder {
    // A child that is slow to start would be probed twice.
    Client::builder("tester", "1.0.0").limits(|limits| limits.probe_timeout = mcp_tests::PATIENCE)
}

/// The text of a call that must succeed.
pub(crate) async fn text(client: &Client, tool: &str, arguments: Value) -> String {
    let result = client.call(tool, arguments).await.unwrap();
    assert_ne!(result.is_error, Some(true), "{}", result.text());
    result.text()
}

/// The text of a call that must fail for the model to read.
pub(crate) fn failure(result: Result<CallToolResult, Error>) -> String {
    let result = result.unwrap();
    assert_eq!(result.is_error, Some(true), "{}", result.text());
    result.text()
}

/// Waits until one of the server's counters has reached `at_least`, and returns it.
pub(crate) async fn count(client: &Client, key: &str, at_least: u32) -> u32 {
    text(client, "count", json!({"key": key, "at_least": at_least})).await.parse().unwrap()
}

/// What a callback was given.
pub(crate) struct Seen<T>(Arc<Mutex<Vec<T>>>);

impl<T: Send + 'static> Seen<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn callback(&self) -> impl Fn(T) + Send + Sync + use<T> {
        let seen = self.0.clone();
        move |value| seen.lock().unwrap().push(value)
    }

    pub(crate) fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}
