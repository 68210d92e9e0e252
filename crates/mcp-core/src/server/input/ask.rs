//! Forms, roots, and the one function through which every ask passes.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{Entry, InputError, Round};
use crate::json::{DecodeError, JsonObject, RawJson};
use crate::schema::{Checker, SchemaError};
use crate::server::tool_error::Failure;
use crate::server::{Context, ToolError, era};
use crate::types::{ElicitAction, ElicitFormParams, ElicitParams, ElicitResult, InputRequest, ListRootsResult, Root};

impl Context {
    /// Asks the user to fill in a form with the fields of `T`.
    ///
    /// `key` names the question within this call. The first time, the handler stops here, and once the user has
    /// answered it runs again from the top: put earlier work that must not be repeated in a [`step`](Self::step).
    /// Asks that are awaited together, as with `join!`, reach the user together.
    pub async fn elicit<T>(&self, key: &str, message: impl Into<String>) -> Result<T, InputError>
    where
        T: DeserializeOwned + JsonSchema,
    {
        self.fill_form(key, message.into(), Checker::for_form::<T>()).await
    }

    /// Asks the user to fill in a form whose schema is known only at run time.
    pub async fn elicit_schema<T: DeserializeOwned>(
        &self,
        key: &str,
        message: impl Into<String>,
        schema: JsonObject,
    ) -> Result<T, InputError> {
        self.fill_form(key, message.into(), Checker::for_schema(schema)).await
    }

    /// Asks the client which folders it works in.
    #[deprecated(note = "MCP 2026-07-28 deprecates roots; take paths as arguments or from configuration")]
    pub async fn roots(&self, key: &str) -> Result<Vec<Root>, InputError> {
        Ok(self.ask::<ListRootsResult>(key, InputRequest::ListRoots).await?.roots)
    }

    /// Ends the round with exactly these requests, for a handler that manages its own rounds: return the error.
    ///
    /// In the next round, [`Self::input_response`] has the answers and [`Self::request_state`] has `state`, which
    /// is sealed on its way through the client.
    pub fn input_required<K: Into<String>>(
        &self,
        requests: impl IntoIterator<Item = (K, InputRequest)>,
        state: Option<String>,
    ) -> ToolError {
        let mut keys = Round::default();
        let lower = |(key, ask): (K, InputRequest)| {
            let key = key.into();
            keys.claim(Entry::Ask, &key)?;
            era::lower_ask(self, &key, ask).map(|ask| (key, ask)).map_err(InputError::Unsupported)
        };
        let opened = requests.into_iter().map(lower).collect::<Result<Vec<_>, _>>().and_then(|asks| {
            let input = &mut self.state().input;
            input.round()?.asks = asks;
            input.journal.state = state;
            Ok(())
        });
        opened.map_or_else(ToolError::from, |()| ToolError(Failure::InputRequired))
    }

    /// The client's answer to the request under `key` in the previous round, if it gave one.
    pub fn input_response<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, InputError> {
        let answer = self.state().input.journal.latest_answer(key).cloned();
        answer.map(|answer| parse_answer(key, &answer)).transpose()
    }

    /// The state given to [`Self::input_required`] in an earlier round.
    pub fn request_state(&self) -> Option<String> {
        self.state().input.journal.state.clone()
    }

    async fn fill_form<T: DeserializeOwned>(
        &self,
        key: &str,
        message: String,
        checker: Result<Checker, SchemaError>,
    ) -> Result<T, InputError> {
        let checker = checker.map_err(|error| InputError::Misuse(format!("the form {key:?}: {error}")))?;
        let form = ElicitFormParams::new(message, checker.schema().clone());
        let content = accepted(self.ask(key, InputRequest::Elicit(ElicitParams::Form(form))).await?)?;
        checker.decode(RawJson::from(content).as_str()).map_err(|error| invalid(key, error))
    }

    pub(super) async fn ask<T: DeserializeOwned>(&self, key: &str, ask: InputRequest) -> Result<T, InputError> {
        let ask = era::lower_ask(self, key, ask).map_err(InputError::Unsupported)?;
        let run = {
            let input = &mut self.state().input;
            input.round()?.claim(Entry::Ask, key)?;
            if let Some(answer) = input.journal.answer_to(key, &ask) {
                return parse_answer(key, &answer.map_err(InputError::Refused)?);
            }
            let round = input.round()?;
            round.asks.push((key.to_owned(), ask));
            round.wake_driver();
            input.runs
        };
        // An `async` handler is dropped while it waits here. A thread or a spawned task cannot be, and must not go on
        // as though it had an answer, so it unwinds.
        self.wait_until(|state| state.input.runs != run || state.input.round.is_none()).await;
        std::panic::resume_unwind(Box::new("the round ended"))
    }
}

/// What the user entered, if they accepted.
pub(super) fn accepted(result: ElicitResult) -> Result<JsonObject, InputError> {
    match result.action {
        ElicitAction::Accept => Ok(result.content.unwrap_or_default()),
        ElicitAction::Decline => Err(InputError::Declined),
        ElicitAction::Cancel => Err(InputError::Cancelled),
        _ => Err(InputError::Invalid(DecodeError::new("action", "expected accept, decline or cancel"))),
    }
}

fn parse_answer<T: DeserializeOwned>(key: &str, answer: &RawJson) -> Result<T, InputError> {
    answer.parse().map_err(|error| invalid(key, error))
}

fn invalid(key: &str, error: DecodeError) -> InputError {
    let separator = if error.path.is_empty() { "" } else { "." };
    InputError::Invalid(DecodeError::new(format!("{key}{separator}{}", error.path), error.problem))
}
