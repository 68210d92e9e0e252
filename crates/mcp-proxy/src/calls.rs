//! Requests that can report progress and ask for input: tool calls, prompts and reads.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mcp_core::client::Call;
use mcp_core::json::RawJson;
use mcp_core::jsonrpc::{ErrorCode, RpcError};
use mcp_core::serde::Deserialize;
use mcp_core::server::{Context, ToolError};
use mcp_core::types::notification::LoggingMessage;
use mcp_core::types::{ElicitAction, ElicitResult, ElicitUrlParams, InputRequest, LoggingLevel, meta};
use mcp_core::{Result, unguessable_id};

use crate::flight::{Event, Flight, Waiting};
use crate::relay::{Relay, failure};
use crate::session::ask;
use crate::upstream::Question;

/// How long a request without rounds may take before a waiting question is taken for the cause.
const STALL: Duration = Duration::from_secs(5);

impl Relay {
    /// Makes a request that has no rounds, such as a list, and so cannot carry a question to a modern host.
    pub(crate) async fn without_rounds<T: Send + 'static>(
        &self,
        ctx: &Context,
        mut call: Call<T>,
    ) -> Result<T, RpcError> {
        loop {
            match tokio::time::timeout(STALL, &mut call).await {
                Ok(outcome) => return outcome.map_err(|error| failure(&error, ctx.is_local())),
                // A parked call will come back, and carry the question.
                Err(_) if ctx.revision().is_modern() && self.parked.len() == 0 => self.upstream.refuse_strays(),
                Err(_) => {}
            }
        }
    }

    /// Makes `call`, unless this request is a later round of one that is still running.
    pub(crate) async fn call<T: Send + 'static>(&self, ctx: &Context, call: Call<T>) -> Result<T, ToolError> {
        if ctx.revision().is_modern() {
            return self.round(ctx, call).await;
        }
        let mut flight = Flight::start(call, &self.upstream.logs, Some(LoggingLevel::Debug));
        let mut asking = FuturesUnordered::new();
        loop {
            tokio::select! {
                event = flight.events.recv() => match event {
                    Some(event) => asking.extend(report(ctx, event).await.map(|question| ask(ctx, question))),
                    None => return Ok(flight.outcome.await?.map_err(|error| failure(&error, ctx.is_local()))?),
                },
                Some(()) = asking.next() => {}
            }
        }
    }

    /// Follows a flight until it ends or has questions.
    async fn round<T: Send + 'static>(&self, ctx: &Context, call: Call<T>) -> Result<T, ToolError> {
        let mut flight = self.flight_of(ctx, call).await?;
        loop {
            flight.questions.retain(|(_, question)| !question.answer.is_closed());
            if !flight.questions.is_empty() && flight.events.is_empty() {
                let ticket = unguessable_id();
                let requests = flight.questions.iter().map(|(key, question)| (key.clone(), question.request.clone()));
                let round_end = ctx.input_required(requests, Some(ticket.clone()));
                let Some(unsupported) = round_end.downcast_ref::<RpcError>() else {
                    self.parked.park(ticket, Waiting::Open(flight), ctx.server().limits().state_lifetime);
                    return Err(round_end);
                };
                for (_, question) in flight.questions.drain(..) {
                    let _withdrawn = question.answer.send(Err(unsupported.clone()));
                }
            }
            let question = tokio::select! {
                biased;
                event = flight.events.recv() => match event {
                    Some(event) => report(ctx, event).await,
                    None => {
                        let outcome = flight.outcome.await?;
                        return outcome.map_err(|error| self.final_error::<T>(ctx, failure(&error, ctx.is_local())));
                    }
                },
                Some(question) = self.upstream.stray() => Some(question),
            };
            flight.questions.extend(question.map(|question| (unguessable_id(), question)));
        }
    }

    async fn flight_of<T: Send + 'static>(&self, ctx: &Context, call: Call<T>) -> Result<Flight<T>, ToolError> {
        let gone = || RpcError::invalid_params("This round was answered before, or came too late");
        let limit = ctx.server().limits().max_running_requests;
        match ctx.request_state().map(|ticket| self.parked.resume(&ticket).ok_or_else(gone)).transpose()? {
            Some(Waiting::Open(flight)) => return answered(ctx, flight),
            Some(Waiting::Visits(visits)) => self.check_visits::<T>(ctx, visits)?,
            None if self.parked.len() < limit => {}
            None => return Err(RpcError::busy(format!("{limit} calls wait for input (max_running_requests)")).into()),
        }
        let log_level = ctx.meta().remove(meta::LOG_LEVEL).and_then(|level| serde_json::from_value(level).ok());
        if let Some(level) = &log_level {
            self.upstream.log_at_least(level).await;
        }
        Ok(Flight::start(call, &self.upstream.logs, log_level))
    }

    /// Error -32042 says that the call did not run, and can once the user has been to some URLs. A modern host has no
    /// such error, so it is asked for the visits.
    fn final_error<T: Send + 'static>(&self, ctx: &Context, error: RpcError) -> ToolError {
        let data = error.data.as_ref().filter(|_| error.code == ErrorCode::URL_ELICITATION_REQUIRED);
        let urls = data.and_then(|data| Vec::<ElicitUrlParams>::deserialize(&data["elicitations"]).ok());
        let Some(urls) = urls.filter(|urls| !urls.is_empty()) else { return error.into() };
        self.ask_for_visits::<T>(ctx, urls.into_iter().map(|url| (unguessable_id(), url.into())).collect())
    }

    fn ask_for_visits<T: Send + 'static>(&self, ctx: &Context, visits: Vec<(String, InputRequest)>) -> ToolError {
        let ticket = unguessable_id();
        let round_end = ctx.input_required(visits.clone(), Some(ticket.clone()));
        if round_end.downcast_ref::<RpcError>().is_none() {
            self.parked.park(ticket, Waiting::<T>::Visits(visits), ctx.server().limits().state_lifetime);
        }
        round_end
    }

    /// Fails if the user refused a visit, and asks again for any that the host left out.
    fn check_visits<T: Send + 'static>(
        &self,
        ctx: &Context,
        visits: Vec<(String, InputRequest)>,
    ) -> Result<(), ToolError> {
        let mut left = Vec::new();
        for (key, visit) in visits {
            match ctx.input_response::<ElicitResult>(&key)?.map(|answer| answer.action) {
                Some(ElicitAction::Accept) => {}
                Some(_) => return Err(ToolError::new("The user did not visit the page that the server requires.")),
                None => left.push((key, visit)),
            }
        }
        if left.is_empty() { Ok(()) } else { Err(self.ask_for_visits::<T>(ctx, left)) }
    }
}

/// Gives upstream the answers that this round brought.
fn answered<T>(ctx: &Context, mut flight: Flight<T>) -> Result<Flight<T>, ToolError> {
    for (key, question) in std::mem::take(&mut flight.questions) {
        match ctx.input_response::<RawJson>(&key)? {
            Some(answer) => drop(question.answer.send(Ok(answer))),
            None => flight.questions.push((key, question)),
        }
    }
    Ok(flight)
}

/// Passes on progress or a log message, and gives a question back.
pub(crate) async fn report(ctx: &Context, event: Event) -> Option<Question> {
    match event {
        Event::Progress(report) => match report.message {
            Some(message) => ctx.progress_with(report.progress, report.total, message).await,
            None => ctx.progress(report.progress, report.total).await,
        },
        Event::Log(message) => ctx.notify(LoggingMessage, &message).await,
        Event::Question(question) => return Some(*question),
    }
    None
}
