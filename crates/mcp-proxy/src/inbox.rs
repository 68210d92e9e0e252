//! What one listener has yet to hear. A change is not queued twice, so a slow listener holds up no other.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex};

use mcp_core::Error;
use tokio::sync::Notify;

use crate::lock;
use crate::topic::Topic;

/// A listener that has this many changes unread is told of the subscribed resource, not of each one within it.
pub(crate) const MAX_UNREAD: usize = 4096;

pub(crate) enum Heard {
    Change(Topic),
    /// Upstream no longer reports some of the listener's topics. There is no error if the proxy is closing.
    End(Option<Arc<Error>>),
}

#[derive(Default)]
pub(crate) struct Inbox {
    /// What the listener has subscribed to.
    pub(crate) topics: Mutex<HashSet<Topic>>,
    unread: Mutex<Unread>,
    arrived: Notify,
}

#[derive(Default)]
struct Unread {
    changes: VecDeque<Topic>,
    queued: HashSet<Topic>,
    end: Option<Heard>,
}

impl Inbox {
    /// `changed` is `subscribed`, or lies within it.
    pub(crate) fn push(&self, changed: &Topic, subscribed: &Topic) {
        let mut unread = lock(&self.unread);
        let topic = if unread.changes.len() < MAX_UNREAD && changed.is_short() { changed } else { subscribed };
        if unread.queued.insert(topic.clone()) {
            unread.changes.push_back(topic.clone());
            self.arrived.notify_one();
        }
    }

    pub(crate) fn end(&self, topic: &Topic, error: Option<Arc<Error>>) {
        lock(&self.topics).remove(topic);
        lock(&self.unread).end = Some(Heard::End(error));
        self.arrived.notify_one();
    }

    /// Dropping the future loses nothing.
    pub(crate) async fn next(&self) -> Heard {
        loop {
            if let Some(heard) = lock(&self.unread).pop() {
                return heard;
            }
            self.arrived.notified().await;
        }
    }
}

impl Unread {
    fn pop(&mut self) -> Option<Heard> {
        let Some(topic) = self.changes.pop_front() else { return self.end.take() };
        self.queued.remove(&topic);
        Some(Heard::Change(topic))
    }
}
