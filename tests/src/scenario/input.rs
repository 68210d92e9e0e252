//! Handlers that ask the client for something. None of them knows its revision or its transport.

#![expect(deprecated, reason = "sampling and roots must go on working")]

use mcp::prelude::*;
use mcp::types::{CreateMessageParams, InputRequest, ListRootsResult, SamplingMessage, Tool};
use serde::{Deserialize, Serialize};

use super::Tally;

#[derive(Deserialize, JsonSchema)]
struct Confirm {
    ok: bool,
}

/// Reserves an item, and buys it once the user has confirmed.
#[mcp_tool(destructive)]
async fn buy(item: String, tally: Attached<Tally>, ctx: Context) -> Result<String, ToolError> {
    let reservation = ctx.step("reserve", async { Ok(tally.bump("reserved")) }).await?;
    let Confirm { ok } = ctx.elicit("confirm", format!("Buy {item}?")).await?;
    if !ok {
        return Err(ToolError::new("The user kept their money."));
    }
    tally.bump("bought");
    Ok(format!("bought {item} on reservation {reservation}"))
}

/// Its price rises while the user decides for the first time.
#[mcp_tool(replay)]
async fn haggle(tally: Attached<Tally>, ctx: Context) -> Result<u32, ToolError> {
    let price = tally.bump("price").min(2);
    let Confirm { ok } = ctx.elicit("confirm", format!("Pay {price}?")).await?;
    Ok(if ok { price } else { 0 })
}

/// Has its answer before it starts, and says how often it has started.
#[mcp_tool]
async fn erase(
    disk: String,
    #[mcp(elicit = "Erase {disk}?")] confirm: Result<Confirm, InputError>,
    tally: Attached<Tally>,
) -> String {
    format!("{disk} {:?} {}", confirm.map(|confirm| confirm.ok), tally.bump("erase"))
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Size {
    Small,
    Large,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Topping {
    #[schemars(title = "Black olives")]
    Olives,
    #[schemars(title = "Red onions")]
    Onions,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Pizza {
    name: String,
    #[serde(default = "two")]
    #[schemars(range(min = 1, max = 9))]
    count: u32,
    size: Size,
    topping: Topping,
}

fn two() -> u32 {
    2
}

/// Asks for a form with a default, a bound and both kinds of single choice.
#[mcp_tool]
async fn pizza(ctx: Context) -> Result<Pizza, ToolError> {
    Ok(ctx.elicit("pizza", "Which pizza?").await?)
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Buffet {
    sizes: Vec<Size>,
    toppings: Vec<Topping>,
}

/// Asks for a form with both kinds of multiple choice.
#[mcp_tool]
async fn buffet(ctx: Context) -> Result<Buffet, ToolError> {
    Ok(ctx.elicit("buffet", "Which pizzas?").await?)
}

/// Sends the user to a page.
#[mcp_tool]
async fn visit(ctx: Context) -> Result<&'static str, ToolError> {
    ctx.elicit_url("pay", "Pay here.", "https://example.com/pay").await?;
    ctx.complete_visit("pay").await;
    Ok("visited")
}

/// Refuses until `linked` has been counted.
#[mcp_tool]
async fn linked(tally: Attached<Tally>, ctx: Context) -> Result<&'static str, ToolError> {
    match tally.reach("linked", 0).await {
        0 => Err(ctx.require_url("link", "Link your account.", "https://example.com/link")),
        _ => Ok("linked"),
    }
}

/// Asks for the model's reply and the roots together.
#[mcp_tool]
async fn gather(ctx: Context) -> Result<String, ToolError> {
    let question = CreateMessageParams::new([SamplingMessage::user("Say hello.")], 10);
    let (reply, roots) = tokio::try_join!(ctx.sample("reply", question), ctx.roots("roots"))?;
    Ok(format!("{} from {}", reply.text(), roots[0].uri))
}

/// Lets the client's model use a tool.
#[mcp_tool]
async fn agent(tally: Attached<Tally>, ctx: Context) -> Result<String, ToolError> {
    let ticket = Tool::new("ticket", json!({"type": "object"}).as_object().unwrap().clone());
    let task = CreateMessageParams::new([SamplingMessage::user("Draw a ticket.")], 10).with_tools([ticket]);
    Ok(ctx.sample_with_tools("agent", task, |_| async { Ok(tally.bump("tickets")) }).await?.text())
}

/// Asks for the roots, round after round.
#[mcp_tool]
async fn nag(rounds: u32, ctx: Context) -> Result<u32, ToolError> {
    for round in 0..rounds {
        ctx.roots(&format!("round-{round}")).await?;
    }
    Ok(rounds)
}

/// Manages its own rounds.
#[mcp_tool]
async fn by_hand(ctx: Context) -> Result<String, ToolError> {
    match ctx.input_response::<ListRootsResult>("where")? {
        Some(answer) => Ok(format!("{} {}", ctx.request_state().unwrap_or_default(), answer.roots.len())),
        None => Err(ctx.input_required([("where", InputRequest::ListRoots)], Some("kept".into()))),
    }
}

/// Asks only a client that can be asked.
#[mcp_tool]
async fn polite(ctx: Context) -> Result<usize, ToolError> {
    Ok(if ctx.client_capabilities().supports_roots() { ctx.roots("roots").await?.len() } else { 0 })
}

/// A prompt that asks.
#[mcp_prompt]
async fn explore(ctx: Context) -> Result<String, ToolError> {
    Ok(format!("Explore {}.", ctx.roots("roots").await?[0].uri))
}

/// A resource that asks.
#[mcp_resource("notes://workspace")]
async fn workspace(ctx: Context) -> Result<String, ToolError> {
    Ok(ctx.roots("roots").await?.remove(0).uri)
}
