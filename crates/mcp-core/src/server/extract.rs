//! Handler parameters that come from the request's context instead of its arguments.

use std::any::type_name;
use std::ops::Deref;
use std::sync::Arc;

use super::{Attachments, Context, Principal, ToolError};

/// A value that a handler can take as a parameter. It stays out of the schema.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be taken from a request's context")]
pub trait FromContext: Sized + Send + 'static {
    /// Makes the value for one run of a handler.
    fn from_context(ctx: &Context) -> impl Future<Output = Result<Self, ToolError>> + Send;

    /// Says, when the primitive is registered, why the value could never be made on a server with these
    /// [attached](super::ServerBuilder::attach) values.
    fn check(_server: &Attachments) -> Result<(), String> {
        Ok(())
    }
}

impl FromContext for Context {
    async fn from_context(ctx: &Context) -> Result<Self, ToolError> {
        Ok(ctx.clone())
    }
}

/// A [`FromContext`] value that a handler can also take as an `Option`.
pub trait OptionalFromContext: FromContext {
    /// Whether there is one for this request.
    fn is_present(ctx: &Context) -> bool;
}

impl<T: OptionalFromContext> FromContext for Option<T> {
    async fn from_context(ctx: &Context) -> Result<Self, ToolError> {
        if T::is_present(ctx) { T::from_context(ctx).await.map(Some) } else { Ok(None) }
    }
}

impl OptionalFromContext for Principal {
    fn is_present(ctx: &Context) -> bool {
        ctx.principal().is_some()
    }
}

impl FromContext for Principal {
    async fn from_context(ctx: &Context) -> Result<Self, ToolError> {
        ctx.principal().cloned().ok_or_else(|| ToolError::new("This needs a caller who has signed in."))
    }
}

/// A value that middleware, the transport or the server's builder supplied. See [`Context::attached`].
#[derive(Debug)]
pub struct Attached<T>(pub Arc<T>);

impl<T> Clone for Attached<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> From<Attached<T>> for Arc<T> {
    fn from(attached: Attached<T>) -> Self {
        attached.0
    }
}

impl<T> Deref for Attached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Send + Sync + 'static> FromContext for Attached<T> {
    async fn from_context(ctx: &Context) -> Result<Self, ToolError> {
        Ok(Self(ctx.attached().ok_or_else(|| format!("nothing attached a `{}` to the request", type_name::<T>()))?))
    }
}

impl<T: Send + Sync + 'static> OptionalFromContext for Attached<T> {
    fn is_present(ctx: &Context) -> bool {
        ctx.attached::<T>().is_some()
    }
}
