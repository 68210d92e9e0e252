//! A schema together with the means to enforce it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::generate::{self, Describe};
use super::guard::Guard;
use super::repair::Repair;
use super::validator::{Origin, Validator};
use super::{SchemaError, constraints, form, portable, walk};
use crate::json::{self, DecodeError, JsonObject, members};
use crate::util::lock;

/// A schema to show to peers, which also decodes and checks what they send. Clones are cheap.
///
/// ```
/// use mcp_core::schema::Checker;
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Search {
///     depth: u32,
/// }
///
/// let checker = Checker::for_arguments::<Search>()?;
/// assert_eq!(checker.schema()["properties"]["depth"]["type"], "integer");
/// assert_eq!(checker.decode::<Search>(r#"{"depth": "2"}"#)?.depth, 2);
/// # Ok::<(), mcp_core::BoxError>(())
/// ```
#[derive(Clone)]
pub struct Checker(Arc<Rules>);

struct Rules {
    exact: JsonObject,
    source: Source,
    /// serde would also read a struct from an array, by position.
    needs_object: bool,
    /// Whether the type is `()` or a unit struct, which serde reads from `null` and peers send as `{}`.
    is_unit: bool,
}

enum Source {
    Type {
        /// What peers are shown.
        portable: JsonObject,
        /// Present if decoding alone would let through a value that the schema forbids.
        guard: Option<Box<Guard>>,
        /// For [`Checker::check`], which has no decoding to rely on.
        whole: OnceLock<Result<Box<Validator>, SchemaError>>,
    },
    /// There is no validator if the schema demands no more than an object.
    RunTime(Option<Box<Validator>>),
}

impl Checker {
    /// For the arguments of a tool, a prompt or a resource template. `T` must be read from a JSON object.
    pub fn for_arguments<T: JsonSchema>() -> Result<Self, SchemaError> {
        let describe: Describe = SchemaGenerator::subschema_for::<T>;
        Self::for_type(generate::accepted(describe), describe, portable::input)
    }

    /// For an elicitation form. The fields of `T` must be strings, numbers, booleans, enums or lists of enums.
    pub fn for_form<T: JsonSchema>() -> Result<Self, SchemaError> {
        Self::remembered_form(SchemaGenerator::subschema_for::<T>)
    }

    /// For a schema that is known only at run time, and may be a stranger's.
    ///
    /// Drafts 4, 6, 7, 2019-09 and 2020-12 (the default) are supported. A `$ref` never loads from a network or a
    /// file. Needs the `validation` feature, unless the schema demands no more than an object.
    pub fn for_schema(schema: JsonObject) -> Result<Self, SchemaError> {
        let compile = |keyword: String| Validator::new(&schema, Origin::RunTime, &keyword).map(Box::new);
        let source = Source::RunTime(constraints::of_schema(&schema).map(compile).transpose()?);
        let needs_object = walk::text(&schema, "type") == Some("object");
        Ok(Self(Arc::new(Rules { exact: schema, source, needs_object, is_unit: false })))
    }

    /// The schema to show to peers.
    pub fn schema(&self) -> &JsonObject {
        match &self.0.source {
            Source::Type { portable, .. } => portable,
            Source::RunTime(_) => &self.0.exact,
        }
    }

    /// Decodes JSON text and enforces the schema's constraints.
    ///
    /// If that fails, what models and hosts commonly get wrong is repaired: a number, boolean, object or array sent
    /// as a string; `30.0` for an integer; `""` or `null` for an optional value. A declared string is never altered.
    pub fn decode<T: DeserializeOwned>(&self, text: &str) -> Result<T, DecodeError> {
        let enforce = |text| self.enforce(text, |masked| json::decode::<T>(masked).map(drop));
        let input = |text| if self.0.is_unit { "null" } else { text };
        if let Some(decoded) = json::try_decode(input(text)).filter(|_| enforce(text).is_ok()) {
            return Ok(decoded);
        }
        let repair = Repair::of(&self.0.exact, text);
        let decoded = json::decode(input(repair.text()));
        decoded.and_then(|decoded| enforce(repair.text()).map(|()| decoded)).map_err(|error| repair.clarify(error))
    }

    /// Checks `value` against the whole schema, with no repair.
    ///
    /// Without the `validation` feature, this fails for the schema of a type: use [`decode`](Self::decode) there.
    pub fn check(&self, value: &Value) -> Result<(), DecodeError> {
        match &self.0.source {
            Source::RunTime(Some(validator)) => validator.check(value),
            Source::RunTime(None) if self.0.needs_object && !value.is_object() => Err(members::not_an_object()),
            Source::RunTime(None) => Ok(()),
            Source::Type { whole, .. } => {
                let whole = whole.get_or_init(|| Validator::new(&self.0.exact, Origin::Type, "type").map(Box::new));
                whole.as_ref().map_err(|error| DecodeError::new("", error.to_string()))?.check(value)
            }
        }
    }

    /// Every round of a call asks for its forms again, and compiling constraints is slow. The schema itself is still
    /// made each time, since a default such as today's date can change it.
    fn remembered_form(describe: Describe) -> Result<Self, SchemaError> {
        static LATEST: Mutex<BTreeMap<usize, Checker>> = Mutex::new(BTreeMap::new());
        let (key, exact) = (describe as usize, generate::accepted(describe));
        let latest = lock(&LATEST).get(&key).cloned();
        if let Some(unchanged) = latest.filter(|latest| latest.0.exact == exact) {
            return Ok(unchanged);
        }
        let checker = Self::for_type(exact, describe, form::requested_schema)?;
        lock(&LATEST).insert(key, checker.clone());
        Ok(checker)
    }

    fn for_type(
        mut exact: JsonObject,
        describe: Describe,
        present: fn(JsonObject) -> Result<JsonObject, SchemaError>,
    ) -> Result<Self, SchemaError> {
        let is_unit = walk::text(&exact, "type") == Some("null");
        if is_unit {
            exact["type"] = "object".into();
        }
        let (portable, guard) = (present(exact.clone())?, Guard::new(&exact, describe)?.map(Box::new));
        let source = Source::Type { portable, guard, whole: OnceLock::new() };
        Ok(Self(Arc::new(Rules { exact, source, needs_object: true, is_unit })))
    }

    fn enforce(&self, text: &str, decode: fn(&str) -> Result<(), DecodeError>) -> Result<(), DecodeError> {
        match &self.0.source {
            _ if self.0.needs_object && !text.trim_ascii_start().starts_with('{') => Err(members::not_an_object()),
            Source::Type { guard: Some(guard), .. } => guard.check(&self.0.exact, text, decode),
            Source::RunTime(Some(validator)) => validator.check(&json::decode(text)?),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Checker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Checker").field("schema", self.schema()).finish_non_exhaustive()
    }
}
