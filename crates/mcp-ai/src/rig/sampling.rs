//! Sampling: a rig model answers a server, or a server asks its client with a rig request.

use std::collections::HashSet;
use std::mem::take;

use indexmap::IndexMap;
use mcp_core::BoxError;
use mcp_core::client::ClientBuilder;
use mcp_core::jsonrpc::RpcError;
use mcp_core::server::{Context, ToolError};
use mcp_core::types::{
    CreateMessageParams, CreateMessageResult, Role, SamplingContent, SamplingMessage, Tool, ToolChoice, ToolChoiceMode,
    ToolUseContent,
};
use rig_core::DynModel;
use rig_core::completion::{CompletionRequest, OnUnsupported};
use rig_core::message::{self, Message, StopReason};
use rig_core::operation::Completion;

use super::content::{model_blocks, rig_messages, user_block};
use super::tools::{definition_of, tool_of};
use crate::offer::Offer;

/// MCP needs a limit, and a rig request may have none.
const DEFAULT_MAX_TOKENS: u64 = 1000;

/// Adds rig models to [`ClientBuilder`].
pub trait RigSampling {
    /// Answers the server's sampling requests, with or without tools, by calling `model` at your expense.
    /// To review or limit them, call [`sample`] from your own `on_sample`.
    fn sample_with(self, model: impl Into<DynModel<Completion>>) -> Self;
}

impl RigSampling for ClientBuilder {
    fn sample_with(self, model: impl Into<DynModel<Completion>>) -> Self {
        let model = model.into();
        self.sample_with_tools().on_sample(move |params| sample(model.clone(), params))
    }
}

/// Answers one sampling request with `model`. The server's `metadata` and model preferences are not used.
pub async fn sample(model: DynModel<Completion>, params: CreateMessageParams) -> Result<CreateMessageResult, BoxError> {
    let offers = offers_of(params.tools.as_deref().unwrap_or_default()).map_err(RpcError::invalid_params)?;
    let response = model.call(request_of(params, &offers).map_err(RpcError::invalid_params)?).await?;
    let stop_reason = match response.stop() {
        StopReason::Stop => "endTurn",
        StopReason::Length => "maxTokens",
        StopReason::ToolUse => "toolUse",
        failure => return Err(format!("the model did not finish: {failure:?}").into()),
    };
    let mut content = model_blocks(&response.choice)?;
    for call in calls_in(&mut content) {
        if let Some(offer) = offers.get(&call.name) {
            (call.name, call.input) = (offer.own_name.clone(), offer.restore(take(&mut call.input)));
        }
    }
    // Before 2025-11-25 a reply is exactly one block.
    if content.iter().all(|block| block.as_text().is_some()) {
        content = vec![content.iter().filter_map(SamplingContent::as_text).collect::<String>().into()];
    }
    let name = response.model().unwrap_or(&response.origin.model);
    Ok(CreateMessageResult::new(Role::Assistant, content, name).with_stop_reason(stop_reason))
}

/// By the names that the model sees.
type Offers = IndexMap<String, Offer>;

fn offers_of(tools: &[Tool]) -> Result<Offers, String> {
    let (mut offers, mut seen) = (Offers::new(), HashSet::new());
    for tool in tools.iter().filter(|tool| seen.insert(&tool.name)) {
        let offer = Offer::new("", tool, |name| offers.contains_key(name));
        let offer = offer.map_err(|error| format!("the tool {}: {error}", tool.name))?;
        offers.insert(offer.tool.name.clone(), offer);
    }
    Ok(offers)
}

fn calls_in(content: &mut [SamplingContent]) -> impl Iterator<Item = &mut ToolUseContent> {
    content.iter_mut().filter_map(|block| if let SamplingContent::ToolUse(call) = block { Some(call) } else { None })
}

fn request_of(mut params: CreateMessageParams, offers: &Offers) -> Result<CompletionRequest, String> {
    // Earlier calls get the names that the model made them with.
    for call in params.messages.iter_mut().flat_map(|message| calls_in(&mut message.content)) {
        let Some(offer) = offers.values().find(|offer| offer.own_name == call.name) else { continue };
        call.name.clone_from(&offer.tool.name);
        for (offered, own) in &offer.own_arguments {
            let value = call.input.shift_remove(own);
            call.input.extend(value.map(|value| (offered.clone(), value)));
        }
    }
    let system = params.system_prompt.map(Message::system);
    let mut request = CompletionRequest::from(Vec::from_iter(system.into_iter().chain(rig_messages(params.messages)?)));
    request.tools = offers.values().map(definition_of).collect();
    request.tool_choice = params.tool_choice.filter(|_| !request.tools.is_empty()).map(|choice| match choice.mode {
        Some(ToolChoiceMode::None) => message::ToolChoice::None,
        Some(ToolChoiceMode::Required) => message::ToolChoice::Required,
        _ => message::ToolChoice::Auto,
    });
    if let Some(sequences) = params.stop_sequences.filter(|sequences| !sequences.is_empty()) {
        // A client may ignore them, and not every provider has them.
        request = request.stop(sequences).on_unsupported(OnUnsupported::Ignore);
    }
    Ok(request.max_tokens(params.max_tokens).temperature(params.temperature))
}

/// Asks the client's model, as `Context::sample` does, in rig's types. Gives the model's turn.
#[deprecated(note = "MCP 2026-07-28 deprecates sampling; call a model provider directly")]
pub async fn ask_client(ctx: &Context, key: &str, request: CompletionRequest) -> Result<Message, ToolError> {
    #[expect(deprecated, reason = "so is this function")]
    let reply = ctx.sample(key, params_of(request)?).await?;
    let turn = rig_messages(vec![SamplingMessage::new(Role::Assistant, reply.content)])?.pop();
    turn.ok_or_else(|| ToolError::new("The client's model gave no reply."))
}

fn params_of(mut request: CompletionRequest) -> Result<CreateMessageParams, String> {
    if !request.documents.is_empty() || request.output_schema.is_some() {
        return Err("sampling has no documents or output schema; put them in a message".into());
    }
    let (mut messages, mut system) = (Vec::new(), Vec::new());
    for message in request.chat_history {
        match message {
            Message::System { content } => system.push(content),
            Message::Assistant(it) => messages.push(SamplingMessage::new(Role::Assistant, model_blocks(&it.content)?)),
            Message::User { content } => {
                let blocks: Result<Vec<_>, _> = content.iter().map(user_block).collect();
                push_user_blocks(&mut messages, blocks?);
            }
        }
    }
    let mut params = CreateMessageParams::new(messages, request.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS));
    params.system_prompt = (!system.is_empty()).then(|| system.join("\n"));
    params.temperature = request.temperature;
    params.stop_sequences = Some(request.options.stop).filter(|sequences| !sequences.is_empty());
    let mode = match request.tool_choice.unwrap_or_default() {
        message::ToolChoice::Auto => ToolChoiceMode::Auto,
        message::ToolChoice::None => ToolChoiceMode::None,
        message::ToolChoice::Required => ToolChoiceMode::Required,
        message::ToolChoice::Specific { function_names } => {
            request.tools.retain(|tool| function_names.contains(&tool.name));
            ToolChoiceMode::Required
        }
    };
    if !request.tools.is_empty() {
        params.tools = Some(request.tools.into_iter().map(tool_of).collect());
        params.tool_choice = Some(ToolChoice::new().with_mode(mode));
    }
    Ok(params)
}

/// rig may spread a turn's tool results over messages and mix them with text. MCP wants them together, and alone.
fn push_user_blocks(messages: &mut Vec<SamplingMessage>, blocks: Vec<SamplingContent>) {
    let is_result = |block: &SamplingContent| matches!(block, SamplingContent::ToolResult(_));
    let (results, rest): (Vec<_>, Vec<_>) = blocks.into_iter().partition(is_result);
    if !results.is_empty() {
        let turn = messages.iter().rposition(|message| message.role == Role::Assistant).map_or(0, |last| last + 1);
        match messages.get_mut(turn).filter(|message| message.content.iter().all(is_result)) {
            Some(message) => message.content.extend(results),
            None => messages.insert(turn, SamplingMessage::new(Role::User, results)),
        }
    }
    messages.extend((!rest.is_empty()).then(|| SamplingMessage::new(Role::User, rest)));
}
