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
use crate::json::{Cursor, DecodeError, JsonObject, members};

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
        let mut mask = Mask { text, cursor: Cursor::new(text), out: String::new(), copied: 0 };
        match &self.fields {
            Some(fields) => {
                self.validator.check(&constrained_members(fields, text)?)?;
                mask.fields(exact, fields);
            }
            None => {
                self.validator.check(text)?;
                mask.value(&Shape::root(exact));
            }
        }
        let Some(masked) = mask.finish() else { return Ok(()) };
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

/// `text`, with only those of its members that are constrained.
fn constrained_members(fields: &HashMap<String, bool>, text: &str) -> Result<String, DecodeError> {
    let mut out = String::with_capacity(text.len());
    out.push('{');
    let walked = members::each(text, |name, member| {
        if fields.get(&*name) == Some(&true) {
            members::begin(&mut out, &name);
            out.push_str(member);
        }
    });
    walked.map_err(|_| members::not_an_object())?;
    Ok(out + "}")
}

/// Copies a text with `false` in each unknown member. Nothing is copied until there is one.
struct Mask<'t> {
    text: &'t str,
    cursor: Cursor<'t>,
    out: String,
    copied: usize,
}

impl Mask<'_> {
    /// Masks the root of a plain struct, and what lies within its constrained fields.
    fn fields(&mut self, exact: &JsonObject, fields: &HashMap<String, bool>) {
        self.cursor.peek();
        self.cursor.step_over_bracket();
        while let Some(name) = self.cursor.next_name() {
            match fields.get(&*name) {
                Some(true) if self.text[self.cursor.clone().skip_value()].contains('{') && self.is_at_container() => {
                    self.value(&Shape::root(exact).member(&name));
                }
                Some(_) => drop(self.cursor.skip_value()),
                None => self.replace_value(),
            }
        }
    }

    fn value(&mut self, shape: &Shape<'_>) {
        match self.cursor.peek().filter(|_| !shape.is_open()) {
            Some(b'{') => self.object(shape),
            Some(b'[') => self.array(shape),
            _ => drop(self.cursor.skip_value()),
        }
    }

    fn object(&mut self, shape: &Shape<'_>) {
        let is_struct = shape.has_only_named_members();
        self.cursor.step_over_bracket();
        while let Some(name) = self.cursor.next_name() {
            if is_struct && !shape.names(&name) {
                self.replace_value();
            } else if self.is_at_container() {
                self.value(&shape.member(&name));
            } else {
                self.cursor.skip_value();
            }
        }
        self.cursor.step_over_bracket();
    }

    fn array(&mut self, shape: &Shape<'_>) {
        let shapes = shape.items();
        let mut index = 0;
        self.cursor.step_over_bracket();
        while self.cursor.has_more() {
            self.value(&shapes[index.min(shapes.len() - 1)]);
            index += 1;
        }
        self.cursor.step_over_bracket();
    }

    fn is_at_container(&mut self) -> bool {
        matches!(self.cursor.peek(), Some(b'{' | b'['))
    }

    fn replace_value(&mut self) {
        let value = self.cursor.skip_value();
        self.out.extend([&self.text[self.copied..value.start], "false"]);
        self.copied = value.end;
    }

    /// `None` if there was no unknown member.
    fn finish(self) -> Option<String> {
        (self.copied > 0).then(|| self.out + &self.text[self.copied..])
    }
}
