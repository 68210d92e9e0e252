//! Servers, clients, and a store that a test can cut off.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcp_core::client::{Client, ClientBuilder, Round};
use mcp_core::jsonrpc::RpcError;
use mcp_core::server::{
    Caller, Context, NoArguments, Primitives, Principal, Server, ServerBuilder, ServerTool, ToolError,
};
use mcp_core::transport::in_memory;
use mcp_core::types::ElicitResult;
use mcp_core::{Error, Result, Revision};
use mcp_tasks::store::{Admission, Claim, Lease, MemoryTaskStore, Record, Room, StoreFuture, TaskStore};
use mcp_tasks::{FollowTasks, Started, Task, TaskClient, TaskHandle, TaskStatus, TaskTool, Tasks};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

pub(crate) const MODERN: Revision = Revision::V2026_07_28;
pub(crate) const LEGACY: Revision = Revision::V2025_11_25;
pub(crate) const SECOND: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
pub(crate) struct Confirm {
    pub(crate) ok: bool,
}

/// What handlers did, in order.
#[derive(Clone, Default)]
pub(crate) struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub(crate) fn push(&self, line: impl ToString) {
        self.0.lock().unwrap().push(line.to_string());
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    pub(crate) async fn reaches(&self, length: usize) {
        eventually(async || (self.lines().len() >= length).then_some(())).await;
    }
}

/// `job` takes `steps` steps of a second each, and logs their numbers.
pub(crate) fn job(log: &Log) -> ServerTool {
    #[derive(Deserialize, schemars::JsonSchema)]
    struct Job {
        steps: u32,
    }
    let log = log.clone();
    let handler = move |Job { steps }, ctx: Context| {
        let log = log.clone();
        async move {
            for step in 0..steps {
                let work = async {
                    sleep(SECOND).await;
                    log.push(step);
                    Ok(())
                };
                ctx.step(&step.to_string(), work).await?;
                ctx.progress(f64::from(step + 1), f64::from(steps)).await;
            }
            Ok("done")
        }
    };
    ServerTool::new("job", handler).task(true)
}

/// A task without arguments.
pub(crate) fn tool<F, T, M>(name: &str, handler: impl Fn(Context) -> F + Send + Sync + 'static) -> ServerTool
where
    F: Future<Output = Result<T, ToolError>> + Send + 'static,
    T: mcp_core::server::ToolOutput<M>,
{
    ServerTool::new(name, move |_: NoArguments, ctx| handler(ctx)).task(true)
}

pub(crate) fn confirm() -> ServerTool {
    tool("confirm", async |ctx| Ok(ctx.elicit::<Confirm>("confirm", "Sure?").await?.ok.to_string()))
}

pub(crate) fn builder(tasks: Tasks, tools: impl Into<Primitives>) -> ServerBuilder {
    Server::builder("test", "1.0.0").extension(tasks).add(tools)
}

pub(crate) fn replica(store: &(impl TaskStore + Clone), tools: impl Into<Primitives>) -> Server {
    builder(Tasks::new(store.clone()), tools).build().unwrap()
}

pub(crate) fn server(tools: impl Into<Primitives>) -> Server {
    replica(&MemoryTaskStore::new(), tools)
}

/// A client that knows nothing of tasks, and says yes to every form.
pub(crate) fn plain(revision: Revision) -> ClientBuilder {
    let yes = |_| async { Ok(ElicitResult::accept(Confirm { ok: true })?) };
    Client::builder("client", "1.0.0").revision(revision).on_elicit(yes)
}

pub(crate) async fn connect_as(server: &Server, client: ClientBuilder, caller: Caller) -> Client {
    let (server, (near, far)) = (server.clone(), in_memory());
    tokio::spawn(async move { server.serve_as(far, caller).await });
    client.connect(near).await.unwrap()
}

pub(crate) async fn connect(server: &Server, revision: Revision) -> Client {
    connect_as(server, plain(revision).extension(FollowTasks), Caller::default()).await
}

pub(crate) fn user(subject: &str) -> Principal {
    Principal::new("https://issuer.example", subject)
}

pub(crate) async fn sign_in(server: &Server, revision: Revision, who: Principal) -> Client {
    connect_as(server, plain(revision).extension(FollowTasks), Caller::default().with_principal(who)).await
}

/// It has the shape of an id.
pub(crate) fn unknown_id() -> String {
    "A".repeat(34)
}

pub(crate) async fn start(client: &Client, tool: &str, arguments: Value) -> TaskHandle {
    match client.start_task(tool, arguments).await.unwrap() {
        Started::Task(task) => task,
        Started::Done(result) => panic!("no task, but {result:?}"),
    }
}

/// One request, and its result as it came.
pub(crate) async fn send(client: &Client, method: &str, params: Value) -> Result<Value, RpcError> {
    match client.request_raw(method, params).once().await {
        Ok(Round::Complete(result) | Round::Other(result)) => Ok(result.parse().unwrap()),
        Ok(Round::InputRequired(result)) => Ok(json!(result)),
        Err(Error::Protocol(error)) => Err(error),
        Err(error) => panic!("{error}"),
    }
}

pub(crate) fn naming(task: &TaskHandle) -> Value {
    json!({"taskId": task.id()})
}

pub(crate) fn yes_to(key: &str) -> serde_json::Map<String, Value> {
    [(key.to_owned(), json!({"action": "accept", "content": {"ok": true}}))].into_iter().collect()
}

pub(crate) async fn reaches(task: &TaskHandle, status: TaskStatus) -> Task {
    let settled = async || Some(task.get().await.unwrap()).filter(|now| now.status == status || now.status.is_final());
    let task = eventually(settled).await;
    assert_eq!(task.status, status, "{task:?}");
    task
}

pub(crate) async fn eventually<T>(mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let polls = async {
        loop {
            match check().await {
                Some(value) => return value,
                None => sleep(Duration::from_millis(20)).await,
            }
        }
    };
    timeout(200 * SECOND, polls).await.expect("it never happened")
}

/// One replica's way to a store. To the others, a replica that is cut off has crashed.
///
/// Like a user's own store, it has none of the methods that choose among tasks.
#[derive(Clone)]
pub(crate) struct Link {
    store: MemoryTaskStore,
    cut: Arc<AtomicBool>,
    /// The bytes that runs have written before their last write.
    pub(crate) written: Arc<AtomicUsize>,
    /// How often a task has been read.
    pub(crate) reads: Arc<AtomicUsize>,
    clock_lag: Duration,
}

impl Link {
    pub(crate) fn to(store: &MemoryTaskStore) -> Self {
        Self {
            store: store.clone(),
            cut: Arc::default(),
            written: Arc::default(),
            reads: Arc::default(),
            clock_lag: Duration::ZERO,
        }
    }

    pub(crate) fn with_clock_behind_by(self, clock_lag: Duration) -> Self {
        Self { clock_lag, ..self }
    }

    pub(crate) fn cut(&self, cut: bool) {
        self.cut.store(cut, SeqCst);
    }

    fn pass<'a, T: 'a>(&self, request: StoreFuture<'a, T>) -> StoreFuture<'a, T> {
        if self.cut.load(SeqCst) { Box::pin(async { Err("no route to db.internal".into()) }) } else { request }
    }
}

impl TaskStore for Link {
    fn create(&self, record: Record, call: String, room: Room) -> StoreFuture<'_, Admission> {
        self.pass(self.store.create(record, call, room))
    }

    fn get<'a>(&'a self, id: &'a str) -> StoreFuture<'a, Option<Record>> {
        self.reads.fetch_add(1, SeqCst);
        self.pass(self.store.get(id))
    }

    fn replace(&self, record: Record) -> StoreFuture<'_, bool> {
        self.pass(self.store.replace(record))
    }

    fn claim(&self, limit: usize, lease: Duration) -> StoreFuture<'_, Vec<Claim>> {
        self.pass(self.store.claim(limit, lease))
    }

    fn renew(&self, leases: Vec<Lease>) -> StoreFuture<'_, Vec<bool>> {
        self.pass(self.store.renew(leases))
    }

    fn checkpoint(&self, lease: Lease, sequence: u64, state: String) -> StoreFuture<'_, bool> {
        self.written.fetch_add(state.len(), SeqCst);
        self.pass(self.store.checkpoint(lease, sequence, state))
    }

    fn add_step(&self, lease: Lease, key: String, value: String) -> StoreFuture<'_, bool> {
        self.written.fetch_add(key.len() + value.len(), SeqCst);
        self.pass(self.store.add_step(lease, key, value))
    }

    fn steps<'a>(&'a self, id: &'a str) -> StoreFuture<'a, BTreeMap<String, String>> {
        self.pass(self.store.steps(id))
    }

    fn list<'a>(&'a self, owner: &'a str, after: &'a str, limit: usize) -> StoreFuture<'a, Vec<Record>> {
        self.pass(self.store.list(owner, after, limit))
    }

    fn remove_expired(&self, now: u64, limit: usize) -> StoreFuture<'_, usize> {
        self.pass(self.store.remove_expired(now, limit))
    }

    fn now(&self) -> StoreFuture<'_, u64> {
        self.pass(Box::pin(async { Ok(self.store.now().await? - self.clock_lag.as_millis() as u64) }))
    }
}
