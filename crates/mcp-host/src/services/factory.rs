//! Async functions whose parameters the container supplies.

use std::any::type_name;

use mcp_core::BoxFuture;
use mcp_core::server::{Attached, Context, FromContext, Principal, ToolError};

use super::scope::Resolver;
use super::{Handle, ServiceId, unerase};

/// An `async` function or closure that takes up to twelve [dependencies](Dependency) and returns a `Result`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a factory",
    note = "a factory is an `async` function that returns a `Result`; a closure must also be `Clone`",
    note = "its parameters may be `Inject<T>`, `Arc<T>`, `Context`, `Principal` and `Attached<T>`"
)]
pub trait Factory<Parameters: ?Sized>: Clone + Send + Sync + 'static {
    /// What it gives when it succeeds.
    type Output: Send + 'static;

    #[doc(hidden)]
    fn needs(&self) -> Vec<Need>;

    #[doc(hidden)]
    fn call(self, resolver: Resolver) -> BoxFuture<'static, Result<Self::Output, ToolError>>;
}

/// Names a factory's parameters without a type parameter, so that `singleton::<dyn Trait>(..)` takes one argument.
pub trait Takes {
    /// The parameters, as a tuple.
    type Parameters;
}

/// A tuple of [dependencies](Dependency).
pub trait Dependencies: 'static {}

/// A parameter of a [`Factory`]: a service, an optional one, or a part of the request.
pub trait Dependency: Sized + Send + 'static {
    #[doc(hidden)]
    fn need() -> Need;

    #[doc(hidden)]
    fn resolve(resolver: &Resolver) -> impl Future<Output = Result<Self, ToolError>> + Send;
}

/// An edge of the graph.
#[derive(Clone, Copy)]
pub enum Need {
    Service(ServiceId),
    Optional(ServiceId),
    Request(&'static str),
}

impl<H: Handle> Dependency for H {
    fn need() -> Need {
        Need::Service(id_of::<H>())
    }

    async fn resolve(resolver: &Resolver) -> Result<Self, ToolError> {
        Ok(H::wrap(unerase(&resolver.resolve(id_of::<H>()).await?)))
    }
}

impl<H: Handle> Dependency for Option<H> {
    fn need() -> Need {
        Need::Optional(id_of::<H>())
    }

    async fn resolve(resolver: &Resolver) -> Result<Self, ToolError> {
        let is_registered = resolver.services.provider(id_of::<H>()).is_ok();
        if is_registered { H::resolve(resolver).await.map(Some) } else { Ok(None) }
    }
}

pub(super) fn id_of<H: Handle>() -> ServiceId {
    ServiceId::of::<H::Service, H::Key>()
}

macro_rules! from_request {
    ($($part:ty $(where $value:ident)?),*) => {$(
        impl<$($value: Send + Sync + 'static)?> Dependency for $part {
            fn need() -> Need {
                Need::Request(type_name::<Self>())
            }

            async fn resolve(resolver: &Resolver) -> Result<Self, ToolError> {
                let outside = || format!("`{}` exists only in a request", type_name::<Self>());
                Self::from_context(resolver.request.as_ref().ok_or_else(outside)?).await
            }
        }
    )*};
}

from_request!(Context, Principal, Option<Principal>, Attached<T> where T, Option<Attached<T>> where T);

macro_rules! factories {
    () => { factories!(@one); };
    ($first:ident $($rest:ident)*) => {
        factories!(@one $first $($rest)*);
        factories!($($rest)*);
    };
    (@one $($parameter:ident)*) => {
        impl<$($parameter: Dependency),*> Dependencies for ($($parameter,)*) {}

        impl<F, Running, T, E, $($parameter: Dependency),*> Factory<dyn Takes<Parameters = ($($parameter,)*)>> for F
        where
            F: FnOnce($($parameter),*) -> Running + Clone + Send + Sync + 'static,
            Running: Future<Output = Result<T, E>> + Send,
            T: Send + 'static,
            E: Into<ToolError>,
        {
            type Output = T;

            fn needs(&self) -> Vec<Need> {
                vec![$($parameter::need()),*]
            }

            fn call(self, _resolver: Resolver) -> BoxFuture<'static, Result<T, ToolError>> {
                Box::pin(async move { self($($parameter::resolve(&_resolver).await?),*).await.map_err(Into::into) })
            }
        }
    };
}

factories!(P1 P2 P3 P4 P5 P6 P7 P8 P9 P10 P11 P12);
