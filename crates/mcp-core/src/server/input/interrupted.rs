//! Calls that end by telling the client to call again: for more scopes, or once the user has visited a URL.
//!
//! These errors carry no state, so the server keeps the journal in its records, and knows the repeated call by its
//! owner, name and arguments. An ordinary call must not read the records. So a call looks there only before its first
//! step, or at its start if the replicas have heard that a call of the same primitive was interrupted.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::seal::Sealer;
use super::{Journal, round};
use crate::Revision;
use crate::jsonrpc::{ErrorCode, RpcError};
use crate::server::change::{Happening, unreachable_replicas};
use crate::server::records::{Update, update};
use crate::server::{Context, Primitive};
use crate::util::{lock, wall_clock};

/// All the journals of one owner are one record, so this is each owner's share.
const MAX_RECORD_BYTES: usize = 1 << 20;

/// When a call of each primitive was last interrupted, on any replica.
#[derive(Default)]
pub(in crate::server) struct RecentInterruptions {
    primitives: Mutex<HashMap<String, Instant>>,
    /// Spares ordinary calls the lock.
    has_any: AtomicBool,
}

impl RecentInterruptions {
    pub(in crate::server) fn note(&self, primitive: String) {
        let mut primitives = lock(&self.primitives);
        primitives.insert(primitive, Instant::now());
        self.has_any.store(true, Relaxed);
    }
}

/// The journal of one interrupted call.
#[derive(Serialize, Deserialize)]
struct Entry {
    /// Finds the entry quickly. The seal proves that it is this call's.
    fingerprint: String,
    /// In seconds since 1970.
    expiry: u64,
    sealed: String,
}

/// Whether a call of the same primitive has been interrupted lately.
pub(super) fn is_likely_repeat(ctx: &Context) -> bool {
    let recent = &ctx.server().0.hub.input.interrupted;
    if !recent.has_any.load(Relaxed) || !can_be_recognised(ctx) {
        return false;
    }
    let mut primitives = lock(&recent.primitives);
    primitives.retain(|_, noted| noted.elapsed() < ctx.server().limits().state_lifetime);
    recent.has_any.store(!primitives.is_empty(), Relaxed);
    primitives.contains_key(primitive_of(ctx))
}

/// Keeps the journal if `error` makes the client call again. If that fails, the error that is returned does not.
pub(super) async fn prepare_for_repeat(ctx: &Context, error: RpcError) -> RpcError {
    let invites_repeat = matches!(error.code, ErrorCode::INSUFFICIENT_SCOPE | ErrorCode::URL_ELICITATION_REQUIRED);
    if !invites_repeat || ctx.keeper().is_some() {
        return error;
    }
    let journal = ctx.state().input.journal.clone();
    let kept = match can_be_recognised(ctx) {
        true if journal == Journal::default() => Ok(()),
        true => keep(ctx, &journal).await,
        false if journal.steps.is_empty() => Ok(()),
        false => Err(RpcError::new(ErrorCode::INTERNAL_ERROR, "The caller has not signed in")),
    };
    let Err(obstacle) = kept else { return error };
    let message = format!(
        "{}. The call is partly done, and would repeat that if it were sent again. {}",
        error.message, obstacle.message
    );
    RpcError::new(ErrorCode::INTERNAL_ERROR, message)
}

async fn keep(ctx: &Context, journal: &Journal) -> Result<(), RpcError> {
    round::require_rerunnable(ctx)?;
    let server = ctx.server();
    let lifetime = server.limits().state_lifetime;
    let sealer = sealer(ctx).await?;
    let sealed = sealer.seal(journal, lifetime)?;
    let expiry = wall_clock().saturating_add(lifetime).as_secs().saturating_add(1);
    let key = record_key(ctx);
    let added = update(server.backplane().records(), &key, lifetime, |stored| {
        let mut entries = unexpired(stored);
        entries.push(Entry { fingerprint: sealer.fingerprint(), expiry, sealed: sealed.clone() });
        match encode(&entries) {
            Some(text) if text.len() > MAX_RECORD_BYTES => Update::Keep(false),
            text => Update::Set(text, true),
        }
    });
    if !added.await.map_err(unreachable_replicas)? {
        let message = format!("The steps of this caller's unfinished calls are over {MAX_RECORD_BYTES} bytes");
        return Err(RpcError::new(ErrorCode::INTERNAL_ERROR, message));
    }
    let news = Happening::CallInterrupted { primitive: primitive_of(ctx).to_owned() };
    server.0.hub.deliver(news.clone());
    let _steps_look_for_themselves = server.broadcast(news).await;
    Ok(())
}

/// Adds the journal of an interrupted attempt at this call, if there is one, to the call's own.
pub(super) async fn recall_once(ctx: &Context) -> Result<(), RpcError> {
    if !can_be_recognised(ctx) {
        return Ok(());
    }
    let recalled = ctx.state().input.recalled.get_or_insert_default().clone();
    let recall = async || {
        let has_steps = !ctx.state().input.journal.steps.is_empty();
        if !has_steps && let Some(earlier) = take(ctx).await? {
            let input = &mut ctx.state().input;
            input.journal.merge(earlier);
            let steps = input.recorded_steps();
            if let Some(run) = &mut input.run {
                run.earlier_steps = steps;
            }
        }
        Ok(())
    };
    recalled.get_or_try_init(recall).await.copied()
}

/// Takes the journal of an interrupted attempt at this call out of the records.
pub(super) async fn take(ctx: &Context) -> Result<Option<Journal>, RpcError> {
    let records = ctx.server().backplane().records();
    let key = record_key(ctx);
    // Most owners have no record, and their arguments need not be read.
    if !can_be_recognised(ctx) || records.get(&key).await.map_err(unreachable_replicas)?.is_none() {
        return Ok(None);
    }
    let sealer = sealer(ctx).await?;
    let fingerprint = sealer.fingerprint();
    let taken = update(records, &key, ctx.server().limits().state_lifetime, |stored| {
        let mut entries = unexpired(stored);
        let Some(position) = entries.iter().position(|entry| entry.fingerprint == fingerprint) else {
            return Update::Keep(None);
        };
        let entry = entries.remove(position);
        Update::Set(encode(&entries), sealer.open(&entry.sealed).ok())
    });
    taken.await.map_err(unreachable_replicas)
}

/// Whether this caller can be told to call again, and would then be known as the same.
fn can_be_recognised(ctx: &Context) -> bool {
    let takes_url_error = || ctx.revision() == Revision::V2025_11_25 && ctx.client_capabilities().supports_url();
    ctx.keeper().is_none() && (ctx.principal().is_some() || takes_url_error())
}

/// An anonymous caller is known by its session.
async fn sealer(ctx: &Context) -> Result<Sealer, RpcError> {
    let session = ctx.caller().session_id.as_deref().filter(|_| ctx.principal().is_none());
    Ok(Sealer::for_call(ctx).await?.also_bound_to(&format!("interrupted:{}", session.unwrap_or_default())))
}

fn record_key(ctx: &Context) -> String {
    format!("interrupted:{}", ctx.principal().map_or("", |who| who.owner()))
}

/// A client chooses the names of a dynamic catalogue, so all of those count as one.
fn primitive_of(ctx: &Context) -> &str {
    ctx.primitive().map_or(ctx.method(), Primitive::key)
}

fn unexpired(stored: Option<&str>) -> Vec<Entry> {
    let mut entries: Vec<Entry> = stored.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    entries.retain(|entry| entry.expiry > wall_clock().as_secs());
    entries
}

fn encode(entries: &[Entry]) -> Option<String> {
    (!entries.is_empty()).then(|| serde_json::to_string(entries).expect("text and numbers always encode"))
}
