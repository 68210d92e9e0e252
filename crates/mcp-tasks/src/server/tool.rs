//! Marking a tool as a task.

use std::fmt::Display;

use mcp_core::server::{Attachments, Context, FromContext, Primitive, ServerTool, ToolError};
use serde_json::json;

use crate::protocol::TaskSupport;

/// The options that tasks add to a tool. They are also options of `#[mcp_tool]`.
pub trait TaskTool: Sized {
    /// Runs calls as tasks. It takes a [`TaskSupport`], its name (`"required"`), or `true` for an optional task.
    fn task(self, support: impl TryInto<TaskSupport, Error: Display>) -> Self;

    /// Says that after a crash the handler may run again, skipping the [steps](Context::step) that it has recorded.
    /// This implies [`replay`](ServerTool::replay). It also makes the tool an optional task, unless
    /// [`task`](Self::task) says otherwise.
    fn resumable(self, resumable: bool) -> Self;
}

impl TaskTool for ServerTool {
    fn task(self, support: impl TryInto<TaskSupport, Error: Display>) -> Self {
        let support = match support.try_into() {
            Ok(support) => support,
            Err(error) => return self.problem(format!("task: {error}")),
        };
        let is_first = support != TaskSupport::Forbidden && support_of(self.primitive()) == TaskSupport::Forbidden;
        let tool = if is_first { self.needs::<Installed>() } else { self };
        tool.attach(support).define(|tool| drop(tool.extra.insert("execution".into(), json!({"taskSupport": support}))))
    }

    fn resumable(self, resumable: bool) -> Self {
        let implies_task = resumable && self.primitive().attachments().get::<TaskSupport>().is_none();
        let tool = if implies_task { self.task(TaskSupport::Optional) } else { self };
        let tool = if resumable { tool.replay(true) } else { tool };
        tool.attach(Resumable(resumable))
    }
}

struct Resumable(bool);

pub(super) fn support_of(tool: &Primitive) -> TaskSupport {
    tool.attachments().get().copied().unwrap_or_default()
}

pub(super) fn is_resumable(tool: &Primitive) -> bool {
    tool.replays() && matches!(tool.attachments().get(), Some(Resumable(true)))
}

/// Attached to a server that has the extension, and needed by every task tool.
pub(super) struct Installed;

impl FromContext for Installed {
    async fn from_context(_: &Context) -> Result<Self, ToolError> {
        Ok(Self)
    }

    fn check(server: &Attachments) -> Result<(), String> {
        let advice = r#"it is a task, but the server has no store; add `.extension(Tasks::sqlite("tasks.db")?)`"#;
        server.get::<Self>().map(drop).ok_or_else(|| advice.into())
    }
}
