//! Pings an idle legacy server, and gives up a connection that has gone dead.
//!
//! A busy connection is watched by the timeouts of its requests, and a server with one thread cannot answer a ping
//! while it works. HTTP has no lasting connection to watch, and a ping there could ask the user to sign in.

use std::sync::Weak;
use std::time::Duration;

use super::link::Link;
use super::{RawRequest, Shared};
use crate::types::Method;
use crate::types::method::Ping;
use crate::util::lock;
use crate::{Error, TransportError};

const MOST_MISSED: usize = 3;

pub(super) async fn watch(client: Weak<Shared>, interval: Duration) {
    let mut missed = 0;
    loop {
        tokio::time::sleep(interval).await;
        let Some(link) = client.upgrade().map(|client| lock(&client.link).clone()) else { return };
        missed = if is_due(&link) && misses_ping(&link).await { missed + 1 } else { 0 };
        if missed == MOST_MISSED {
            missed = 0;
            let cause = format!("the server left {MOST_MISSED} pings in a row unanswered (ping_interval)");
            link.inbox.close(TransportError::failed(cause));
        }
    }
}

fn is_due(link: &Link) -> bool {
    let is_watched = !link.server.revision.is_modern() && !link.connection.is_http();
    is_watched && link.inbox.is_usable() && link.inbox.pending().is_empty()
}

/// Any reply shows life, even an error. A ping during which another request was sent proves nothing.
async fn misses_ping(link: &Link) -> bool {
    let (Ok(ping), sent_before) = (RawRequest::new(Ping::NAME, &()), link.setup.requests_sent()) else { return false };
    let Err(error @ Error::Timeout(_)) = link.send(&ping).await else { return false };
    tracing::warn!("the server did not answer a ping: {error}");
    link.setup.requests_sent() == sent_before + 1
}
