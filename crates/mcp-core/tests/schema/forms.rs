#![expect(dead_code, reason = "only the schemas of these types are used")]

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use mcp_core::schema::Checker;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::One;

#[derive(Default, Serialize, JsonSchema)]
enum Plain {
    #[default]
    Red,
    Blue,
}

#[derive(JsonSchema)]
enum Titled {
    Bare,
    /// From a doc comment
    Doc,
    #[schemars(title = "From a title")]
    Title,
}

fn field<T: JsonSchema>() -> Value {
    Checker::for_form::<One<T>>().unwrap().schema()["properties"]["x"].clone()
}

#[test]
fn every_enum_shape_is_written_as_the_specification_has_it() {
    let plain = json!({"type": "string", "enum": ["Red", "Blue"]});
    let options = json!([
        {"const": "Bare", "title": "Bare"},
        {"const": "Doc", "title": "From a doc comment"},
        {"const": "Title", "title": "From a title"},
    ]);
    assert_eq!(field::<Option<Plain>>(), plain);
    assert_eq!(field::<Option<Titled>>(), json!({"type": "string", "oneOf": options}));
    assert_eq!(field::<Vec<Plain>>(), json!({"type": "array", "items": plain}));
    assert_eq!(field::<Vec<Titled>>(), json!({"type": "array", "items": {"anyOf": options}}));
}

#[test]
fn defaults_and_known_formats_are_kept() {
    /// Not part of a form.
    #[derive(JsonSchema)]
    struct Profile {
        /// Where to write.
        #[schemars(title = "Mail", email)]
        mail: String,
        #[serde(default)]
        age: u8,
        #[serde(default)]
        colour: Plain,
        #[serde(default)]
        news: Option<bool>,
    }
    let properties = json!({
        "mail": {"type": "string", "title": "Mail", "description": "Where to write.", "format": "email"},
        "age": {"type": "integer", "minimum": 0, "maximum": 255, "default": 0},
        "colour": {"type": "string", "enum": ["Red", "Blue"], "default": "Red"},
        "news": {"type": "boolean"},
    });
    let form = Value::from(Checker::for_form::<Profile>().unwrap().schema().clone());
    assert_eq!(form, json!({"type": "object", "properties": properties, "required": ["mail"]}));
}

#[test]
fn what_a_form_cannot_show_is_refused() {
    for checker in [
        Checker::for_form::<One<One<u8>>>(),
        Checker::for_form::<One<Vec<String>>>(),
        Checker::for_form::<One<Value>>(),
    ] {
        assert!(checker.unwrap_err().to_string().contains("the field `x`"));
    }
    assert!(Checker::for_form::<bool>().unwrap_err().to_string().contains("a struct"));
}

#[test]
fn a_form_is_made_again_only_when_its_schema_changes() {
    static DAY: AtomicU32 = AtomicU32::new(1);
    fn today() -> u32 {
        DAY.load(Relaxed)
    }
    #[derive(JsonSchema)]
    struct Booking {
        #[serde(default = "today")]
        day: u32,
    }
    let form = || Checker::for_form::<Booking>().unwrap();
    let first = form();
    assert!(std::ptr::eq(first.schema(), form().schema()));
    DAY.store(2, Relaxed);
    assert_eq!(form().schema()["properties"]["day"]["default"], 2);
}
