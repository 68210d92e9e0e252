//! Schemas, argument checking and URI templates.

mod decoding;
mod forms;
#[path = "../support/generated.rs"]
mod generated;
mod headers;
mod names;
mod portable;
#[cfg(feature = "validation")]
mod run_time;
mod swallowed;
mod uri_templates;
mod validation;

use mcp_core::json::JsonObject;
use mcp_core::schema::Checker;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

fn object(value: Value) -> JsonObject {
    value.as_object().unwrap().clone()
}

fn input<T: JsonSchema>() -> Value {
    Checker::for_arguments::<T>().unwrap().schema().clone().into()
}

fn decode<T: JsonSchema + DeserializeOwned>(text: &str) -> Result<T, String> {
    Checker::for_arguments::<T>().unwrap().decode(text).map_err(|error| error.to_string())
}

/// Arguments with one field, `x`.
#[derive(Debug, PartialEq, serde::Deserialize, serde::Serialize, JsonSchema)]
struct One<T> {
    x: T,
}

fn field<T: JsonSchema>() -> Value {
    input::<One<T>>()["properties"]["x"].clone()
}

fn read<T: JsonSchema + DeserializeOwned>(value: &str) -> Result<T, String> {
    decode::<One<T>>(&format!(r#"{{"x":{value}}}"#)).map(|one| one.x)
}
