//! An entry of a dynamic handler, made into a [`Primitive`] so that the same access checks apply to it.

use std::future::Ready;
use std::ops::Deref;
use std::sync::Arc;

use super::{Definition, Handler, Primitive};
use crate::server::{Principal, methods};

/// A tool, prompt or resource that a dynamic handler lists or serves, as
/// [`protect_dynamic`](crate::server::ServerBuilder::protect_dynamic) sees it.
///
/// It has the methods of a [`Primitive`], such as `name`, `key` and `definition`.
#[derive(Debug)]
#[must_use]
pub struct DynamicEntry(Primitive);

impl DynamicEntry {
    /// Requires callers to hold `scope`. Several may be given, or separated by spaces.
    /// A text that is no OAuth scope is logged, and hides the entry from everyone.
    pub fn scope(mut self, scope: &str) -> Self {
        self.0.add_scopes(scope);
        self
    }

    /// Hides it from the callers whom `allows` rejects, and from anonymous ones: it is neither listed nor found.
    pub fn policy(mut self, allows: impl Fn(&Principal) -> bool + Send + Sync + 'static) -> Self {
        self.0.policies.push(Arc::new(allows));
        self
    }

    /// Keeps a server-only value for filters. See [`Primitive::attachments`].
    pub fn attach<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.0.attachments.insert(value);
        self
    }

    pub(in crate::server) fn new(definition: Definition) -> Self {
        // Only access checks see this primitive. The request itself goes to the dynamic handler.
        let never_run = Handler::new(|ctx| Err::<Ready<_>, _>(methods::not_found(&ctx).into()));
        Self(Primitive::new(definition, never_run, |_| Ok(())))
    }

    /// `None` if its protection has a mistake, since that must not leave it open.
    pub(in crate::server) fn into_primitive(self) -> Option<Primitive> {
        for problem in &self.0.problems {
            tracing::error!(kind = %self.kind(), problem, "a dynamic entry is hidden");
        }
        self.0.problems.is_empty().then_some(self.0)
    }
}

impl Deref for DynamicEntry {
    type Target = Primitive;

    fn deref(&self) -> &Primitive {
        &self.0
    }
}
