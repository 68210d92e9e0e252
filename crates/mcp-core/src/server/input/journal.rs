//! What a call remembers between rounds.
//!
//! Tasks store this, so its encoding and the fingerprint are a format: later releases must read them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::json::RawJson;
use crate::jsonrpc::RpcError;
use crate::types::InputRequest;
use crate::{BoxError, BoxFuture};

/// The questions that a call has asked, the answers so far, and those of its steps that no [`JournalKeeper`] has.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Journal {
    rounds: u32,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) steps: BTreeMap<String, RawJson>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    questions: BTreeMap<String, Question>,
    /// What a handler that manages its own rounds chose to keep.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) state: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Question {
    /// `None` for an answer that came before any question, and so fits whichever has its key.
    fingerprint: Option<String>,
    round: u32,
    answer: Option<Answer>,
}

/// What a client said to one ask.
pub(in crate::server) type Answer = Result<RawJson, RpcError>;

/// Stores the journal of a call that outlives its request. See [`Caller::resuming`](crate::server::Caller).
///
/// It keeps the steps one by one, so that a step costs the same however many came before it.
pub trait JournalKeeper: Send + Sync + 'static {
    /// The value that was saved under `key`.
    fn saved_step(&self, key: &str) -> Option<RawJson>;

    /// Awaited before a step's work begins, which an error prevents. The step holds what this gives until it has been
    /// saved or has failed.
    fn begin_step(&self) -> BoxFuture<'_, Result<Box<dyn Send>, BoxError>>;

    /// Makes a step durable. An error fails the step.
    fn save_step<'a>(&'a self, key: &'a str, value: &'a RawJson) -> BoxFuture<'a, Result<(), BoxError>>;

    /// Takes the journal with which the round has ended, ahead of the `input_required` result.
    fn end_round(&self, journal: Journal);
}

impl Journal {
    /// How many times the call has stopped to ask.
    pub fn rounds(&self) -> u32 {
        self.rounds
    }

    /// Records the answer to an open question. Returns false, and ignores it, if `key` names none.
    pub fn answer(&mut self, key: &str, answer: Result<RawJson, RpcError>) -> bool {
        let open = self.questions.get_mut(key).filter(|one| one.round == self.rounds && one.answer.is_none());
        open.map(|question| question.answer = Some(answer)).is_some()
    }

    /// The journal of a first round whose client answered without being asked.
    pub(super) fn answered_in_advance(answers: BTreeMap<String, RawJson>) -> Self {
        let question = |answer| Question { fingerprint: None, round: 0, answer: Some(Ok(answer)) };
        Self {
            questions: answers.into_iter().map(|(key, answer)| (key, question(answer))).collect(),
            ..Self::default()
        }
    }

    /// The answer under `key`, unless the question has changed since.
    pub(super) fn answer_to(&mut self, key: &str, ask: &InputRequest) -> Option<Answer> {
        let (question, fingerprint) = (self.questions.get_mut(key)?, fingerprint(ask));
        let asked = question.fingerprint.get_or_insert_with(|| fingerprint.clone());
        if *asked == fingerprint { question.answer.clone() } else { None }
    }

    /// The answer under `key`, if the latest round brought it.
    pub(super) fn latest_answer(&self, key: &str) -> Option<&RawJson> {
        self.questions.get(key).filter(|question| question.round == self.rounds)?.answer.as_ref()?.as_ref().ok()
    }

    /// Ends a round with `asks` open. Answers that nothing used are dropped, so a client cannot grow the state.
    pub(super) fn open_round(&mut self, asks: &[(String, InputRequest)]) {
        self.rounds += 1;
        self.questions.retain(|_, question| question.fingerprint.is_some() && question.answer.is_some());
        for (key, ask) in asks {
            let question = Question { fingerprint: Some(fingerprint(ask)), round: self.rounds, answer: None };
            self.questions.insert(key.clone(), question);
        }
    }
}

/// 128-bit FNV-1a of the question. It only has to notice change: whoever could forge a match gives the answer anyway.
fn fingerprint(ask: &InputRequest) -> String {
    const OFFSET_BASIS: u128 = 0x6c62_272e_07bb_0142_62b8_2175_6295_c58d;
    const PRIME: u128 = (1 << 88) + 0x13b;
    let mut question = serde_json::json!(ask);
    // The id of a URL elicitation names the call, not the question.
    question.get_mut("params").and_then(|params| params.as_object_mut()).map(|params| params.remove("elicitationId"));
    question.sort_all_objects();
    let hash =
        question.to_string().bytes().fold(OFFSET_BASIS, |hash, byte| (hash ^ u128::from(byte)).wrapping_mul(PRIME));
    format!("{hash:032x}")
}
