//! A model's call of a tool and its answer, in no provider's format.

use mcp_core::json::RawJson;
use mcp_core::types::CallToolResult;
use serde_json::{Value, json};

/// A model's request to run a tool.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ToolCall {
    /// What its reply must quote. Gemini may give none, and then it is empty.
    pub id: String,
    /// The name that the model knows the tool by.
    pub name: String,
    /// An object, unless the model erred. Text that is not JSON, or is too large to decode, is kept as a string.
    pub arguments: Value,
}

impl ToolCall {
    /// A call. `arguments` may also be JSON text, as OpenAI sends it, or null or blank for none.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: Value) -> Self {
        let arguments = match arguments {
            Value::String(text) if text.trim().is_empty() => Value::Null,
            Value::String(text) => {
                let parsed = RawJson::from_text(text.as_str()).ok().and_then(|json| json.parse().ok());
                parsed.unwrap_or(Value::String(text))
            }
            other => other,
        };
        Self { id: id.into(), name: name.into(), arguments: if arguments.is_null() { json!({}) } else { arguments } }
    }

    /// Answers it with `result`.
    pub fn reply(&self, result: CallToolResult) -> ToolReply {
        ToolReply { id: self.id.clone(), name: self.name.clone(), result }
    }
}

/// The answer to a [`ToolCall`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ToolReply {
    /// The id of the call.
    pub id: String,
    /// The name in the call. Only Gemini's format keeps it.
    pub name: String,
    /// What the tool returned.
    pub result: CallToolResult,
}
