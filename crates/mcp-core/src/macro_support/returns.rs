//! Turns whatever a function returns into a `Result` with a `ToolError`.
//!
//! A `Result` is told by its type, not by how it is written, so aliases work. The expansion calls
//! `(&&&&&&Returned::of(&output)).settle(output)`, and method resolution takes the first implementation that applies.

use std::borrow::Cow;
use std::error::Error;
use std::fmt::{Debug, Display};
use std::marker::PhantomData;

use crate::jsonrpc::RpcError;
use crate::server::{InputError, ToolError};

/// Stands for a return type.
pub struct Returned<R>(PhantomData<R>);

impl<R> Returned<R> {
    /// The type of `_output`.
    pub fn of(_output: &R) -> Self {
        Self(PhantomData)
    }
}

/// One way to read a return type.
pub trait Settle<R> {
    /// The successful part.
    type Output;
    /// Separates success from failure.
    fn settle(&self, output: R) -> Result<Self::Output, ToolError>;
}

impl<T, E: Into<ToolError>> Settle<Result<T, E>> for &&&&&Returned<Result<T, E>> {
    type Output = T;

    fn settle(&self, output: Result<T, E>) -> Result<T, ToolError> {
        output.map_err(Into::into)
    }
}

/// It is not `Send`, so only its text can be kept, unless it is one of the errors that mean something to the server.
impl<T> Settle<Result<T, Box<dyn Error>>> for &&&&Returned<Result<T, Box<dyn Error>>> {
    type Output = T;

    fn settle(&self, output: Result<T, Box<dyn Error>>) -> Result<T, ToolError> {
        output.map_err(|error| {
            let known = error.downcast::<InputError>().map(|input| (*input).into());
            let known = known.or_else(|other| other.downcast::<RpcError>().map(|protocol| (*protocol).into()));
            known.unwrap_or_else(|other| other.to_string().into())
        })
    }
}

impl<T, E: Display> Settle<Result<T, E>> for &&&Returned<Result<T, E>> {
    type Output = T;

    fn settle(&self, output: Result<T, E>) -> Result<T, ToolError> {
        output.map_err(|error| error.to_string().into())
    }
}

impl<T, E: Debug> Settle<Result<T, E>> for &&Returned<Result<T, E>> {
    type Output = T;

    fn settle(&self, output: Result<T, E>) -> Result<T, ToolError> {
        output.map_err(|error| format!("{error:?}").into())
    }
}

/// Every other `Result` ends here, so that an `Err` is never sent as data.
impl<T, E> Settle<Result<T, E>> for &Returned<Result<T, E>> {
    type Output = T;

    fn settle(&self, output: Result<T, E>) -> Result<T, ToolError> {
        output.map_err(|_| format!("the handler failed with a `{}`", std::any::type_name::<E>()).into())
    }
}

impl<T> Settle<T> for Returned<T> {
    type Output = T;

    fn settle(&self, output: T) -> Result<T, ToolError> {
        Ok(output)
    }
}

/// Output that borrows from `self` or from an argument.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot outlive the call; return an owned value")]
pub trait Detach {
    /// The same output, owned.
    type Owned;
    /// Copies what is borrowed.
    fn detach(self) -> Self::Owned;
}

impl<T: ToOwned + ?Sized> Detach for &T {
    type Owned = T::Owned;

    fn detach(self) -> T::Owned {
        self.to_owned()
    }
}

impl<T: ToOwned + ?Sized> Detach for Cow<'_, T> {
    type Owned = T::Owned;

    fn detach(self) -> T::Owned {
        self.into_owned()
    }
}

impl<T: Detach> Detach for Option<T> {
    type Owned = Option<T::Owned>;

    fn detach(self) -> Self::Owned {
        self.map(T::detach)
    }
}

impl<T: Detach> Detach for Vec<T> {
    type Owned = Vec<T::Owned>;

    fn detach(self) -> Self::Owned {
        self.into_iter().map(T::detach).collect()
    }
}
