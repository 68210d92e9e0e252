//! The server's side: declaring the extension, and serving hosts that show only text.

use mcp_core::json::{JsonObject, RawJson};
use mcp_core::schemars::{JsonSchema, Schema, SchemaGenerator};
use mcp_core::server::{Context, Definition, Primitive, Server, ServerBuilder, ServerExtension, ToolError, ToolOutput};
use mcp_core::types::CallToolResult;
use mcp_core::{Error, Result, Revision, UriTemplate, schema};
use serde::Serialize;
use serde_json::{Value, json};

use crate::listing::ByCapability;
use crate::{EXTENSION_ID, MIME_TYPE, ToolUi, is_view_type};

/// Declares the extension, and fails the server's build if a tool names a view that is not registered.
///
/// A client that shows no views is listed plain tools, and not the app-only ones, which it would give to the model.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Apps {
    for_all_hosts: bool,
}

impl Apps {
    /// Lists the same tools to every client. It is for hosts that show views without declaring the extension.
    pub fn for_all_hosts(self) -> Self {
        Self { for_all_hosts: true }
    }
}

impl ServerExtension for Apps {
    fn register(self, builder: ServerBuilder) -> ServerBuilder {
        let builder = if self.for_all_hosts { builder } else { builder.intercept(ByCapability) };
        let capabilities = json!({"extensions": {EXTENSION_ID: {}}});
        builder.capabilities(Revision::V2024_11_05..=Revision::LATEST, capabilities).on_build(check_links)
    }
}

fn check_links(server: &Server) -> Result<()> {
    let primitives = server.primitives();
    let problem = |primitive: &Primitive| {
        let Definition::Tool(tool) = primitive.definition() else { return None };
        let uri = tool.view_uri()?;
        let problem = match primitives.iter().find_map(|other| type_served_at(other, uri)) {
            None => "is not registered; add it with `View::at`".to_owned(),
            Some(Some(mime_type)) if is_view_type(mime_type) => return None,
            Some(_) => format!("must be registered with the MIME type {MIME_TYPE}"),
        };
        Some(format!("tool `{}`: its view {uri} {problem}", tool.name))
    };
    let problems: Vec<_> = primitives.iter().filter_map(|primitive| problem(primitive)).collect();
    if problems.is_empty() { Ok(()) } else { Err(Error::Setup(problems.join("\n"))) }
}

/// The MIME type that `primitive` is listed with, if it serves `uri`.
fn type_served_at<'a>(primitive: &'a Primitive, uri: &str) -> Option<Option<&'a str>> {
    match primitive.definition() {
        Definition::Resource(resource) if resource.uri == uri => Some(resource.mime_type.as_deref()),
        Definition::Template(template) => {
            UriTemplate::parse(&template.uri_template).ok()?.matches(uri).map(|_| template.mime_type.as_deref())
        }
        _ => None,
    }
}

/// Adds what the client can show to [`Context`].
pub trait AppsContext {
    /// The MIME types of view that the client declares.
    fn view_types(&self) -> Vec<&str>;

    /// Whether the client shows a [`View`](crate::View). If not, its user sees only the text of a result.
    fn shows_views(&self) -> bool {
        self.view_types().into_iter().any(is_view_type)
    }
}

impl AppsContext for Context {
    fn view_types(&self) -> Vec<&str> {
        let declared = self.client_capabilities().extension(EXTENSION_ID).and_then(|it| it.get("mimeTypes"));
        declared.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).collect()
    }
}

/// A tool's output in two forms: `WithText(data, text)`. The view gets the data. The model, and a host without
/// views, get the text. Plain data would be given to them as JSON.
#[derive(Debug, Clone, PartialEq)]
pub struct WithText<T>(pub T, pub String);

impl<T: Serialize + JsonSchema + Send + 'static> ToolOutput for WithText<T> {
    const DERIVED_FROM: Option<fn(&mut SchemaGenerator) -> Schema> = Some(SchemaGenerator::subschema_for::<T>);

    fn schema() -> Option<JsonObject> {
        Some(schema::output_schema::<T>())
    }

    fn into_result(self, _: bool) -> Result<CallToolResult, ToolError> {
        Ok(CallToolResult::from_text(self.1).with_structured_content(RawJson::new(&self.0)?))
    }
}
