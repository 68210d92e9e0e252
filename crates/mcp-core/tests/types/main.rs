//! The protocol types, through JSON text. `cargo xtask test` also runs this with `arbitrary_precision`.

mod conveniences;
mod decoding;
mod examples;
#[path = "../support/generated.rs"]
mod generated;
mod messages;

use mcp_core::json::{DecodeError, RawJson};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

fn decode<T: DeserializeOwned>(json: &Value) -> Result<T, DecodeError> {
    RawJson::from(json).parse()
}

fn encode(value: &impl Serialize) -> Value {
    RawJson::new(value).unwrap().parse().unwrap()
}

/// What `json` becomes when it is read as a `T` and written again.
fn through<T: DeserializeOwned + Serialize>(json: &Value) -> Value {
    let decoded: T = decode(json).unwrap_or_else(|error| panic!("{error}, in {json}"));
    let from_value: T = serde_json::from_value(json.clone()).unwrap();
    assert_eq!(encode(&decoded), serde_json::to_value(from_value).unwrap());
    encode(&decoded)
}
