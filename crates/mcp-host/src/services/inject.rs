//! A service as a handler's parameter.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use mcp_core::server::{Attachments, Context, FromContext, OptionalFromContext, ToolError};

use super::scope::Resolver;
use super::{ServiceId, Services, unerase};

/// The service `T`, as a parameter of a handler or a factory. `K` chooses among [keyed](crate::HostBuilder::keyed)
/// services. `Option<Inject<T>>` is `None` if there is no such service.
pub struct Inject<T: ?Sized, K = ()>(Arc<T>, PhantomData<fn() -> K>);

impl<T: ?Sized, K> Inject<T, K> {
    /// Wraps a service by hand, to call a handler as a plain function.
    pub fn new(service: impl Into<Arc<T>>) -> Self {
        Self(service.into(), PhantomData)
    }
}

impl<T: ?Sized + Send + Sync + 'static, K: 'static> FromContext for Inject<T, K> {
    async fn from_context(ctx: &Context) -> Result<Self, ToolError> {
        let (services, id) = (services_of(ctx.server().attachments())?, ServiceId::of::<T, K>());
        let service = match services.provider(id)?.singleton.get() {
            Some(singleton) => unerase::<T>(singleton),
            None => unerase(&Resolver::for_request(services, ctx).resolve(id).await?),
        };
        Ok(Self::new(service))
    }

    fn check(server: &Attachments) -> Result<(), String> {
        services_of(server)?.provider(ServiceId::of::<T, K>()).map(drop)
    }
}

impl<T: ?Sized + Send + Sync + 'static, K: 'static> OptionalFromContext for Inject<T, K> {
    fn is_present(ctx: &Context) -> bool {
        Self::check(ctx.server().attachments()).is_ok()
    }
}

fn services_of(server: &Attachments) -> Result<&Services, &'static str> {
    server.get().ok_or("`Inject` needs a server that was built by `Host::builder`")
}

impl<T: ?Sized, K> Deref for Inject<T, K> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: ?Sized, K> Clone for Inject<T, K> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<T: ?Sized, K> From<Inject<T, K>> for Arc<T> {
    fn from(service: Inject<T, K>) -> Self {
        service.0
    }
}

impl<T: ?Sized + fmt::Debug, K> fmt::Debug for Inject<T, K> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A pointer that names one service: `Inject<T, K>`, or `Arc<T>` in code that should not know about MCP.
pub trait Handle: Send + 'static {
    /// The type of the service.
    type Service: ?Sized + Send + Sync + 'static;
    /// Its key.
    type Key: 'static;

    /// Wraps the service.
    fn wrap(service: Arc<Self::Service>) -> Self;
}

impl<T: ?Sized + Send + Sync + 'static, K: 'static> Handle for Inject<T, K> {
    type Service = T;
    type Key = K;

    fn wrap(service: Arc<T>) -> Self {
        Self::new(service)
    }
}

impl<T: ?Sized + Send + Sync + 'static> Handle for Arc<T> {
    type Service = T;
    type Key = ();

    fn wrap(service: Self) -> Self {
        service
    }
}
