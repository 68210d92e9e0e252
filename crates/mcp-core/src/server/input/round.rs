//! Runs a handler round by round.

use std::future::poll_fn;
use std::task::Poll;

use super::{Journal, Round, carrier};
use crate::jsonrpc::{ErrorCode, RpcError};
use crate::server::primitive::Handler;
use crate::server::scope::scoped;
use crate::server::tool_error::Failure;
use crate::server::{Context, Reply, ToolError};
use crate::types::method::CallTool;
use crate::types::{InputRequest, Method};

/// What [`Context::prepare`] found.
#[derive(Debug)]
pub enum Prepared {
    /// The handler can start, here or elsewhere, from this journal.
    Ready(Journal),
    /// It cannot yet, or not at all. Reply with this.
    Stopped(Reply),
}

impl Context {
    /// For middleware that will run the handler later, as a task: checks the arguments, and gathers the input that
    /// the primitive [asks for first](crate::server::Registration::asks_first).
    pub async fn prepare(&self) -> Result<Prepared, RpcError> {
        let check = Handler::new(|ctx: Context| {
            ctx.primitive().map_or(Ok(()), |primitive| (primitive.check_arguments)(&ctx))?;
            Ok(std::future::ready(Ok(Reply::empty())))
        });
        Ok(match run_rounds(self, &check).await? {
            Reply::Other(_) => Prepared::Ready(self.state().input.journal.clone()),
            reply => Prepared::Stopped(reply),
        })
    }
}

pub(in crate::server) async fn run_rounds(ctx: &Context, handler: &Handler) -> Result<Reply, RpcError> {
    if ctx.params().carries_input() || ctx.caller().resumed.is_some() {
        let journal = Box::pin(carrier::open_journal(ctx)).await?;
        ctx.state().input.journal = journal;
    }
    loop {
        let mut asks = Vec::new();
        let error = match scoped(ctx, || run_once(ctx, handler, &mut asks)).await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        if !matches!(error.0, Failure::InputRequired) {
            return error.into_reply(ctx.method() == CallTool::NAME);
        }
        open_round(ctx, &asks)?;
        if let Some(reply) = Box::pin(carrier::carry(ctx, asks)).await? {
            return Ok(reply);
        }
    }
}

fn open_round(ctx: &Context, asks: &[(String, InputRequest)]) -> Result<(), RpcError> {
    let (journal, limit) = (&mut ctx.state().input.journal, ctx.server().limits().max_input_rounds);
    if journal.rounds() as usize >= limit {
        let message = format!("The call asked for input more than {limit} times (max_input_rounds)");
        return Err(RpcError::new(ErrorCode::INTERNAL_ERROR, message));
    }
    journal.open_round(asks);
    Ok(())
}

async fn run_once(
    ctx: &Context,
    handler: &Handler,
    asks: &mut Vec<(String, InputRequest)>,
) -> Result<Reply, ToolError> {
    if let Some(asks_first) = ctx.primitive().and_then(|primitive| primitive.asks_first.as_ref()) {
        until_round_ends(ctx, asks_first, asks).await?;
    }
    until_round_ends(ctx, handler, asks).await
}

async fn until_round_ends(
    ctx: &Context,
    handler: &Handler,
    asks: &mut Vec<(String, InputRequest)>,
) -> Result<Reply, ToolError> {
    // Declared first, so that the handler is dropped before the round is seen to be over.
    let _round = OpenRound::begin(ctx, asks);
    let mut running = handler.run(ctx);
    let mut seen = 0;
    poll_fn(|cx| {
        if let Poll::Ready(result) = running.as_mut().poll(cx) {
            return Poll::Ready(result);
        }
        let mut state = ctx.state();
        let Some(round) = &mut state.input.round else { return Poll::Pending };
        round.driver = Some(cx.waker().clone());
        if round.asks.is_empty() || round.running_steps > 0 {
            return Poll::Pending;
        }
        // A combinator may poll its members over several turns, so the round ends on a turn that adds no ask.
        if std::mem::replace(&mut seen, round.asks.len()) == round.asks.len() {
            return Poll::Ready(Err(ToolError(Failure::InputRequired)));
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

/// Hands over the round's asks when it is dropped.
struct OpenRound<'a> {
    ctx: &'a Context,
    asks: &'a mut Vec<(String, InputRequest)>,
}

impl<'a> OpenRound<'a> {
    fn begin(ctx: &'a Context, asks: &'a mut Vec<(String, InputRequest)>) -> Self {
        let input = &mut ctx.state().input;
        input.runs += 1;
        input.round = Some(Round::default());
        Self { ctx, asks }
    }
}

impl Drop for OpenRound<'_> {
    fn drop(&mut self) {
        *self.asks = self.ctx.state().input.round.take().map(|round| round.asks).unwrap_or_default();
        if !self.asks.is_empty() {
            self.ctx.signal(|_| ());
        }
    }
}
