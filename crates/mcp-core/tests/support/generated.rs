//! What the property tests of several test programs share.

#![allow(dead_code, reason = "each test program uses a part")]

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

/// The same `cases` on every run.
pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Short text, rich in what needs escaping in JSON or in a URI.
pub(crate) fn any_text() -> impl Strategy<Value = String> + Clone {
    let awkward = Vec::from_iter("a1 \"\\/\n\r\t\0{}[]:,;=&?#%+.é世😀\u{2028}\u{feff}".chars());
    let letter = prop_oneof![3 => prop::sample::select(awkward), 1 => any::<char>()];
    prop::collection::vec(letter, 0..8).prop_map(String::from_iter)
}

pub(crate) fn any_json() -> impl Strategy<Value = Value> + Clone {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<i16>().prop_map(|whole| Value::from(f64::from(whole) + 0.25)),
        any_text().prop_map(Value::from),
    ];
    scalar.prop_recursive(3, 12, 3, |inner| {
        let object = prop::collection::vec((any_text(), inner.clone()), 0..3).prop_map(Value::from_iter);
        prop_oneof![object, prop::collection::vec(inner, 0..3).prop_map(Value::from)]
    })
}

pub(crate) fn any_object() -> impl Strategy<Value = Value> + Clone {
    prop::collection::vec((any_text(), any_json()), 0..3).prop_map(Value::from_iter)
}

/// Each way to replace one part of `value` with `replacement`, and the names that lead to that part.
pub(crate) fn each_replacement(value: &Value, replacement: &Value) -> Vec<(Vec<String>, Value)> {
    let parts: Vec<(String, &Value)> = match value {
        Value::Object(members) => members.iter().map(|(name, member)| (name.clone(), member)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        _ => Vec::new(),
    };
    let mut found = Vec::new();
    for (name, part) in parts {
        for (path, new) in [(Vec::new(), replacement.clone())].into_iter().chain(each_replacement(part, replacement)) {
            let mut whole = value.clone();
            *whole.pointer_mut(&format!("/{}", name.replace('/', "~1"))).unwrap() = new;
            found.push(([vec![name.clone()], path].concat(), whole));
        }
    }
    found
}
