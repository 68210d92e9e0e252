//! Schemas of Rust types.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::{portable, walk};
use crate::json::JsonObject;

/// A type, erased so that the code which works on its schema is compiled once.
pub(super) type Describe = fn(&mut SchemaGenerator) -> Schema;

/// The schema of what `T` serialises to.
pub fn output_schema<T: JsonSchema + ?Sized>() -> JsonObject {
    portable::output(SchemaGenerator::subschema_for::<T>)
}

/// The schema of `{"result": ...}`, for revisions in which structured output must be an object.
#[doc(hidden)]
pub fn wrap_output_schema(mut schema: JsonObject) -> JsonObject {
    const HOISTED: [&str; 4] = ["$schema", "$id", "$defs", "definitions"];
    walk::edit_all(&mut schema, &mut |schema| {
        let Some(pointer) = walk::text(schema, "$ref").and_then(|target| target.strip_prefix('#')) else { return };
        let is_anchor = !pointer.is_empty() && !pointer.starts_with('/');
        if !is_anchor && !pointer.split('/').nth(1).is_some_and(|first| HOISTED.contains(&first)) {
            schema["$ref"] = format!("#/properties/result{pointer}").into();
        }
    });
    let hoisted = HOISTED.map(|keyword| schema.shift_remove_entry(keyword));
    let mut wrapper = object(json!({"type": "object", "properties": {"result": schema}, "required": ["result"]}));
    wrapper.extend(hoisted.into_iter().flatten());
    wrapper
}

/// The exact schema of what a type accepts, with a `$ref` only where it recurses.
pub(super) fn accepted(describe: Describe) -> JsonObject {
    generate(describe, SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true))
}

/// As [`accepted`], but every named type stands apart in `$defs`.
pub(super) fn accepted_by_name(describe: Describe) -> JsonObject {
    generate(describe, SchemaSettings::draft2020_12())
}

/// The exact schema of what a type serialises to.
pub(super) fn produced(describe: Describe) -> JsonObject {
    generate(
        describe,
        SchemaSettings::draft2020_12().for_serialize().with(|settings| settings.inline_subschemas = true),
    )
}

fn generate(describe: Describe, settings: SchemaSettings) -> JsonObject {
    let mut generator = settings.into_generator();
    let mut schema = std::mem::take(describe(&mut generator).ensure_object());
    let definitions = generator.take_definitions(false);
    if !definitions.is_empty() {
        schema.insert("$defs".into(), definitions.into());
    }
    schema
}

/// The members of a `json!({...})` literal.
pub(super) fn object(literal: Value) -> JsonObject {
    let Value::Object(members) = literal else { unreachable!("the literal is an object") };
    members
}
