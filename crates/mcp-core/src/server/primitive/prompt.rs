//! Registering a prompt.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::registration::unblocked;
use super::{Definition, PromptOutput, Registration};
use crate::json::JsonObject;
use crate::schema::Checker;
use crate::server::{Context, Reply, ToolError};
use crate::types::{Prompt, PromptArgument};

/// A prompt and its handler.
pub type ServerPrompt = Registration<Prompt>;

impl ServerPrompt {
    /// A prompt whose arguments are the fields of `A`. Clients send strings, which are converted to those types.
    pub fn new<A, F, T>(name: impl Into<String>, handler: impl Fn(A, Context) -> F + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Future<Output = Result<T, ToolError>> + Send + 'static,
        T: PromptOutput,
    {
        let into_reply = |output: T, _: &Context| Ok(Reply::Prompt(output.into_result()));
        Self::of(Definition::Prompt(Prompt::new(name)), Checker::for_arguments::<A>(), handler, into_reply)
            .with_arguments()
    }

    /// A prompt whose handler may block. It runs on a thread of its own.
    pub fn blocking<A, T>(
        name: impl Into<String>,
        handler: impl Fn(A, Context) -> Result<T, ToolError> + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        T: PromptOutput,
    {
        Self::new(name, unblocked(handler))
    }

    /// Suggests values for `argument`, given what was typed and the arguments already chosen.
    /// An enum is completed without this.
    pub fn complete<F>(
        self,
        argument: &str,
        suggest: impl Fn(String, JsonObject, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Vec<String>, ToolError>> + Send + 'static,
    {
        self.completer(argument, suggest)
    }

    /// Refuses every argument name that the prompt does not declare, at any depth, and not only a misspelled one.
    /// This overrides [the server's choice](crate::server::ServerBuilder::deny_unknown_arguments).
    pub fn deny_unknown_arguments(mut self, deny: bool) -> Self {
        self.0.deny_unknown_arguments = Some(deny);
        self
    }

    /// Changes anything else that clients are told. The check of the arguments stays as it was.
    pub fn define(mut self, change: impl FnOnce(&mut Prompt)) -> Self {
        if let Definition::Prompt(prompt) = &mut self.0.definition {
            change(prompt);
        }
        self
    }

    fn with_arguments(self) -> Self {
        let properties = self.0.arguments_schema().and_then(|schema| schema.get("properties"));
        let describe = |(name, required): (&str, bool)| {
            let text = |key| Some(properties?.get(name)?.get(key)?.as_str()?.to_owned());
            let mut argument = PromptArgument::new(name).with_required(required);
            (argument.title, argument.description) = (text("title"), text("description"));
            argument
        };
        let arguments: Vec<_> = self.0.argument_names().map(describe).collect();
        self.define(|prompt| prompt.arguments = (!arguments.is_empty()).then_some(arguments))
    }
}
