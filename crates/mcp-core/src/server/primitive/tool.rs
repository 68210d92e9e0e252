//! Registering a tool.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::registration::unblocked;
use super::{Definition, Primitive, Registration, ToolOutput};
use crate::json::{DecodeError, JsonObject};
use crate::schema::{self, Checker, OutputCheck, SchemaError};
use crate::server::{Context, Reply, ToolError};
use crate::types::{CallToolResult, Tool, ToolAnnotations};

/// A tool and its handler.
pub type ServerTool = Registration<Tool>;

impl ServerTool {
    /// A tool whose schemas come from the types of its arguments and its output.
    pub fn new<A, F, T, M>(name: impl Into<String>, handler: impl Fn(A, Context) -> F + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Future<Output = Result<T, ToolError>> + Send + 'static,
        T: ToolOutput<M>,
    {
        let this = Self::checked_by(Tool::new(name, JsonObject::new()), Checker::for_arguments::<A>(), handler);
        this.with_output(T::schema(), T::DERIVED_FROM.map(OutputCheck::for_type))
    }

    /// A tool whose handler may block. It runs on a thread of its own.
    pub fn blocking<A, T, M>(
        name: impl Into<String>,
        handler: impl Fn(A, Context) -> Result<T, ToolError> + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        T: ToolOutput<M>,
    {
        Self::new(name, unblocked(handler))
    }

    /// A tool that is defined at run time. Its arguments and its results are checked against its schemas.
    pub fn from_schema<A, F, T, M>(mut tool: Tool, handler: impl Fn(A, Context) -> F + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned,
        F: Future<Output = Result<T, ToolError>> + Send + 'static,
        T: ToolOutput<M>,
    {
        let is_object = tool.input_schema.get("type").is_some_and(|kind| kind == "object");
        let (checker, output) = (Checker::for_schema(tool.input_schema.clone()), tool.output_schema.take());
        let mut this = Self::checked_by(tool, checker, handler);
        this.0.problems.extend((!is_object).then(|| r#"the input schema must have "type": "object""#.to_owned()));
        this.with_output(output, None)
    }

    /// Declares the schema of the structured content, for a tool that builds its own [`CallToolResult`].
    /// A result that does not fit is logged, and the call fails. [`schema::output_schema`] gives a type's.
    pub fn output_schema(self, schema: JsonObject) -> Self {
        self.with_output(Some(schema), None)
    }

    /// Hints that the tool changes nothing.
    pub fn read_only(self, hint: bool) -> Self {
        self.annotate(|annotations| annotations.read_only_hint = Some(hint))
    }

    /// Hints that the tool may delete or overwrite.
    pub fn destructive(self, hint: bool) -> Self {
        self.annotate(|annotations| annotations.destructive_hint = Some(hint))
    }

    /// Hints that repeating a call has no further effect.
    pub fn idempotent(self, hint: bool) -> Self {
        self.annotate(|annotations| annotations.idempotent_hint = Some(hint))
    }

    /// Hints that the tool reaches things outside a closed set, as a web search does.
    pub fn open_world(self, hint: bool) -> Self {
        self.annotate(|annotations| annotations.open_world_hint = Some(hint))
    }

    /// Refuses every argument name that the tool does not declare, at any depth, and not only a misspelled one.
    /// This overrides [the server's choice](crate::server::ServerBuilder::deny_unknown_arguments).
    pub fn deny_unknown_arguments(mut self, deny: bool) -> Self {
        self.0.deny_unknown_arguments = Some(deny);
        self
    }

    /// Changes anything else that clients are told. The check of the arguments stays as it was.
    pub fn define(self, change: impl FnOnce(&mut Tool)) -> Self {
        let mut new_output = None;
        let this = self.edit(|tool| {
            let old_output = tool.output_schema.clone();
            change(tool);
            new_output = (tool.output_schema != old_output).then(|| tool.output_schema.take());
        });
        new_output.into_iter().fold(this, |this, schema| this.with_output(schema, None))
    }

    fn annotate(self, change: impl FnOnce(&mut ToolAnnotations)) -> Self {
        self.edit(|tool| change(tool.annotations.get_or_insert_default()))
    }

    fn edit(mut self, change: impl FnOnce(&mut Tool)) -> Self {
        if let Definition::Tool(tool) = &mut self.0.definition {
            change(tool);
        }
        self
    }

    /// Results are held to `schema`, by the check of the type that it is `derived` from if there is one.
    fn with_output(mut self, schema: Option<JsonObject>, derived: Option<OutputCheck>) -> Self {
        let check = schema.as_ref().map(|schema| derived.map_or_else(|| OutputCheck::for_schema(schema.clone()), Ok));
        match check.transpose() {
            Ok(check) => self.0.output_check = check,
            Err(error) => self.0.problems.push(format!("output schema: {error}")),
        }
        self.edit(|tool| tool.output_schema = schema)
    }

    fn checked_by<A, F, T, M>(
        tool: Tool,
        checker: Result<Checker, SchemaError>,
        handler: impl Fn(A, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned,
        F: Future<Output = Result<T, ToolError>> + Send + 'static,
        T: ToolOutput<M>,
    {
        let into_reply = |output: T, ctx: &Context| checked_reply(output.into_result(has_output_schema(ctx))?, ctx);
        Self::of(Definition::Tool(tool), checker, handler, into_reply).with_input_schema()
    }

    fn with_input_schema(mut self) -> Self {
        let input_schema = self.0.arguments_schema().cloned().unwrap_or_default();
        match schema::header_params(&input_schema) {
            Ok(params) => self.0.header_params = params,
            Err(error) => self.0.problems.push(error.to_string()),
        }
        self.edit(|tool| tool.input_schema = input_schema)
    }
}

fn checked_reply(result: CallToolResult, ctx: &Context) -> Result<Reply, ToolError> {
    if let Some(Primitive { output_check: Some(check), .. }) = ctx.primitive()
        && result.is_error != Some(true)
    {
        let missing = || DecodeError::new("", "there is no structured content");
        let checked = result.structured_content.as_ref().ok_or_else(missing).and_then(|data| check.check(data));
        checked.map_err(|problem| {
            let name = ctx.params().name().unwrap_or_default();
            format!("the result of the tool `{name}` does not fit its output schema: {problem}")
        })?;
    }
    Ok(Reply::Tool(result))
}

fn has_output_schema(ctx: &Context) -> bool {
    ctx.primitive().is_some_and(|tool| tool.output_check.is_some())
}

pub(super) fn name_problem(name: &str) -> Option<String> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    let valid = (1..=128).contains(&name.len()) && name.bytes().all(allowed);
    (!valid).then(|| "a name must be 1 to 128 characters from A-Z, a-z, 0-9, `_`, `-` and `.`".to_owned())
}
