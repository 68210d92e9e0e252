//! Finds the template that a URI fits, without trying those that start otherwise.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::json::JsonObject;
use crate::server::Primitive;

/// Templates by the length of their fixed start, then by that start, and then in the order they were added.
#[derive(Default)]
pub(super) struct TemplateIndex(BTreeMap<usize, HashMap<String, BTreeMap<u64, Arc<Primitive>>>>);

impl TemplateIndex {
    /// The template with the longest fixed start that `uri` fits, and what its variables matched.
    pub(super) fn find(&self, uri: &str) -> Option<(&Arc<Primitive>, JsonObject)> {
        let groups = self.0.iter().rev().filter_map(|(length, by_start)| by_start.get(uri.get(..*length)?));
        groups.flat_map(BTreeMap::values).find_map(|one| Some((one, one.template.as_ref()?.matches(uri)?)))
    }

    pub(super) fn insert(&mut self, serial: u64, primitive: &Arc<Primitive>) {
        if let Some(start) = fixed_start(primitive) {
            self.0.entry(start.len()).or_default().entry(start.into()).or_default().insert(serial, primitive.clone());
        }
    }

    pub(super) fn remove(&mut self, serial: u64, primitive: &Primitive) {
        if let Some(start) = fixed_start(primitive)
            && let Some(by_start) = self.0.get_mut(&start.len())
            && by_start.get_mut(start).is_some_and(|group| group.remove(&serial).is_some() && group.is_empty())
        {
            by_start.remove(start);
        }
    }
}

fn fixed_start(primitive: &Primitive) -> Option<&str> {
    primitive.template.as_ref().map(|template| template.literal_prefix())
}
