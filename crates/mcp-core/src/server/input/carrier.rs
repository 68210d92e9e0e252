//! How asks and the journal travel: in sealed state, on the call's own stream, or through a keeper.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Journal, seal};
use crate::json::{self, JsonObject, RawJson};
use crate::jsonrpc::{ErrorCode, Frame, RequestId, RpcError};
use crate::server::change::{PendingAsk, unreachable_replicas};
use crate::server::notify::notification_of;
use crate::server::{Context, Outgoing, Reply, SealingKey, era};
use crate::types::{CancelledParams, InputRequest, InputRequiredResult, NotificationMethod, notification};

/// The journal that a later round of a call begins with.
pub(super) async fn open_journal(ctx: &Context) -> Result<Journal, RpcError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Carried {
        request_state: Option<String>,
        input_responses: Option<BTreeMap<String, RawJson>>,
    }
    if let Some(resumed) = &ctx.caller().resumed {
        return Ok(resumed.journal.clone());
    }
    if !ctx.revision().is_modern() {
        return Ok(Journal::default());
    }
    let Carried { request_state, input_responses } = ctx.params().parse()?;
    let answers = input_responses.unwrap_or_default();
    let Some(sealed) = request_state else { return Ok(Journal::answered_in_advance(answers)) };
    let opened = seal::open(&keys(ctx).await?, &binding(ctx), &sealed, seal::now())?;
    let mut journal: Journal = serde_json::from_slice(&opened).map_err(RpcError::internal)?;
    for (key, answer) in answers {
        journal.answer(&key, Ok(answer));
    }
    Ok(journal)
}

/// Sends `asks` on their way. Returns the reply that ends this request, or `None` once a legacy client has answered.
pub(super) async fn carry(ctx: &Context, asks: Vec<(String, InputRequest)>) -> Result<Option<Reply>, RpcError> {
    let mut result = InputRequiredResult::default();
    if let Some(keeper) = ctx.keeper() {
        let journal = ctx.state().input.journal.clone();
        keeper.end_round(journal);
    } else if ctx.revision().is_modern() {
        result.request_state = Some(sealed_journal(ctx).await?);
    } else {
        let answers = try_join_all(asks.iter().map(|(_, ask)| ask_on_stream(ctx, json!(ask)))).await?;
        for ((key, _), answer) in asks.iter().zip(answers) {
            ctx.state().input.journal.answer(key, answer);
        }
        return Ok(None);
    }
    result.input_requests = (!asks.is_empty()).then(|| asks.into_iter().collect());
    Ok(Some(Reply::InputRequired(result)))
}

async fn sealed_journal(ctx: &Context) -> Result<String, RpcError> {
    let (keys, limits) = (keys(ctx).await?, ctx.server().limits());
    let key = keys.first().ok_or_else(|| RpcError::internal("the backplane supplied no sealing key"))?;
    let journal = serde_json::to_vec(&ctx.state().input.journal).map_err(RpcError::internal)?;
    let sealed = seal::seal(key, &binding(ctx), &journal, seal::now().saturating_add(limits.state_lifetime));
    if sealed.len() > limits.message.max_bytes {
        let message = "The call's steps and answers are too large to be sent back in one message (max_bytes)";
        return Err(RpcError::new(ErrorCode::INTERNAL_ERROR, message));
    }
    Ok(sealed)
}

async fn keys(ctx: &Context) -> Result<std::sync::Arc<[SealingKey]>, RpcError> {
    let settings = &ctx.server().0.settings;
    if !settings.sealing_keys.is_empty() {
        return Ok(settings.sealing_keys.clone());
    }
    settings.backplane.sealing_keys().await.map_err(unreachable_replicas)
}

/// What sealed state is good for: this server, principal, method, primitive and arguments.
fn binding(ctx: &Context) -> Vec<u8> {
    let params = ctx.params();
    // Clients decode the arguments and encode them again, which may reorder their keys.
    let mut arguments = json::decode(params.arguments()).unwrap_or_else(|_| Value::from(params.arguments()));
    arguments.sort_all_objects();
    let (server, principal) = (&ctx.server().info().name, ctx.principal().map(|who| who.key()));
    let call = (server, principal, ctx.method(), params.name(), params.uri(), arguments);
    serde_json::to_vec(&call).expect("text and JSON values always encode")
}

impl Context {
    /// Puts a question that another call left open to this request's legacy client, with `meta` added to its `_meta`.
    ///
    /// The inner result is the client's answer. The outer error means that it could not be asked, or did not answer.
    pub async fn relay_ask(
        &self,
        key: &str,
        ask: InputRequest,
        meta: JsonObject,
    ) -> Result<Result<RawJson, RpcError>, RpcError> {
        if self.revision().is_modern() {
            return Err(RpcError::internal("a modern client takes no requests from a server"));
        }
        let mut ask = json!(era::lower_ask(self, key, ask).map_err(RpcError::missing_capability)?);
        meta.into_iter().for_each(|(name, value)| ask["params"]["_meta"][name] = value);
        ask_on_stream(self, ask).await
    }
}

async fn ask_on_stream(ctx: &Context, mut ask: Value) -> Result<Answer, RpcError> {
    // The answer may come to another replica.
    if !ctx.caller().connected {
        ctx.server().backplane_ready().await?;
    }
    let checkboxes = era::Checkboxes::spread(&mut ask, ctx.revision());
    let method = ask["method"].as_str().unwrap_or_default();
    let mut pending = PendingAsk::register(ctx, method);
    let frame = Frame::request(&pending.id, method, &ask["params"]);
    ctx.send(Outgoing::Request(frame.map_err(RpcError::internal)?)).await;
    let mut withdrawal = Withdrawal { ctx, id: Some(pending.id.clone()) };
    let timeout = ctx.server().limits().answer_timeout;
    let problem = tokio::select! {
        biased;
        Ok(answer) = &mut pending.answer => {
            withdrawal.id = None;
            return Ok(answer.map(|answer| checkboxes.gather(answer)));
        }
        () = ctx.wait_until(|state| state.hung_up) => "The client closed the connection before it answered".to_owned(),
        () = tokio::time::sleep(timeout) => format!("The client did not answer within {timeout:?} (answer_timeout)"),
    };
    Err(RpcError::new(ErrorCode::INTERNAL_ERROR, problem))
}

/// Cancels an ask that nobody waits for any more, so that the client closes its dialog.
struct Withdrawal<'a> {
    ctx: &'a Context,
    id: Option<RequestId>,
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let cancel = |id: RequestId| notification_of(notification::Cancelled::NAME, &CancelledParams::new(id));
        if let Some(message) = self.id.take().and_then(cancel) {
            self.ctx.signal(|state| state.outbox.push_back(message));
            self.ctx.observe_sent(Some(notification::Cancelled::NAME));
        }
    }
}
