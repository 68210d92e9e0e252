//! A schema together with the means to enforce it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::generate::{self, Describe};
use super::guard::Guard;
use super::layout::Layout;
use super::names::{self, Refuse};
use super::repair::Repair;
use super::swallowed::{self, Verdict};
use super::validator::{Origin, Validator};
use super::{SchemaError, constraints, form, portable, walk};
use crate::json::{self, DecodeError, JsonObject, RawJson, Trace, members};
use crate::util::lock;

/// The longest text whose decoded value is kept while the type is probed.
const MAX_HELD_TEXT: usize = 16 << 10;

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
    /// Made when it is first needed, which for most tools is never.
    layout: OnceLock<Layout>,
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
        Ok(Self(Arc::new(Rules { exact: schema, source, needs_object, is_unit: false, layout: OnceLock::new() })))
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
    ///
    /// A name that the schema does not declare is refused if it [resembles](super::check_spelling) one that it does,
    /// and is otherwise ignored. A value that serde would drop without a word, as in a flattened `Option`, is refused.
    pub fn decode<T: DeserializeOwned>(&self, text: &str) -> Result<T, DecodeError> {
        self.decode_refusing(text, Refuse::Misspelled)
    }

    /// As [`decode`](Self::decode), but every unknown name is refused, at any depth. The keys of a map are not unknown.
    pub fn decode_strict<T: DeserializeOwned>(&self, text: &str) -> Result<T, DecodeError> {
        self.decode_refusing(text, Refuse::All)
    }

    /// Checks `value` against the whole schema, with no repair.
    ///
    /// Without the `validation` feature, this fails for the schema of a type: use [`decode`](Self::decode) there.
    pub fn check(&self, value: &Value) -> Result<(), DecodeError> {
        self.check_json(&value.into())
    }

    /// As [`check`](Self::check), for a value that need not be decoded.
    pub(crate) fn check_json(&self, value: &RawJson) -> Result<(), DecodeError> {
        match &self.0.source {
            Source::RunTime(Some(validator)) => validator.check(value.as_str()),
            Source::RunTime(None) if self.0.needs_object && !value.is_object() => Err(members::not_an_object()),
            Source::RunTime(None) => Ok(()),
            Source::Type { whole, .. } => {
                let whole = whole.get_or_init(|| Validator::new(&self.0.exact, Origin::Type, "type").map(Box::new));
                whole.as_ref().map_err(|error| DecodeError::new("", error.to_string()))?.check(value.as_str())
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
        Ok(Self(Arc::new(Rules { exact, source, needs_object: true, is_unit, layout: OnceLock::new() })))
    }

    fn decode_refusing<T: DeserializeOwned>(&self, text: &str, refuse: Refuse) -> Result<T, DecodeError> {
        let held = Cell::new(None);
        let probe = |text: &str, with_log| {
            // A long value makes way for the probe's, and is decoded again if it passes.
            if text.len() > MAX_HELD_TEXT {
                held.set(None);
            }
            Trace::decode::<T>(text, with_log).1
        };
        let review = Review { rules: &self.0, refuse, trace: &probe, explain: |text| json::explain::<T>(text) };
        let decode = |text: &str| {
            let (decoded, mut trace) = Trace::decode::<T>(self.0.input(text), false);
            held.set(decoded);
            trace.too_large.take().map_or(Ok(trace), Err)
        };
        let take = |text: &str| {
            let decoded = held.take().or_else(|| Trace::decode(self.0.input(text), false).0);
            decoded.ok_or_else(|| (review.explain)(text))
        };

        let trace = decode(text)?;
        if !trace.failed && matches!(review.of_success(text, &trace), Ok(Verdict::Sound)) {
            return take(text);
        }
        held.set(None);
        let repair = Repair::of(&self.0.exact, text);
        let trace = decode(repair.text())?;
        if trace.failed {
            return Err(review.of_failure(&repair, &trace));
        }
        review.of_success(repair.text(), &trace).map_err(|error| repair.clarify(error))?;
        take(repair.text())
    }
}

impl Rules {
    /// What the type is given when the peer sent `text`.
    fn input<'t>(&self, text: &'t str) -> &'t str {
        if self.is_unit { "null" } else { text }
    }

    fn layout(&self) -> &Layout {
        self.layout.get_or_init(|| Layout::new(&self.exact))
    }
}

/// The checks that follow decoding. The type is erased, so that they are compiled once.
struct Review<'r> {
    rules: &'r Rules,
    refuse: Refuse,
    /// Decodes text into the type again, with or without a log of errors.
    trace: &'r dyn Fn(&str, bool) -> Trace,
    explain: fn(&str) -> DecodeError,
}

impl Review<'_> {
    fn of_success(&self, text: &str, trace: &Trace) -> Result<Verdict, DecodeError> {
        let rules = self.rules;
        if rules.needs_object && !text.trim_ascii_start().starts_with('{') {
            return Err(members::not_an_object());
        }
        // A type that took each member as it came knew every name. That proves nothing if the schema is not its own.
        if trace.skipped || trace.buffered() || rules.is_unit || matches!(rules.source, Source::RunTime(_)) {
            self.check_names(text, trace)?;
        }
        match &rules.source {
            Source::Type { guard: Some(guard), .. } => {
                guard.check(&rules.exact, text, &|masked| self.decodes_as_well(masked, trace))?;
            }
            Source::RunTime(Some(validator)) => validator.check(text)?,
            _ => {}
        }
        if trace.errors > 0 && trace.buffered() {
            return swallowed::check(rules.layout(), text, &|probe| (self.trace)(probe, true));
        }
        Ok(Verdict::Sound)
    }

    /// A misspelled name is the better explanation of a failure in the object that has it, such as a missing field.
    fn of_failure(&self, repair: &Repair, trace: &Trace) -> DecodeError {
        let error = repair.clarify((self.explain)(self.rules.input(repair.text())));
        let misspelling = self.check_names(repair.text(), trace).err();
        misspelling.filter(|misspelling| misspelling.path.starts_with(&error.path)).unwrap_or(error)
    }

    fn check_names(&self, text: &str, trace: &Trace) -> Result<(), DecodeError> {
        names::check(self.rules.layout(), text, self.refuse, &|repeated| {
            let probe = (self.trace)(self.rules.input(repeated), false);
            probe.duplicates > trace.duplicates || (probe.failed && !trace.failed)
        })
    }

    /// Fails if `edited` has an error, swallowed or not, that the text of `trace` did not have.
    fn decodes_as_well(&self, edited: &str, trace: &Trace) -> Result<(), DecodeError> {
        match (self.trace)(edited, false) {
            probe if probe.failed => Err((self.explain)(edited)),
            probe if probe.errors > trace.errors => Err(DecodeError::new("", "an error was swallowed")),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Checker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Checker").field("schema", self.schema()).finish_non_exhaustive()
    }
}
