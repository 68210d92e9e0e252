//! Reading a request's body within limits.

use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::poll_immediate;
use http::header::EXPECT;
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use mcp_core::jsonrpc::{RpcError, leading_id};
use tokio::time::{Instant, timeout, timeout_at};

use super::Refusal;
use super::endpoint::Shared;

/// A declared length is only a claim. Room is made for all of a modest one once this part of it has come.
const TRUSTED_PART: usize = 32;
const MODEST_LENGTH: usize = 4 << 20;
/// This much of each body does not count towards `max_incoming_bytes`, so that large ones cannot crowd out the rest.
const UNCOUNTED: usize = 64 << 10;
/// How much must come within `body_timeout`. Otherwise a byte now and then could hold a buffer for months.
const LEAST_PROGRESS: usize = 4 << 10;
/// How long an oversized body has to show its id.
const ID_WAIT: Duration = Duration::from_millis(100);
/// How long the rest of a refused body is read and thrown away.
const LINGER: Duration = Duration::from_secs(5);

pub(super) trait RequestBody:
    http_body::Body<Data = Bytes, Error: Display + Send> + Send + Unpin + 'static
{
}

impl<B: http_body::Body<Data = Bytes, Error: Display + Send> + Send + Unpin + 'static> RequestBody for B {}

/// The whole body. One that comes in a single chunk is not copied.
pub(super) async fn read(
    body: &mut impl RequestBody,
    headers: &HeaderMap,
    endpoint: &Shared,
) -> Result<Bytes, Refusal> {
    let limits = endpoint.server.limits().message;
    let too_large = |start: &[u8]| {
        Refusal::of(StatusCode::PAYLOAD_TOO_LARGE, RpcError::too_large(limits)).answering(leading_id(start))
    };
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if declared > limits.max_bytes {
        let start = if awaits_permission(headers) { Ok(None) } else { chunk(body, &mut None, ID_WAIT).await };
        return Err(too_large(&start.ok().flatten().unwrap_or_default()));
    }
    let (mut whole, mut deadline, mut share) = (Vec::new(), None, Share { total: &endpoint.incoming_bytes, own: 0 });
    loop {
        let next = chunk(body, &mut deadline, endpoint.options.limits.body_timeout).await;
        let Some(chunk) = next.map_err(|refusal| refusal.answering(leading_id(&whole)))? else { break };
        let length = whole.len() + chunk.len();
        let start = if whole.is_empty() { &chunk[..] } else { &whole };
        if length > limits.max_bytes {
            return Err(too_large(start));
        }
        if whole.is_empty() && body.is_end_stream() {
            return Ok(chunk);
        }
        // Room that nothing was written to takes no memory, so a sender pays for each byte that it keeps from others.
        let limit = endpoint.options.limits.max_incoming_bytes.max(limits.max_bytes);
        share.grow(length, limit).map_err(|busy| Refusal::from(busy).answering(leading_id(start)))?;
        if length > whole.capacity() {
            whole.reserve_exact(capacity_for(length, declared).min(limits.max_bytes) - whole.len());
        }
        deadline.take_if(|_| length / LEAST_PROGRESS > whole.len() / LEAST_PROGRESS);
        whole.extend_from_slice(&chunk);
    }
    Ok(whole.into())
}

fn capacity_for(received: usize, declared: usize) -> usize {
    let factor = if declared <= MODEST_LENGTH { TRUSTED_PART } else { 2 };
    let is_believed = (received..=received.saturating_mul(factor)).contains(&declared);
    if is_believed { declared } else { received.saturating_mul(2) }
}

/// One body's part of the memory that all arriving bodies take.
struct Share<'a> {
    total: &'a AtomicUsize,
    own: usize,
}

impl Share<'_> {
    fn grow(&mut self, length: usize, limit: usize) -> Result<(), RpcError> {
        let more = length.saturating_sub(UNCOUNTED) - self.own;
        let add = |total: usize| total.checked_add(more).filter(|&total| total <= limit);
        let busy = |_| RpcError::busy(format!("The bodies that are arriving take {limit} bytes (max_incoming_bytes)"));
        self.total.fetch_update(Relaxed, Relaxed, add).map(|_| self.own += more).map_err(busy)
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        if self.own > 0 {
            self.total.fetch_sub(self.own, Relaxed);
        }
    }
}

/// Many clients write all of a body before they read. Closing on one would hide the refusal behind a reset.
pub(super) fn discard(mut body: impl RequestBody, headers: &HeaderMap) {
    if !body.is_end_stream() && !awaits_permission(headers) {
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}

/// Reading would tell such a client to send its body.
fn awaits_permission(headers: &HeaderMap) -> bool {
    headers.contains_key(EXPECT)
}

/// Sets the `deadline`, if it has to wait and there is none.
async fn chunk(
    body: &mut impl RequestBody,
    deadline: &mut Option<Instant>,
    patience: Duration,
) -> Result<Option<Bytes>, Refusal> {
    // A small body has arrived with its headers, and needs no timer.
    let frame = match poll_immediate(body.frame()).await {
        Some(frame) => frame,
        None => {
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + patience);
            Box::pin(timeout_at(deadline, body.frame())).await.map_err(|_| {
                let message = format!("The body stalled: under {LEAST_PROGRESS} bytes in {patience:?} (body_timeout)");
                Refusal::new(StatusCode::REQUEST_TIMEOUT, message)
            })?
        }
    };
    let broken = |error| Refusal::new(StatusCode::BAD_REQUEST, format!("The body could not be read: {error}"));
    Ok(frame.transpose().map_err(broken)?.map(|frame| frame.into_data().unwrap_or_default()))
}
