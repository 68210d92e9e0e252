//! Handlers that ask the client for input. Each serves every revision.

use mcp::prelude::*;
use mcp::types::{CreateMessageParams, SamplingContent, SamplingMessage};
use serde::{Deserialize, Serialize};

#[derive(Deserialize, JsonSchema)]
struct Name {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Confirm {
    ok: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Colour {
    color: String,
}

#[derive(Deserialize, JsonSchema)]
struct Topic {
    context: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Account {
    /// The user's name.
    username: String,
    /// The user's email address.
    email: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Profile {
    name: String,
    age: u8,
    score: f64,
    status: Status,
    verified: bool,
}

/// The suite demands these values.
impl Default for Profile {
    fn default() -> Self {
        Self { name: "John Doe".into(), age: 30, score: 95.5, status: Status::Active, verified: true }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Status {
    Active,
    Inactive,
    Pending,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Choices {
    untitled_single: Untitled,
    titled_single: Titled,
    #[schemars(extend("enum" = ["opt1", "opt2", "opt3"], "enumNames" = ["One", "Two", "Three"]))]
    legacy_enum: String,
    untitled_multi: Vec<Untitled>,
    titled_multi: Vec<Titled>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Untitled {
    Option1,
    Option2,
    Option3,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Titled {
    /// First
    Value1,
    /// Second
    Value2,
    /// Third
    Value3,
}

/// Asks for an account.
#[mcp_tool]
async fn test_elicitation(message: &str, #[mcp(elicit = "{message}")] account: Account) -> String {
    format!("User response to {message:?}: {}", json!(account))
}

/// Asks for a form with defaults.
#[mcp_tool]
async fn test_elicitation_sep1034_defaults(#[mcp(elicit = "Check your profile.")] profile: Profile) -> String {
    format!("Elicitation completed: action=accept, content={}", json!(profile))
}

/// Asks for a form with every kind of choice.
#[mcp_tool]
async fn test_elicitation_sep1330_enums(#[mcp(elicit = "Choose.")] choices: Choices) -> String {
    format!("Elicitation completed: action=accept, content={}", json!(choices))
}

/// Asks the client's model.
#[mcp_tool]
async fn test_sampling(prompt: &str, ctx: Context) -> Result<String, ToolError> {
    Ok(format!("LLM response: {}", sample(&ctx, "response", prompt).await?))
}

/// Needs a client that can sample.
#[mcp_tool]
async fn test_missing_capability(ctx: Context) -> Result<String, ToolError> {
    test_sampling("Say hello.", ctx).await
}

/// Reports progress, and then asks.
#[mcp_tool]
async fn test_streaming_elicitation(ctx: Context) -> Result<bool, ToolError> {
    ctx.progress(1.0, 2.0).await;
    Ok(ctx.elicit::<Confirm>("confirm", "Go on?").await?.ok)
}

/// Greets the user.
#[mcp_tool]
async fn test_input_required_result_elicitation(#[mcp(elicit = "What is your name?")] user_name: Name) -> String {
    format!("Hello, {}!", user_name.name)
}

/// Asks the client's model for a capital.
#[mcp_tool]
async fn test_input_required_result_sampling(ctx: Context) -> Result<String, ToolError> {
    Ok(sample(&ctx, "capital_question", "What is the capital of France?").await?)
}

/// Lists the client's roots.
#[mcp_tool]
async fn test_input_required_result_list_roots(ctx: Context) -> Result<String, ToolError> {
    let uris: Vec<_> = ctx.roots("client_roots").await?.into_iter().map(|root| root.uri).collect();
    Ok(format!("Roots: {}", uris.join(", ")))
}

/// Says whether a value came back from the first round.
#[mcp_tool(replay)]
async fn test_input_required_result_request_state(ctx: Context) -> Result<String, ToolError> {
    let fresh = mcp::unguessable_id();
    let recorded: String = ctx.step("mark", async { Ok(fresh.clone()) }).await?;
    let Confirm { ok } = ctx.elicit("confirm", "Please confirm").await?;
    Ok(format!("{}, confirmed: {ok}", if recorded == fresh { "state-lost" } else { "state-ok" }))
}

/// Asks for a confirmation, with state that must not be altered.
#[mcp_tool(replay)]
async fn test_input_required_result_tampered_state(ctx: Context) -> Result<String, ToolError> {
    test_input_required_result_request_state(ctx).await
}

/// Asks three things at once.
#[mcp_tool]
async fn test_input_required_result_multiple_inputs(ctx: Context) -> Result<String, ToolError> {
    let (Name { name }, greeting, roots) = tokio::try_join!(
        ctx.elicit("user_name", "What is your name?"),
        sample(&ctx, "greeting", "Generate a greeting"),
        ctx.roots("client_roots"),
    )?;
    Ok(format!("{greeting} {name} has {} roots.", roots.len()))
}

/// Asks two things in turn.
#[mcp_tool]
async fn test_input_required_result_multi_round(ctx: Context) -> Result<String, ToolError> {
    let Name { name } = ctx.elicit("step1", "Step 1: What is your name?").await?;
    let Colour { color } = ctx.elicit("step2", "Step 2: What is your favorite color?").await?;
    Ok(format!("{name} likes {color}."))
}

/// Asks the user if the client can, and else its model.
#[mcp_tool]
async fn test_input_required_result_capabilities(ctx: Context) -> Result<String, ToolError> {
    if ctx.client_capabilities().supports_form() {
        return Ok(ctx.elicit::<Name>("user_name", "What is your name?").await?.name);
    }
    Ok(sample(&ctx, "any_name", "Suggest a name.").await?)
}

/// Asks for its own subject.
#[mcp_prompt]
async fn test_input_required_result_prompt(
    #[mcp(elicit = "What context should the prompt use?")] user_context: Topic,
) -> String {
    format!("Answer with this in mind: {}", user_context.context)
}

async fn sample(ctx: &Context, key: &str, prompt: &str) -> Result<String, InputError> {
    let reply = ctx.sample(key, CreateMessageParams::new([SamplingMessage::user(prompt)], 100)).await?;
    Ok(reply.content.iter().filter_map(SamplingContent::as_text).collect())
}
