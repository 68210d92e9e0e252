//! Enforces the constraints of a Rust type's schema on text that the type has already decoded.
//!
//! A type may also read a member under a name which its schema lacks, and so past that schema's constraints. serde does
//! not tell which names those are. But a type ignores a member whatever it holds, while a field that can have a
//! constraint refuses a boolean. So the text is decoded again with `false` in each unknown member.

use std::collections::HashMap;

use serde_json::Value;

use super::generate::Describe;
use super::shape::Shape;
use super::validator::{Origin, Validator};
use super::{SchemaError, constraints};
use crate::json::{self, DecodeError, JsonObject, members};

pub(super) struct Guard {
    validator: Validator,
    /// For a plain struct, whether each field is constrained. The others are not read a second time, however large.
    fields: Option<HashMap<String, bool>>,
}

impl Guard {
    /// `None` if decoding enforces all of `exact`, the schema that `describe` gives.
    pub(super) fn new(exact: &JsonObject, describe: Describe) -> Result<Option<Self>, SchemaError> {
        let Some(keyword) = constraints::of_type(exact, describe) else { return Ok(None) };
        let (fields, mut schema) = (constraints::by_field(exact), exact.clone());
        if let Some(fields) = &fields {
            keep_fields(&mut schema, |name| fields.get(name) == Some(&true));
        }
        Ok(Some(Self { validator: Validator::new(&schema, Origin::Type, &keyword)?, fields }))
    }

    pub(super) fn check(
        &self,
        exact: &JsonObject,
        text: &str,
        decode: &dyn Fn(&str) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        let (mut value, has_unknown) = match &self.fields {
            Some(fields) => constrained_members(fields, text)?,
            None => (json::decode(text)?, false),
        };
        self.validator.check(&value)?;
        let is_flat = self.fields.is_some() && value.as_object().is_some_and(|read| !read.values().any(holds_objects));
        let masked_some = !is_flat && mask_unknown(&Shape::root(exact), &mut value);
        if !has_unknown && !masked_some {
            return Ok(());
        }
        let masked = self.fields.as_ref().map_or_else(|| value.to_string(), |fields| rejoin(fields, text, &value));
        decode(&masked).map_err(|error| DecodeError::new(error.path, "use only the names that the schema gives"))
    }
}

fn keep_fields(schema: &mut JsonObject, keep: impl Fn(&str) -> bool) {
    schema.shift_remove("additionalProperties");
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => properties.retain(|name, _| keep(name)),
            ("required", Value::Array(names)) => names.retain(|name| name.as_str().is_some_and(&keep)),
            _ => {}
        }
    }
}

/// The members of `text` that are constrained, and whether it has any that are unknown.
fn constrained_members(fields: &HashMap<String, bool>, text: &str) -> Result<(Value, bool), DecodeError> {
    let (mut found, mut has_unknown) = (Vec::new(), false);
    let walked = members::each(text, |name, member| match fields.get(&*name) {
        Some(true) => found.push((name, member)),
        Some(false) => {}
        None => has_unknown = true,
    });
    walked.map_err(|_| members::not_an_object())?;
    let mut read = JsonObject::with_capacity(found.len());
    for (name, member) in found {
        let value = json::decode(member).map_err(|error| DecodeError::new(&*name, error.problem))?;
        read.insert(name.into_owned(), value);
    }
    Ok((read.into(), has_unknown))
}

/// `text`, with its constrained members as they are in `masked`, and `false` in its unknown ones.
fn rejoin(fields: &HashMap<String, bool>, text: &str, masked: &Value) -> String {
    let mut out = String::from("{");
    let _read_before = members::each(text, |name, member| {
        members::begin(&mut out, &name);
        match fields.get(&*name) {
            Some(true) => out.push_str(&masked[&*name].to_string()),
            Some(false) => out.push_str(member),
            None => out.push_str("false"),
        }
    });
    out + "}"
}

/// Returns whether there was an unknown member.
fn mask_unknown(shape: &Shape<'_>, value: &mut Value) -> bool {
    let mut found = false;
    match value {
        _ if shape.is_open() => {}
        Value::Object(members) => {
            let is_struct = shape.has_only_named_members();
            for (name, member) in members {
                if is_struct && !shape.names(name) {
                    (*member, found) = (Value::Bool(false), true);
                } else if holds_objects(member) {
                    found |= mask_unknown(&shape.member(name), member);
                }
            }
        }
        Value::Array(items) => {
            let shapes = shape.items(items.len());
            for (index, item) in items.iter_mut().enumerate() {
                found |= mask_unknown(&shapes[index.min(shapes.len() - 1)], item);
            }
        }
        _ => {}
    }
    found
}

/// Whether it may be or hold an object.
fn holds_objects(value: &Value) -> bool {
    let nests = |value: &Value| value.is_object() || value.is_array();
    value.as_array().map_or(value.is_object(), |items| items.iter().any(nests))
}
