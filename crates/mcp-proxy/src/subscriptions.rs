//! Shares a few upstream streams among all that the host subscribes to, since over HTTP each takes a connection.
//!
//! A stream's filter cannot be changed. So a new topic gets a new stream, which also takes over the topics of the
//! smaller streams before it. Each stream that stays is many times larger than the next, and so there are few.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use mcp_core::client::{Change, Changes, Client};
use mcp_core::{Error, Result};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use crate::inbox::{Heard, Inbox, MAX_UNREAD};
use crate::lock;
use crate::topic::{self, Topic};

/// A new stream takes over any that has at most this many times its own number of topics.
const MERGE_RATIO: usize = 16;
/// The URIs of one stream, which stay well within what a server takes in one request.
const MAX_STREAM_BYTES: usize = 1 << 20;
/// A stream that was taken over is read this much longer, for a change that was already on its way.
const OVERLAP: Duration = Duration::from_secs(1);
const MAX_OVERLAPPING: usize = 4;

/// All that is followed upstream.
pub(crate) struct Subscriptions {
    client: Client,
    state: Arc<Mutex<State>>,
    /// Held while a stream is opened.
    opening: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    topics: HashMap<Topic, Followed>,
    /// By id, and so from the oldest to the newest.
    streams: BTreeMap<u64, Stream>,
    /// The streams that were taken over and are still read. Dropping one of these ends its overlap.
    overlapping: VecDeque<oneshot::Sender<()>>,
    last_id: u64,
    /// Counts the changes that were announced.
    clock: u64,
}

struct Followed {
    stream: u64,
    listeners: Vec<Arc<Inbox>>,
    /// The clock at its last change.
    changed_at: u64,
}

struct Stream {
    /// Those that still have a listener.
    topics: HashSet<Topic>,
    retire: oneshot::Sender<Handover>,
    reading: AbortOnDropHandle<()>,
}

/// Tells a stream that another has taken over.
struct Handover {
    /// The clock at that moment.
    at: u64,
    end_of_overlap: oneshot::Receiver<()>,
}

impl Subscriptions {
    pub(crate) fn new(client: Client) -> Self {
        Self { client, state: Arc::default(), opening: tokio::sync::Mutex::default() }
    }

    /// A listener with no topics yet.
    pub(crate) fn listener(&self) -> Listener {
        Listener { state: self.state.clone(), inbox: Arc::default() }
    }

    /// Adds to `listener` those of `wanted` that upstream accepts, and gives them in their order.
    pub(crate) async fn subscribe(&self, listener: &Listener, mut wanted: Vec<Topic>) -> Result<Vec<Topic>> {
        let _only_one = self.opening.lock().await;
        let mut new = wanted.clone();
        {
            let mut state = lock(&self.state);
            new.retain(|topic| !state.join(topic, &listener.inbox));
        }
        if !new.is_empty() {
            self.open(new, &listener.inbox).await?;
        }
        let subscribed = lock(&listener.inbox.topics);
        wanted.retain(|topic| subscribed.contains(topic));
        Ok(wanted)
    }

    async fn open(&self, new: Vec<Topic>, inbox: &Arc<Inbox>) -> Result<()> {
        // A legacy session already carries all of its subscriptions on one stream.
        let inherited =
            if self.client.revision().is_modern() { lock(&self.state).inheritance_of(&new) } else { Vec::new() };
        let changes = match self.client.listen(topic::filter_for(inherited.iter().chain(&new))).await {
            // Upstream may allow fewer topics on one stream, or may no longer allow one of the old ones.
            Err(Error::Protocol(_)) if !inherited.is_empty() => self.client.listen(topic::filter_for(&new)).await?,
            outcome => outcome?,
        };
        let accepted: HashSet<_> = topic::all_in(changes.accepted()).into_iter().collect();
        if !new.iter().any(|topic| accepted.contains(topic)) {
            return Ok(());
        }
        let mut state = lock(&self.state);
        state.last_id += 1;
        let id = state.last_id;
        let mut topics = HashSet::new();
        for topic in inherited.into_iter().filter(|topic| accepted.contains(topic)) {
            if state.hand_over(&topic, id) {
                topics.insert(topic);
            }
        }
        for topic in new.into_iter().filter(|topic| accepted.contains(topic)) {
            let followed = Followed { stream: id, listeners: Vec::new(), changed_at: 0 };
            state.topics.entry(topic.clone()).or_insert(followed);
            state.join(&topic, inbox);
            topics.insert(topic);
        }
        let (retire, retired) = oneshot::channel();
        let reading = AbortOnDropHandle::new(tokio::spawn(read(Arc::downgrade(&self.state), id, changes, retired)));
        state.streams.insert(id, Stream { topics, retire, reading });
        Ok(())
    }
}

impl State {
    /// Returns false if the topic is not followed upstream.
    fn join(&mut self, topic: &Topic, inbox: &Arc<Inbox>) -> bool {
        let Some(followed) = self.topics.get_mut(topic) else { return false };
        if lock(&inbox.topics).insert(topic.clone()) {
            followed.listeners.push(inbox.clone());
        }
        true
    }

    fn leave(&mut self, topic: &Topic, inbox: &Arc<Inbox>) {
        let Some(followed) = self.topics.get_mut(topic) else { return };
        followed.listeners.retain(|listener| !Arc::ptr_eq(listener, inbox));
        if followed.listeners.is_empty() {
            let stream = followed.stream;
            self.topics.remove(topic);
            self.remove_from(stream, topic);
        }
    }

    /// Gives the stream if that was its last topic.
    fn remove_from(&mut self, id: u64, topic: &Topic) -> Option<Stream> {
        let stream = self.streams.get_mut(&id)?;
        stream.topics.remove(topic);
        if stream.topics.is_empty() { self.streams.remove(&id) } else { None }
    }

    /// The topics that a stream for `new` is to take over.
    fn inheritance_of(&self, new: &[Topic]) -> Vec<Topic> {
        let mut inherited = Vec::new();
        let mut bytes: usize = new.iter().map(Topic::bytes).sum();
        for stream in self.streams.values().rev() {
            if stream.topics.len() > MERGE_RATIO * (new.len() + inherited.len()) {
                break;
            }
            bytes += stream.topics.iter().map(Topic::bytes).sum::<usize>();
            if bytes > MAX_STREAM_BYTES {
                break;
            }
            inherited.extend(stream.topics.iter().cloned());
        }
        inherited
    }

    /// Moves `topic` to the stream `id`. Returns false if its last listener has left in the meantime.
    fn hand_over(&mut self, topic: &Topic, id: u64) -> bool {
        let Some(followed) = self.topics.get_mut(topic) else { return false };
        let earlier = std::mem::replace(&mut followed.stream, id);
        if let Some(Stream { retire, reading, .. }) = self.remove_from(earlier, topic) {
            let (overlap, end_of_overlap) = oneshot::channel();
            let _has_ended = retire.send(Handover { at: self.clock, end_of_overlap });
            reading.detach();
            self.overlapping.push_back(overlap);
            if self.overlapping.len() > MAX_OVERLAPPING {
                self.overlapping.pop_front();
            }
        }
        true
    }

    /// Tells those who listen to `changed`, or to a resource that it lies within, if `is_due` says so of their topic.
    fn announce(&mut self, changed: &Topic, is_due: impl Fn(&Followed) -> bool) {
        self.clock += 1;
        for topic in changed.and_enclosing() {
            let Some(followed) = self.topics.get_mut(&topic).filter(|followed| is_due(followed)) else { continue };
            if topic == *changed {
                followed.changed_at = self.clock;
            }
            for listener in &followed.listeners {
                listener.push(changed, &topic);
            }
        }
    }

    /// Ends the subscriptions of a stream that cannot be opened again.
    fn end(&mut self, id: u64, error: Option<Error>) {
        let Some(stream) = self.streams.remove(&id) else { return };
        let error = error.map(Arc::new);
        for topic in stream.topics {
            for listener in self.topics.remove(&topic).into_iter().flat_map(|followed| followed.listeners) {
                listener.end(&topic, error.clone());
            }
        }
    }
}

/// Passes on the changes of the stream `id`, until it ends or is taken over.
async fn read(state: Weak<Mutex<State>>, id: u64, mut changes: Changes, mut retired: oneshot::Receiver<Handover>) {
    let mut late = BTreeSet::new();
    let handover = loop {
        let next = tokio::select! {
            biased;
            handover = &mut retired => match handover {
                Ok(handover) => break handover,
                Err(_) => return,
            },
            next = changes.next() => next,
        };
        let Some(state) = state.upgrade() else { return };
        let change = match next {
            Some(Ok(change)) => change,
            end => return lock(&state).end(id, end.and_then(Result::err)),
        };
        let mut state = lock(&state);
        // A change can arrive just before this task learns that its stream was taken over.
        if !state.streams.contains_key(&id) {
            late.extend(topics_of(change, &changes));
            continue;
        }
        for changed in topics_of(change, &changes) {
            state.announce(&changed, |followed| followed.stream == id);
        }
    };
    let collect = async {
        while let Some(Ok(change)) = changes.next().await {
            late.extend(topics_of(change, &changes));
            if late.len() >= MAX_UNREAD {
                break;
            }
        }
    };
    tokio::select! {
        biased;
        _ = tokio::time::timeout(OVERLAP, collect) => {}
        _ = handover.end_of_overlap => {}
    }
    // Both streams report a change that comes during the overlap, and the host is to hear of it once.
    let Some(state) = state.upgrade() else { return };
    for changed in late {
        lock(&state).announce(&changed, |followed| followed.changed_at <= handover.at);
    }
}

/// The protocol has no word for a gap, so after one the host is told that all it listens to has changed.
fn topics_of(change: Change, stream: &Changes) -> Vec<Topic> {
    match change {
        Change::Missed => topic::all_in(stream.accepted()),
        change => Vec::from_iter(Topic::of(change)),
    }
}

/// One listen stream of a modern host, or the session of a legacy one. Dropping it ends its subscriptions.
pub(crate) struct Listener {
    state: Arc<Mutex<State>>,
    inbox: Arc<Inbox>,
}

impl Listener {
    /// Dropping the future loses nothing.
    pub(crate) async fn next(&self) -> Heard {
        self.inbox.next().await
    }

    pub(crate) fn unsubscribe(&self, topic: &Topic) {
        let mut state = lock(&self.state);
        lock(&self.inbox.topics).remove(topic);
        state.leave(topic, &self.inbox);
    }

    /// How many resources it listens to, other than `topic`.
    pub(crate) fn resources_besides(&self, topic: &Topic) -> usize {
        let topics = lock(&self.inbox.topics);
        let others = Topic::LISTS.iter().chain([topic]).filter(|other| topics.contains(other));
        topics.len() - others.count()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut state = lock(&self.state);
        let topics = std::mem::take(&mut *lock(&self.inbox.topics));
        for topic in topics {
            state.leave(&topic, &self.inbox);
        }
    }
}
