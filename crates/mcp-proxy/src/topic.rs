//! The things that a host can subscribe to, one at a time.

use mcp_core::client::Change;
use mcp_core::types::SubscriptionFilter;

/// The longest URI that this SDK's server takes a subscription to.
const MAX_URI_BYTES: usize = 8 << 10;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Topic {
    Tools,
    Prompts,
    Resources,
    Resource(String),
}

impl Topic {
    pub(crate) const LISTS: [Self; 3] = [Self::Tools, Self::Prompts, Self::Resources];

    /// `None` for a notification that an extension defines.
    pub(crate) fn of(change: Change) -> Option<Self> {
        match change {
            Change::Tools => Some(Self::Tools),
            Change::Prompts => Some(Self::Prompts),
            Change::Resources => Some(Self::Resources),
            Change::Resource(uri) => Some(Self::Resource(uri)),
            _ => None,
        }
    }

    /// What it adds to the text of a filter.
    pub(crate) fn bytes(&self) -> usize {
        if let Self::Resource(uri) = self { uri.len() + r#""","#.len() } else { 0 }
    }

    pub(crate) fn is_short(&self) -> bool {
        self.bytes() <= MAX_URI_BYTES
    }

    /// This topic, and the resources that it lies within. A server may report a change to part of a resource.
    pub(crate) fn and_enclosing(&self) -> impl Iterator<Item = Self> {
        let uri = if let Self::Resource(uri) = self { &uri[..uri.floor_char_boundary(MAX_URI_BYTES)] } else { "" };
        let ends =
            uri.match_indices(['/', '?', '#']).flat_map(|(at, mark)| [Some(at), (mark == "/").then_some(at + 1)]);
        let enclosing = ends.flatten().filter(|end| *end < uri.len()).map(|end| Self::Resource(uri[..end].to_owned()));
        std::iter::once(self.clone()).chain(enclosing)
    }
}

pub(crate) fn all_in(filter: &SubscriptionFilter) -> Vec<Topic> {
    let wanted = [filter.tools_list_changed, filter.prompts_list_changed, filter.resources_list_changed];
    let lists = Topic::LISTS.into_iter().zip(wanted).filter(|(_, wanted)| *wanted == Some(true));
    let resources = filter.resource_subscriptions.iter().flatten().cloned().map(Topic::Resource);
    lists.map(|(list, _)| list).chain(resources).collect()
}

pub(crate) fn filter_for<'t>(topics: impl IntoIterator<Item = &'t Topic>) -> SubscriptionFilter {
    let mut filter = SubscriptionFilter::default();
    for topic in topics {
        match topic {
            Topic::Tools => filter.tools_list_changed = Some(true),
            Topic::Prompts => filter.prompts_list_changed = Some(true),
            Topic::Resources => filter.resources_list_changed = Some(true),
            Topic::Resource(uri) => filter.resource_subscriptions.get_or_insert_default().push(uri.clone()),
        }
    }
    filter
}
