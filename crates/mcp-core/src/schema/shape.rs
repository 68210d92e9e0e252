//! What a schema lets stand at one place in a value, across its references and alternatives.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ptr;

use serde_json::Value;

use super::walk::{self, allowed_values, branches, has_type, list};
use crate::json::JsonObject;

/// The values that `property` of the object schema `root` may take, if it lists them. For a list, those of its items.
#[doc(hidden)]
pub fn choices(root: &JsonObject, property: &str) -> Vec<String> {
    let property = Shape::root(root).member(property);
    let items = property.item(0);
    let values = property.values().chain(items.values()).filter(|value| !value.is_null());
    let texts = values.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    texts.collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

/// Every subschema that may apply to one value. It errs towards allowing more than the schema does.
pub(super) struct Shape<'s> {
    root: &'s JsonObject,
    schemas: Vec<&'s JsonObject>,
    /// Whether some alternative takes any value.
    open: bool,
}

impl<'s> Shape<'s> {
    pub(super) fn root(root: &'s JsonObject) -> Self {
        Self::new(root, vec![Some(root)])
    }

    /// `None` among `candidates` stands for a subschema that says nothing, or cannot be found.
    fn new(root: &'s JsonObject, candidates: Vec<Option<&'s JsonObject>>) -> Self {
        let mut shape = Self { root, schemas: Vec::new(), open: candidates.is_empty() };
        // Each comes with whether a schema that led to it has a type. Then a blank alternative, such as the one of a
        // flattened `Option`, allows no further type.
        let mut pending: Vec<_> = candidates.into_iter().map(|schema| (schema, false)).collect();
        let mut seen = HashSet::new();
        let mut next = 0;
        while let Some(&(schema, within_typed)) = pending.get(next) {
            next += 1;
            let Some(schema) = schema else {
                shape.open = true;
                continue;
            };
            // Most shapes are one schema, which needs no set.
            if shape.schemas.first().is_none_or(|&first| !ptr::eq(first, schema) && seen.insert(ptr::from_ref(schema)))
            {
                let before = pending.len();
                let is_typed = within_typed || schema.contains_key("type");
                let target = walk::text(schema, "$ref").map(|target| walk::resolve(root, target));
                let parts = branches(schema).chain(list(schema, "allOf")).map(Value::as_object);
                pending.extend(target.into_iter().chain(parts).map(|part| (part, is_typed)));
                shape.open |= pending.len() == before && !is_typed && allowed_values(schema).is_empty();
                shape.schemas.push(schema);
            }
        }
        shape
    }

    /// Whether the JSON type `name` is allowed.
    pub(super) fn allows(&self, name: &str) -> bool {
        self.open || self.declares(name)
    }

    fn declares(&self, name: &str) -> bool {
        let is_listed = |schema| allowed_values(schema).iter().any(|value| type_of(value) == name);
        self.schemas.iter().any(|schema| has_type(schema, name) || (!schema.contains_key("type") && is_listed(schema)))
    }

    /// Whether the string `text` may be meant as it stands.
    pub(super) fn allows_string(&self, text: &str) -> bool {
        let is_free = |schema: &&JsonObject| has_type(schema, "string") && allowed_values(schema).is_empty();
        self.open || self.schemas.iter().any(is_free) || self.values().any(|value| value == text)
    }

    /// The allowed types in words, such as "an integer or a string".
    pub(super) fn expected(&self) -> String {
        let names = ["a boolean", "an integer", "a number", "a string", "an array", "an object"];
        let allowed = names.into_iter().filter(|name| name.split(' ').any(|word| self.declares(word)));
        Some(allowed.collect::<Vec<_>>().join(" or "))
            .filter(|names| !names.is_empty())
            .unwrap_or_else(|| "null".into())
    }

    fn values(&self) -> impl Iterator<Item = &'s Value> {
        self.schemas.iter().flat_map(|schema| allowed_values(schema))
    }

    /// Leaves out the variants whose tag differs from the one that `string_at` finds in the value.
    pub(super) fn narrowed<'t>(&self, string_at: impl Fn(&str) -> Option<Cow<'t, str>>) -> Self {
        let fits = |schema: &&JsonObject| {
            walk::properties(schema).all(|(name, property)| match property.as_object().map(allowed_values) {
                Some([Value::String(tag)]) => string_at(name).is_none_or(|given| given == *tag),
                _ => true,
            })
        };
        Self { root: self.root, schemas: self.schemas.iter().copied().filter(fits).collect(), open: self.open }
    }

    pub(super) fn requires(&self, name: &str) -> bool {
        self.schemas.iter().any(|schema| list(schema, "required").iter().any(|required| required == name))
    }

    /// Whether `name` is among the `properties`.
    pub(super) fn names(&self, name: &str) -> bool {
        self.schemas.iter().any(|schema| schema.get("properties").is_some_and(|named| named.get(name).is_some()))
    }

    /// Whether it describes a struct, and not a map.
    pub(super) fn has_only_named_members(&self) -> bool {
        let has =
            |keyword: &str| self.schemas.iter().any(|schema| schema.get(keyword).is_some_and(|one| *one != false));
        has("properties")
            && !["additionalProperties", "patternProperties", "unevaluatedProperties"].into_iter().any(has)
    }

    pub(super) fn member(&self, name: &str) -> Self {
        let mut found = Vec::new();
        for schema in &self.schemas {
            match schema.get("properties").and_then(|properties| properties.get(name)) {
                Some(declared) => found.push(declared.as_object()),
                None => {
                    let patterns = schema.get("patternProperties").and_then(Value::as_object).into_iter().flatten();
                    let others = schema.get("additionalProperties").filter(|others| **others != false);
                    found.extend(patterns.map(|(_, schema)| schema).chain(others).map(Value::as_object));
                }
            }
        }
        Self::new(self.root, found)
    }

    fn item(&self, index: usize) -> Self {
        let found = self.schemas.iter().filter_map(|schema| {
            let by_position = |keyword| schema.get(keyword)?.get(index);
            by_position("prefixItems").or(by_position("items")).or(schema.get("items"))
        });
        Self::new(self.root, found.map(Value::as_object).collect())
    }

    /// The shapes of the leading items that have a schema of their own, and then that of the rest.
    pub(super) fn items(&self) -> Vec<Self> {
        let tuples = self.schemas.iter().flat_map(|schema| [schema.get("prefixItems"), schema.get("items")]);
        let leading = tuples.filter_map(|tuple| tuple?.as_array()).map(Vec::len).max().unwrap_or(0);
        (0..=leading).map(|index| self.item(index)).collect()
    }

    pub(super) fn is_open(&self) -> bool {
        self.open
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
