//! The upstream client, and where its questions and log messages go.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use mcp_core::client::{Client, ClientBuilder, ClientMiddleware, Connector, Next, RawRequest};
use mcp_core::json::RawJson;
use mcp_core::jsonrpc::{ErrorCode, RawResult, RpcError};
use mcp_core::serde::de::DeserializeOwned;
use mcp_core::types::{InputRequest, ListRootsResult, LoggingLevel, LoggingMessageParams};
use mcp_core::{BoxError, BoxFuture, Error, Result};
use mcp_tasks::FollowTasks;
use tokio::sync::{mpsc, oneshot};

use crate::flight::{self, Event};
use crate::mirror::{self, Host};
use crate::{Adjust, lock};

pub(crate) struct Upstream {
    pub(crate) client: Client,
    pub(crate) logs: Arc<Logs>,
    /// A legacy server does not say which call a question belongs to, or whether it belongs to any.
    strays: tokio::sync::Mutex<mpsc::Receiver<Question>>,
    /// The level that a legacy server was given for a modern host, whose requests each name their own.
    log_level: tokio::sync::Mutex<Option<LoggingLevel>>,
}

/// Something that upstream waits for the host to answer.
pub(crate) struct Question {
    pub(crate) request: InputRequest,
    pub(crate) answer: oneshot::Sender<Result<RawJson, RpcError>>,
}

impl Upstream {
    pub(crate) async fn connect(
        connector: Box<dyn Connector>,
        host: Host,
        adjust: Adjust<ClientBuilder>,
    ) -> Result<Self> {
        let ((stray, strays), logs) = (mpsc::channel(1), Arc::<Logs>::default());
        let (elicit, sample, roots, log) = (stray.clone(), stray.clone(), stray, logs.clone());
        let builder = ClientBuilder::new(host.info.clone().unwrap_or_else(mirror::own_name))
            .on_elicit(move |params| ask(params.into(), elicit.clone()))
            .elicit_urls()
            .on_sample(move |params| ask(params.into(), sample.clone()))
            .sample_with_tools()
            .on_roots(move || {
                let asking = ask::<ListRootsResult>(InputRequest::ListRoots, roots.clone());
                async { Ok(asking.await?.roots) }
            })
            .on_log(move |message| log.route(message))
            // These checks are the host's to make.
            .validate_output(false)
            .validate_answers(false)
            .check_capabilities(false)
            .limits(|limits| limits.max_inputs_per_minute = u32::MAX)
            .middleware(KeepUrlErrors)
            .extension(FollowTasks)
            .extension(host);
        let client = adjust(builder).connect(connector).await?;
        Ok(Self { client, logs, strays: strays.into(), log_level: None.into() })
    }

    /// The next question that no call is known to have caused. Dropping the future loses nothing.
    pub(crate) async fn stray(&self) -> Option<Question> {
        self.strays.lock().await.recv().await
    }

    /// Refuses the questions that wait for a call to carry them, unless a call is about to.
    pub(crate) fn refuse_strays(&self) {
        let Ok(mut strays) = self.strays.try_lock() else { return };
        while let Ok(question) = strays.try_recv() {
            let reason = "This client answers only during tools/call, prompts/get or resources/read";
            let _withdrawn = question.answer.send(Err(RpcError::new(ErrorCode::INTERNAL_ERROR, reason)));
        }
    }

    /// Makes sure that a legacy server sends messages of `level`.
    pub(crate) async fn log_at_least(&self, level: &LoggingLevel) {
        let mut current = self.log_level.lock().await;
        if !self.client.revision().is_modern() && current.as_ref().is_none_or(|current| level < current) {
            match self.client.set_log_level(level.clone()).await {
                Ok(()) => *current = Some(level.clone()),
                Err(error) => tracing::warn!("could not set the log level: {error}"),
            }
        }
    }
}

async fn ask<T: DeserializeOwned>(request: InputRequest, strays: mpsc::Sender<Question>) -> Result<T, BoxError> {
    loop {
        let (answer, answered) = oneshot::channel();
        let question = Question { request: request.clone(), answer };
        match flight::current() {
            Some(events) => events.send(Event::Question(question.into())).await.ok(),
            None => strays.send(question).await.ok(),
        }
        .ok_or("the host has left")?;
        // With no answer, the call that carried a stray question was cancelled, and another can carry it.
        if let Ok(answer) = answered.await {
            return Ok(answer?.parse().map_err(RpcError::from)?);
        }
    }
}

/// Who takes log messages. A message names no request, so it goes to the newest taker that wants its level.
#[derive(Default)]
pub(crate) struct Logs {
    takers: Mutex<BTreeMap<u64, (LoggingLevel, mpsc::Sender<Event>)>>,
    serial: AtomicU64,
}

/// Takes log messages until it is dropped.
pub(crate) struct LogTaker(Arc<Logs>, u64);

impl Logs {
    pub(crate) fn take(self: &Arc<Self>, level: LoggingLevel, events: mpsc::Sender<Event>) -> LogTaker {
        let serial = self.serial.fetch_add(1, Ordering::Relaxed);
        lock(&self.takers).insert(serial, (level, events));
        LogTaker(self.clone(), serial)
    }

    fn route(&self, message: LoggingMessageParams) {
        if let Some((_, events)) = lock(&self.takers).values().rfind(|(level, _)| *level <= message.level) {
            let _host_is_behind = events.try_send(Event::Log(message.into()));
        }
    }
}

impl Drop for LogTaker {
    fn drop(&mut self) {
        lock(&self.0.takers).remove(&self.1);
    }
}

/// Hides error -32042 from the client, which would wait for the visits and call again. That is for the host to decide.
struct KeepUrlErrors;

impl ClientMiddleware for KeepUrlErrors {
    fn handle<'a>(&'a self, request: RawRequest, next: Next<'a>) -> BoxFuture<'a, Result<RawResult>> {
        Box::pin(async move {
            next.run(request).await.map_err(|error| match error {
                Error::Protocol(error) if error.code == ErrorCode::URL_ELICITATION_REQUIRED => {
                    Error::Other(error.into())
                }
                other => other,
            })
        })
    }
}
