//! The rule for tool use in a conversation, which both roles check.

use std::collections::BTreeSet;

use super::{CreateMessageParams, Role, SamplingContent};

const RULE: &str = "each message with tool uses must be followed by one with their results and nothing else";

impl CreateMessageParams {
    pub(crate) fn check_tool_results(&self) -> Result<(), &'static str> {
        let mut awaited = BTreeSet::new();
        for message in &self.messages {
            let (mut uses, mut results, mut has_more) = (BTreeSet::new(), BTreeSet::new(), message.role != Role::User);
            for block in &message.content {
                match block {
                    SamplingContent::ToolResult(result) => results.extend([&result.tool_use_id]),
                    SamplingContent::ToolUse(call) => uses.extend([&call.id]),
                    _ => has_more = true,
                }
            }
            if results != awaited || !results.is_empty() && (has_more || !uses.is_empty()) {
                return Err(RULE);
            }
            awaited = uses;
        }
        if awaited.is_empty() { Ok(()) } else { Err(RULE) }
    }
}
