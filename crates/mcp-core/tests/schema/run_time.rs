use std::net::TcpListener;

use mcp_core::schema::Checker;
use serde_json::{Value, json};

use crate::object;

fn checker(schema: Value) -> Checker {
    Checker::for_schema(object(schema)).unwrap()
}

fn refusal(schema: Value) -> String {
    Checker::for_schema(object(schema)).unwrap_err().to_string()
}

/// `levels` definitions that each lead to the next by `step`.
fn ladder(levels: usize, step: fn(Value) -> Value) -> Value {
    let mut definitions = object(json!({levels.to_string(): {"type": "string"}}));
    definitions.extend((0..levels).map(|n| (n.to_string(), step(json!({"$ref": format!("#/$defs/{}", n + 1)})))));
    json!({"$ref": "#/$defs/0", "$defs": definitions})
}

#[test]
fn the_schema_is_shown_as_given_and_enforced() {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}, "any": true}, "required": ["n"]});
    let checker = checker(schema.clone());
    assert_eq!(checker.schema(), &object(schema));
    assert_eq!(checker.decode(r#"{"n": "1", "any": "1"}"#), Ok(json!({"n": 1, "any": "1"})));
    assert_eq!(checker.check(&json!({"n": "1"})).unwrap_err().path, "n");
    assert_eq!(checker.check(&json!({})).unwrap_err().problem, r#""n" is a required property"#);
}

#[test]
fn the_declared_draft_is_used() {
    let checker =
        checker(json!({"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"type": "integer"}]}));
    assert!(checker.check(&json!([1, "a"])).is_ok());
    assert!(checker.check(&json!(["a"])).is_err());
    assert!(refusal(json!({"$schema": "urn:example:draft"})).contains("standard draft"));
    assert!(refusal(json!({"type": "text"})).contains("#/type"));
}

#[test]
fn a_ref_loads_nothing() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let file = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("referenced-schema.json");
    std::fs::write(&file, "{}").unwrap();
    for target in [format!("http://{}/a.json", listener.local_addr().unwrap()), format!("file://{}", file.display())] {
        assert!(refusal(json!({"$ref": target})).contains("never loaded"));
    }
    assert!(listener.accept().is_err());
}

#[test]
fn anchors_and_ids_resolve() {
    let checker = checker(json!({
        "properties": {"a": {"$ref": "#word"}, "b": {"$ref": "urn:example:n"}},
        "$defs": {"word": {"$anchor": "word", "type": "string"}, "n": {"$id": "urn:example:n", "type": "integer"}},
    }));
    assert!(checker.check(&json!({"a": "x", "b": 1})).is_ok());
    assert_eq!(checker.check(&json!({"b": "x"})).unwrap_err().path, "b");
}

#[test]
fn an_oversized_schema_is_refused() {
    assert!(refusal((0..70).fold(json!({}), |inner, _| json!({"items": inner}))).contains("nesting"));
    assert!(refusal(json!({"anyOf": vec![json!({}); 20_000]})).contains("subschemas"));
    assert!(refusal(json!({"const": "a".repeat(2 << 20)})).contains("bytes"));
    assert!(
        refusal(json!({"anyOf": (0..300).map(|n| json!({"pattern": n.to_string()})).collect::<Value>()}))
            .contains("patterns")
    );
    assert!(refusal(json!({"pattern": "((a{1000}){1000}){1000}"})).contains("not valid"));
    assert!(refusal(json!({"allOf": [{"$ref": "#"}]})).contains("through each other"));
    assert!(refusal(ladder(100, |next| json!({"anyOf": [next, next]}))).contains("through each other"));
}

#[test]
fn a_long_chain_of_references_does_not_overflow_the_stack() {
    if let Ok(checker) = Checker::for_schema(object(ladder(4000, |next| json!({"items": next})))) {
        assert!(checker.check(&json!([[[]]])).is_ok());
    }
    let mut deep = ladder(13, |next| json!({"allOf": [next]}));
    deep["$defs"]["13"] = json!({"type": "array", "items": {"$ref": "#"}});
    assert!(checker(deep).check(&(0..126).fold(json!(1), |inner, _| json!([inner]))).is_err());
}

#[test]
fn alternatives_that_multiply_are_not_all_tried() {
    assert!(checker(ladder(14, |next| json!({"anyOf": vec![next; 20]}))).check(&json!(1)).is_err());
    let twice = checker(json!({"type": "array", "anyOf": [{"items": {"$ref": "#"}}, {"items": {"$ref": "#"}}]}));
    assert!(twice.check(&(0..60).fold(json!(1), |inner, _| json!([inner]))).is_err());
    assert!(
        refusal(ladder(14, |next| json!({"allOf": vec![next; 20], "unevaluatedProperties": false}))).contains("ways")
    );
}

#[test]
fn a_costly_check_is_refused_and_a_large_ordinary_one_is_not() {
    let wide = checker(json!({"items": {"allOf": vec![json!({"minimum": 0}); 5000]}}));
    assert!(wide.check(&json!(vec![1; 100_000])).unwrap_err().problem.contains("too long"));
    let looking = checker(json!({"pattern": "(?=.*x)y"}));
    assert!(looking.check(&"a".repeat(1 << 20).into()).unwrap_err().problem.contains("too long"));

    let mail = json!({"type": "string", "pattern": r"^(?!\.)(?!.*\.\.)[\w.-]+@[\w.]+$"});
    let rows = checker(json!({"items": {"properties": {"mail": mail}}}));
    assert!(rows.check(&json!(vec![json!({"mail": "user-a@example.com"}); 20_000])).is_ok());
    assert!(rows.check(&json!([{"mail": ".a@example.com"}])).is_err());
}

#[test]
fn patterns_do_not_backtrack_without_limit() {
    for pattern in ["^(a+)+$", r"^(a+)+\1$", "^(?=(a|aa)+$)"] {
        assert!(checker(json!({"pattern": pattern})).check(&format!("{}!", "a".repeat(200)).into()).is_err());
    }
}

#[test]
fn values_are_compared_by_meaning_and_not_by_spelling() {
    let long = "x".repeat(500);
    let accepts = |schema: Value, text: &str| checker(schema).decode::<serde::de::IgnoredAny>(text).is_ok();
    let pairs = [
        ("1", "1.0", true),
        ("0", "-0.0", true),
        (r#""a""#, r#""\u0061""#, true),
        (r#"{"a":1,"b":[2]}"#, r#" { "b" : [ 2e0 ] , "\u0061" : 1 } "#, true),
        (&format!(r#"[["{long}"],1]"#), &format!(r#"[ ["{long}"], 1]"#), true),
        (&format!(r#"[["{long}"],1]"#), &format!(r#"[["{long}"],2]"#), false),
        ("9007199254740992", "9007199254740993", false),
        ("true", r#""true""#, false),
        ("[1,2]", "[2,1]", false),
        ("[[]]", "[[],[]]", false),
        ("[]", "{}", false),
        (r#"{"a":1}"#, r#"{"a":1,"b":1}"#, false),
        (r#"{"a":1,"b":2}"#, r#"{"a":2,"b":1}"#, false),
    ];
    for (one, other, are_equal) in pairs {
        let expected: Value = one.parse().unwrap();
        assert_eq!(accepts(json!({"const": [expected]}), &format!("[{other}]")), are_equal, "{one} {other}");
        assert_eq!(accepts(json!({"uniqueItems": true}), &format!("[{one},{other}]")), !are_equal, "{one} {other}");
    }
}

#[test]
fn a_repeated_name_cannot_slip_past_a_constraint() {
    let checker = checker(json!({"properties": {"a": {"maximum": 1}}}));
    for text in [r#"{"a":1,"a":2}"#, r#"{"a":2,"b":0,"\u0061":1}"#, r#"{"b":[{"a":1,"a":1}]}"#] {
        assert_eq!(checker.decode::<Value>(text).unwrap_err().problem, "duplicate field `a`");
    }
    assert!(checker.decode::<Value>(r#"{"a":1,"b":{"a":"a"},"c":["a","a"]}"#).is_ok());
}

#[test]
fn a_long_value_is_abridged_in_an_error() {
    let error = checker(json!({"maxItems": 3})).check(&json!(vec![1; 1000])).unwrap_err();
    assert_eq!(error.problem, r#"["…"] has more than 3 items"#);
}
