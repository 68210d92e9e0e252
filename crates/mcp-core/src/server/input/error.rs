//! Why an ask has no answer.

use std::fmt;

use serde_json::Value;

use crate::json::{DecodeError, excerpt};
use crate::jsonrpc::RpcError;
use crate::server::tool_error::Failure;

/// Why an ask gave no value. Match on the user's choices, or pass any of them up with `?`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum InputError {
    /// The user said no. Passed up, the model is told so.
    Declined,
    /// The user dismissed the question. Passed up, the model is told so.
    Cancelled,
    /// The client cannot be asked this, for lack of these capabilities. Passed up, it is error -32021.
    Unsupported(Value),
    /// The answer does not fit the question. Passed up, it is error -32602.
    Invalid(DecodeError),
    /// A legacy client answered with an error, such as that the user refused to sample.
    Refused(RpcError),
    /// No answer will come to this run of the handler: the call has ended, or it has the option `replay` and will run
    /// again. Pass it up, and do nothing more. Only a thread or a spawned task sees it, since those cannot be dropped.
    Ended,
    /// The handler made a mistake, such as using a key twice. Passed up, it is only logged.
    Misuse(String),
}

impl InputError {
    pub(super) fn key_used_twice(key: &str) -> Self {
        Self::Misuse(format!("the key {key:?} is used twice in one call; each needs its own"))
    }

    pub(in crate::server) fn to_failure(&self) -> Option<Failure> {
        Some(match self {
            Self::Declined | Self::Cancelled | Self::Refused(_) | Self::Ended => Failure::ForModel(self.to_string()),
            Self::Unsupported(required) => Failure::Protocol(RpcError::missing_capability(required.clone()).into()),
            Self::Invalid(_) => Failure::Protocol(RpcError::invalid_params(self.to_string()).into()),
            Self::Misuse(_) => return None,
        })
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Declined => formatter.write_str("The user declined."),
            Self::Cancelled => formatter.write_str("The user dismissed the question."),
            Self::Unsupported(required) => write!(formatter, "The client lacks the capability {required}."),
            Self::Invalid(error) => write!(formatter, "Invalid answer: {error}"),
            Self::Refused(error) => write!(formatter, "The client gave no answer: {}", excerpt(&error.message)),
            Self::Ended => formatter.write_str("The call ended before the question was answered."),
            Self::Misuse(mistake) => formatter.write_str(mistake),
        }
    }
}

impl std::error::Error for InputError {}
