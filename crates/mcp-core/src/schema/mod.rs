//! JSON Schemas: made from Rust types in a form that every host accepts, and enforced on what peers send.
//!
//! A type has two schemas. The exact one says what serde accepts, and drives checks and repairs. The portable one is
//! what peers see, and keeps to the keywords that hosts and model providers share.

mod checker;
mod constraints;
#[cfg(feature = "validation")]
mod cost;
#[cfg(feature = "validation")]
mod document;
mod flatten;
mod foreign;
mod form;
mod generate;
mod guard;
mod headers;
mod layout;
mod names;
mod objects;
mod output;
mod place;
mod portable;
mod repair;
mod scalar;
mod shape;
mod spelling;
mod swallowed;
#[cfg_attr(not(feature = "validation"), path = "no_validator.rs")]
mod validator;
mod walk;

use std::fmt;

pub use checker::Checker;
pub use foreign::portable_input_schema;
pub use generate::{output_schema, wrap_output_schema};
pub use headers::{HeaderParam, header_params};
pub use names::check_spelling;
pub(crate) use output::OutputCheck;
pub(crate) use portable::spell_out;
pub use shape::choices;

/// A schema or URI template that cannot be used. The message says how to fix it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SchemaError(String);

impl SchemaError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl fmt::Display for SchemaError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for SchemaError {}
