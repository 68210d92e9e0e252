//! A tool's `_meta.ui`: its view, and who may call it.

use mcp_core::server::{Definition, ServerTool};
use mcp_core::types::Tool;
use serde_json::{Value, json};

use crate::{META_KEY, check_uri};

/// Options of a [`ServerTool`], and so of `#[mcp_tool(ui = "ui://...", app_only)]`.
///
/// It is the host that enforces who may call a tool. Use a scope for what needs protecting.
pub trait AppTool: Sized {
    /// Has hosts show the tool's results in the view at `uri`.
    fn ui(self, uri: impl Into<String>) -> Self;

    /// Keeps the tool from the model. This server's views can still call it.
    fn app_only(self, only: bool) -> Self;

    /// Keeps the tool from views.
    fn model_only(self, only: bool) -> Self;
}

impl AppTool for ServerTool {
    fn ui(self, uri: impl Into<String>) -> Self {
        let uri = uri.into();
        match check_uri(&uri) {
            Ok(()) => set(self, "resourceUri", uri.into()),
            Err(problem) => self.problem(problem),
        }
    }

    fn app_only(self, only: bool) -> Self {
        if only { restrict(self, "app") } else { self }
    }

    fn model_only(self, only: bool) -> Self {
        if only { restrict(self, "model") } else { self }
    }
}

fn restrict(tool: ServerTool, caller: &str) -> ServerTool {
    match tool.primitive().definition() {
        Definition::Tool(listed) if !is_visible_to(listed, caller) => {
            tool.problem("it cannot be app_only and model_only")
        }
        _ => set(tool, "visibility", json!([caller])),
    }
}

fn set(tool: ServerTool, key: &str, value: Value) -> ServerTool {
    tool.define(|tool| {
        let ui = tool.meta.get_or_insert_default().entry(META_KEY).or_insert(Value::Null);
        if !ui.is_object() {
            *ui = json!({});
        }
        ui[key] = value;
    })
}

/// What a host reads from a listed [`Tool`].
pub trait ToolUi {
    /// The URI of the view for its results.
    fn view_uri(&self) -> Option<&str>;

    /// Whether the model may be offered it.
    fn is_for_model(&self) -> bool;

    /// Whether a view of the same server may call it.
    fn is_for_app(&self) -> bool;
}

impl ToolUi for Tool {
    fn view_uri(&self) -> Option<&str> {
        let uri = ui_of(self).and_then(|ui| ui["resourceUri"].as_str());
        // The flat key is deprecated, but servers still send it.
        uri.or_else(|| self.meta.as_ref()?.get("ui/resourceUri")?.as_str())
    }

    fn is_for_model(&self) -> bool {
        is_visible_to(self, "model")
    }

    fn is_for_app(&self) -> bool {
        is_visible_to(self, "app")
    }
}

fn is_visible_to(tool: &Tool, caller: &str) -> bool {
    ui_of(tool).is_none_or(|ui| allows(ui, caller))
}

/// Whether a tool with this `_meta.ui` may be called by the `model`, or by an `app`.
pub(crate) fn allows(ui: &Value, caller: &str) -> bool {
    match &ui["visibility"] {
        Value::Null => true,
        Value::Array(allowed) => allowed.iter().any(|one| one == caller),
        one => one == caller,
    }
}

fn ui_of(tool: &Tool) -> Option<&Value> {
    tool.meta.as_ref()?.get(META_KEY)
}
