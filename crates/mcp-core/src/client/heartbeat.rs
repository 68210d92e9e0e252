//! Pings an idle legacy server, and gives up a connection that has gone dead.
//!
//! A busy connection is watched by the timeouts of its requests. HTTP has no lasting connection to watch, and a ping
//! there could ask the user to sign in.

use std::sync::Weak;
use std::time::Duration;

use super::link::Link;
use super::{RawRequest, Shared};
use crate::types::Method;
use crate::types::method::Ping;
use crate::util::lock;
use crate::{Error, TransportError};

const MOST_MISSED: u64 = 3;

pub(super) async fn watch(client: Weak<Shared>, interval: Duration) {
    // Silence proves death only of a server that is known to answer pings, and has been asked nothing else since. One
    // with a single thread cannot answer while it works, even on a call that was given up.
    let (mut sent_when_answered, mut missed) = (None, 0);
    loop {
        tokio::time::sleep(interval).await;
        let Some(link) = client.upgrade().map(|client| lock(&client.link).clone()) else { return };
        if !is_due(&link) {
            continue;
        }
        let sent_with_ping = link.setup.requests_sent() + 1;
        if answers_ping(&link).await {
            (sent_when_answered, missed) = (Some(sent_with_ping), 0);
            continue;
        }
        missed += 1;
        if missed == MOST_MISSED && sent_when_answered == Some(link.setup.requests_sent() - missed) {
            let cause = format!("the server left {MOST_MISSED} pings in a row unanswered (ping_interval)");
            link.inbox.close(TransportError::failed(cause));
        }
    }
}

fn is_due(link: &Link) -> bool {
    let is_watched = !link.server.revision.is_modern() && !link.connection.is_http();
    is_watched && link.inbox.is_usable() && link.inbox.pending().is_empty()
}

/// Any reply shows life, even an error.
async fn answers_ping(link: &Link) -> bool {
    match async { link.send(&RawRequest::new(Ping::NAME, &())?).await }.await {
        Ok(_) | Err(Error::Protocol(_)) => true,
        Err(error) => {
            tracing::warn!("the server did not answer a ping: {error}");
            false
        }
    }
}
