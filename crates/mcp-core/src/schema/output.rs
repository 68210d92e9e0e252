//! Holds a tool's structured content to its output schema.
//!
//! What a Rust type writes fits the schema that was derived from it, with two exceptions: constraints such as a range,
//! and a float that is not finite, which is written as `null`. Only a result that may have one of these is validated.

use std::sync::{Arc, OnceLock};

use memchr::memmem::Finder;
use serde_json::Value;

use super::generate::{self, Describe};
use super::validator::{Origin, Validator};
use super::walk::{children, descendants, has_type, properties};
use super::{Checker, SchemaError, constraints};
use crate::json::{DecodeError, JsonObject, RawJson};

#[derive(Clone)]
pub(crate) struct OutputCheck(Source);

#[derive(Clone)]
enum Source {
    RunTime(Checker),
    /// Worked out at the first call, since most tools of a process are never called.
    Type(Describe, Arc<OnceLock<Derived>>),
}

struct Derived {
    exact: JsonObject,
    /// A result that holds none of these texts fits. `None` if any result may not.
    suspects: Option<Vec<Finder<'static>>>,
    validator: OnceLock<Result<Validator, SchemaError>>,
}

impl OutputCheck {
    pub(crate) fn for_schema(schema: JsonObject) -> Result<Self, SchemaError> {
        Checker::for_schema(schema).map(Source::RunTime).map(Self)
    }

    pub(crate) fn for_type(describe: Describe) -> Self {
        Self(Source::Type(describe, Arc::default()))
    }

    pub(crate) fn check(&self, data: &RawJson) -> Result<(), DecodeError> {
        match &self.0 {
            Source::RunTime(checker) => checker.check_json(data),
            Source::Type(..) if !cfg!(feature = "validation") => Ok(()),
            Source::Type(describe, derived) => derived.get_or_init(|| Derived::new(*describe)).check(data),
        }
    }
}

impl Derived {
    fn new(describe: Describe) -> Self {
        let exact = generate::produced(describe);
        let suspects = constraints::of_type(&exact, describe).is_none().then(|| forbidden_nulls(&exact));
        let suspects = suspects.map(|texts| texts.iter().map(|text| Finder::new(text).into_owned()).collect());
        Self { exact, suspects, validator: OnceLock::new() }
    }

    fn check(&self, data: &RawJson) -> Result<(), DecodeError> {
        let is_in_data = |suspect: &Finder<'_>| suspect.find(data.as_str().as_bytes()).is_some();
        if self.suspects.as_ref().is_some_and(|suspects| !suspects.iter().any(is_in_data)) {
            return Ok(());
        }
        let validator = self.validator.get_or_init(|| Validator::new(&self.exact, Origin::Type, "type"));
        validator.as_ref().map_err(|unusable| DecodeError::new("", unusable.to_string()))?.check(data.as_str())
    }
}

/// How a float that must not be `null` looks when it is: with its name if it is a field, or else alone.
fn forbidden_nulls(root: &JsonObject) -> Vec<String> {
    let is_strict_float = |schema: &JsonObject| has_type(schema, "number") && !has_type(schema, "null");
    let mut texts = Vec::new();
    for schema in descendants(root) {
        if children(schema).any(|(keyword, child)| keyword != "properties" && is_strict_float(child)) {
            return vec!["null".into()];
        }
        let fields = properties(schema).filter(|(_, field)| field.as_object().is_some_and(is_strict_float));
        texts.extend(fields.map(|(name, _)| format!("{}:null", Value::from(name.as_str()))));
    }
    texts.sort();
    texts.dedup();
    texts
}
