//! Errors that serde swallows: in a flattened `Option`, and in the variants of an untagged enum.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::Ipv4Addr;

use proptest::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::generated::seeded;
use crate::{One, decode, read};

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Search<T> {
    query: Option<String>,
    #[serde(flatten)]
    inner: Option<T>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Limit {
    limit: u32,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Page {
    limit: u32,
    offset: u8,
    cursor: Option<String>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Sort {
    by: Order,
    #[serde(default)]
    reverse: bool,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
enum Order {
    Date,
}

const NEGATIVE: &str = "invalid value: integer `-1`, expected u32";
const PAGE: Page = Page { limit: 5, offset: 0, cursor: None };

fn flat<T: JsonSchema + DeserializeOwned>(arguments: Value) -> Result<Option<T>, String> {
    decode::<Search<T>>(&arguments.to_string()).map(|search| search.inner)
}

#[track_caller]
fn assert_refused<T: Debug>(outcome: Result<T, String>, start: &str) {
    assert!(outcome.as_ref().is_err_and(|error| error.starts_with(start)), "expected {start:?}, got {outcome:?}");
}

#[test]
fn a_value_in_a_flattened_option_is_repaired_or_refused() {
    for limit in [json!(5), json!("5"), json!(5.0)] {
        assert_eq!(flat(json!({"query": "a", "limit": limit})), Ok(Some(Limit { limit: 5 })));
    }
    assert_eq!(flat::<Limit>(json!({"limit": -1})), Err(format!("limit: {NEGATIVE}")));
    assert_eq!(flat::<Limit>(json!({"limit": "-1"})), Err(format!("limit: {NEGATIVE}")));
    assert_eq!(flat::<Limit>(json!({"limit": 1.5})), Err("limit: expected an integer, got 1.5".into()));
    assert_refused(flat::<Page>(json!({"limit": 1, "offset": 256, "cursor": "a"})), "offset: invalid value");
    assert_refused(flat::<Page>(json!({"limit": 1, "offset": 2, "cursor": 3})), "cursor: expected a string");
    assert_refused(flat::<Sort>(json!({"by": "Size"})), "by: unknown variant `Size`");
    assert_refused(flat::<One<Ipv4Addr>>(json!({"x": "1.2.3"})), "x: invalid IPv4 address");
    assert_refused(flat::<One<Vec<Limit>>>(json!({"x": [{"limit": 1}, {"limit": -1}]})), "x[1].limit: invalid value");
    assert_refused(flat::<One<Limit>>(json!({"x": {}})), "x: missing field `limit`");
    assert_refused(decode::<Search<Limit>>(r#"{"limit": 1, "limit": 2}"#), "duplicate field `limit`");
}

#[test]
fn a_flattened_option_that_is_left_out_is_none() {
    for blank in [json!(null), json!("")] {
        assert_eq!(flat::<Page>(json!({"query": "a", "limit": blank, "offset": blank, "cursor": blank})), Ok(None));
        assert_eq!(flat(json!({"by": "Date", "reverse": blank})), Ok(Some(Sort { by: Order::Date, reverse: false })));
    }
    assert_eq!(flat::<Page>(json!({})), Ok(None));
    assert_eq!(flat::<Page>(json!({"query": "a", "trace": 1})), Ok(None));
}

#[test]
fn a_flattened_option_that_is_partly_given_is_refused() {
    assert_eq!(flat::<Page>(json!({"query": "a", "limit": 5})), Err("limit: needs `offset` too".into()));
    assert_eq!(flat::<Page>(json!({"offset": 5, "limit": null})), Err("offset: needs `limit` too".into()));
    assert_eq!(flat::<Page>(json!({"cursor": "a"})), Err("cursor: needs `limit` too".into()));
}

#[test]
fn flattened_options_side_by_side_are_told_apart() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    struct Both {
        #[serde(flatten)]
        sort: Option<Sort>,
        #[serde(flatten)]
        page: Option<Page>,
        #[serde(flatten)]
        rest: BTreeMap<String, Value>,
    }
    let both = |text| decode::<Both>(text).map(|both| (both.sort, both.page));
    assert_eq!(both(r#"{"limit": 5, "offset": "0", "other": 1}"#), Ok((None, Some(PAGE))));
    assert_eq!(both(r#"{"limit": 5}"#), Err("limit: needs `offset` too".into()));
    assert_eq!(both(r#"{"reverse": true, "limit": 5, "offset": 0}"#), Err("reverse: needs `by` too".into()));
    assert_eq!(both(r#"{"limit": -1, "offset": 0}"#), Err(format!("limit: {NEGATIVE}")));
}

#[test]
fn flattened_options_within_each_other_are_checked() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    struct Outer {
        table: String,
        #[serde(flatten)]
        page: Option<Page>,
    }
    let outer = |page| Ok(Some(Outer { table: "a".into(), page }));
    assert_eq!(flat(json!({"table": "a"})), outer(None));
    assert_eq!(flat(json!({"table": "a", "limit": "5", "offset": 0})), outer(Some(PAGE)));
    assert_eq!(flat::<Outer>(json!({"table": "a", "limit": -1, "offset": 0})), Err(format!("limit: {NEGATIVE}")));
    assert_eq!(flat::<Outer>(json!({"table": "a", "limit": 5})), Err("limit: needs `offset` too".into()));
    assert_eq!(flat::<Outer>(json!({"limit": 5, "offset": 0})), Err("offset: needs `table` too".into()));
}

#[test]
fn a_flattened_option_within_a_variant_is_checked() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    #[serde(tag = "op")]
    enum Command {
        Search(Search<Page>),
        Count { limit: Option<String> },
    }
    let search = |inner| Ok(Command::Search(Search { query: Some("a".into()), inner }));
    assert_eq!(decode(r#"{"query": "a", "op": "Search"}"#), search(None));
    assert_eq!(decode(r#"{"query": "a", "limit": "5", "offset": 0, "op": "Search"}"#), search(Some(PAGE)));
    assert_eq!(decode::<Command>(r#"{"op": "Search", "limit": -1, "offset": 0}"#), Err(format!("limit: {NEGATIVE}")));
    assert_eq!(decode::<Command>(r#"{"op": "Search", "limit": 1}"#), Err("limit: needs `offset` too".into()));
}

#[test]
fn a_value_under_an_alias_is_not_lost() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    struct Span {
        #[serde(alias = "count")]
        limit: u32,
        offset: u32,
    }
    assert_eq!(flat(json!({"count": 5, "offset": 0})), Ok(Some(Span { limit: 5, offset: 0 })));
    assert_eq!(flat::<Span>(json!({"offset": 0, "count": -1, "trace": 1})), Err(format!("count: {NEGATIVE}")));
    assert_eq!(flat::<Span>(json!({"count": -1})), Err(format!("count: {NEGATIVE}")));
    assert_eq!(flat::<Span>(json!({"count": 5})), Err("count: needs `offset` too".into()));
    let spans = read::<Vec<Search<Span>>>(r#"[{"count": 5, "offset": 0}, {"trace": 1}]"#).unwrap();
    assert_eq!(Vec::from_iter(spans.into_iter().map(|it| it.inner)), [Some(Span { limit: 5, offset: 0 }), None]);
}

#[test]
fn a_flattened_option_of_optional_fields_or_a_map_is_checked() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    struct Loose {
        limit: Option<u32>,
        exact: Option<bool>,
    }
    assert_eq!(flat(json!({"limit": "5", "exact": "true"})), Ok(Some(Loose { limit: Some(5), exact: Some(true) })));
    assert_eq!(flat::<Loose>(json!({"exact": true, "limit": -1})), Err(format!("limit: {NEGATIVE}")));
    assert_eq!(flat(json!({"a": "5"})), Ok(Some(BTreeMap::from([("a".to_owned(), 5_u32)]))));
    assert_eq!(flat::<BTreeMap<String, u32>>(json!({"a": 1, "b": -1, "c": 1})), Err(NEGATIVE.into()));
}

#[test]
fn one_bad_item_among_many_is_found() {
    let mut items = vec![json!({"query": "a", "limit": 5, "offset": 0}); 3000];
    items[7] = json!({"query": "a"});
    let pages = |items: &[Value]| read::<Vec<Search<Page>>>(&json!(items).to_string());
    assert_eq!(pages(&items).unwrap().iter().filter(|item| item.inner.is_some()).count(), 2999);
    items[2500]["limit"] = json!(-1);
    assert_eq!(pages(&items), Err(format!("x[2500].limit: {NEGATIVE}")));
    items[2500] = json!({"limit": 5});
    assert_eq!(pages(&items), Err("x[2500].limit: needs `offset` too".into()));

    let nested = flat::<One<Vec<Search<Limit>>>>(json!({"x": [{"query": "a"}, {"query": "b", "limit": 1}]}));
    assert_eq!(nested.unwrap().unwrap().x[1], Search { query: Some("b".into()), inner: Some(Limit { limit: 1 }) });
}

#[test]
fn a_flattened_optional_enum_is_checked() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    #[serde(tag = "mode")]
    enum Tagged {
        All,
        First { count: u32 },
    }
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    enum External {
        Id(u32),
        Page(Search<Page>),
    }
    assert_eq!(flat::<Tagged>(json!({"query": "a", "trace": 1})), Ok(None));
    assert_eq!(flat(json!({"mode": "All", "count": 1})), Ok(Some(Tagged::All)));
    assert_eq!(flat(json!({"mode": "First", "count": "5"})), Ok(Some(Tagged::First { count: 5 })));
    assert_eq!(flat::<Tagged>(json!({"mode": "First", "count": -1})), Err(format!("count: {NEGATIVE}")));
    assert_eq!(flat::<Tagged>(json!({"mode": "First"})), Err("mode: needs `count` too".into()));
    assert_eq!(flat::<Tagged>(json!({"count": 1})), Err("count: needs `mode` too".into()));
    assert_refused(flat::<Tagged>(json!({"mode": "Last"})), "mode: unknown variant `Last`");

    assert_eq!(flat(json!({"Id": "5"})), Ok(Some(External::Id(5))));
    assert_eq!(flat(json!({"Page": {}})), Ok(Some(External::Page(Search { query: None, inner: None }))));
    assert_eq!(flat::<External>(json!({"Id": -1})), Err(format!("Id: {NEGATIVE}")));
    assert_refused(flat::<External>(json!({"Page": {"query": 1}})), "Page.query: expected a string");
}

#[test]
fn an_untagged_enum_does_not_fall_to_a_variant_that_drops_a_member() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    #[serde(untagged)]
    enum Query {
        Paged { text: String, limit: u32 },
        Plain { text: String },
    }
    assert_eq!(decode(r#"{"text": "a"}"#), Ok(Query::Plain { text: "a".into() }));
    assert_eq!(decode(r#"{"text": "a", "limit": null}"#), Ok(Query::Plain { text: "a".into() }));
    assert_eq!(decode(r#"{"text": "a", "limit": "5"}"#), Ok(Query::Paged { text: "a".into(), limit: 5 }));
    assert_eq!(decode::<Query>(r#"{"text": "a", "limit": -1}"#), Err(format!("limit: {NEGATIVE}")));
}

#[test]
fn an_error_that_loses_nothing_is_no_refusal() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    #[serde(untagged)]
    enum Loose<T> {
        Limit(Limit),
        Other(T),
    }
    assert_eq!(read(r#"{"limit": -1}"#), Ok(Loose::Other(json!({"limit": -1}))));
    assert_eq!(read(r#"{"limit": -1}"#), Ok(Loose::Other(BTreeMap::from([("limit".to_owned(), -1_i8)]))));
    assert_eq!(flat(json!({"x": "5"})), Ok(Some(One { x: Loose::Other("5".to_owned()) })));
}

#[cfg(feature = "validation")]
#[test]
fn constraints_hold_in_a_flattened_option_also_under_an_alias() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    struct Bounded {
        #[serde(alias = "count")]
        #[schemars(range(max = 50))]
        limit: u32,
    }
    assert_eq!(flat(json!({"limit": "50", "trace": 1})), Ok(Some(Bounded { limit: 50 })));
    assert_eq!(flat::<Bounded>(json!({"limit": -1})), Err("limit: -1 is less than the minimum of 0".into()));
    assert_eq!(flat::<Bounded>(json!({"count": 51})), Err("use only the names that the schema gives".into()));
}

/// Makes serde swallow errors at several levels, also when its input is right.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Step {
    label: Option<Label>,
    #[serde(flatten)]
    page: Option<Page>,
    #[serde(flatten)]
    action: Option<Action>,
    #[serde(flatten)]
    nested: Option<Nested>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged)]
enum Label {
    Number(u8),
    Paged { text: String, limit: u32 },
    Plain { text: String },
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(tag = "op")]
enum Action {
    Stop,
    Sort(Search<Sort>),
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Nested {
    steps: Vec<Step>,
}

fn right_step(depth: u32) -> BoxedStrategy<Value> {
    let one_of = |members: Value| prop::sample::select(members.as_array().unwrap().clone());
    let nested = match depth {
        0 => Just(json!({})).boxed(),
        _ => prop_oneof![
            Just(json!({})),
            prop::collection::vec(right_step(depth - 1), 0..4).prop_map(|steps| json!({ "steps": steps })),
        ]
        .boxed(),
    };
    let parts = vec![
        one_of(json!([{}, {"label": 1}, {"label": {"text": "a"}}, {"label": {"text": "a", "limit": 1}}])).boxed(),
        one_of(json!([{}, {"limit": 7, "offset": 2}, {"cursor": "a", "offset": 2, "limit": 7}])).boxed(),
        one_of(json!([{}, {"op": "Stop"}, {"op": "Sort", "query": "a"}, {"by": "Date", "op": "Sort"}])).boxed(),
        one_of(json!([{}, {"trace": {"limit": -1}}])).boxed(),
        nested,
    ];
    let merge = |parts: Vec<Value>| parts.into_iter().flat_map(crate::object).collect();
    parts.prop_shuffle().prop_map(merge).boxed()
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn right_arguments_are_read_and_one_wrong_value_is_refused(step in right_step(2), nth in 0..9_usize) {
        let text = step.to_string();
        assert_eq!(decode::<Step>(&text), Ok(serde_json::from_str(&text).unwrap()));
        if let Some((start, right)) = text.match_indices(r#""limit":7"#).cycle().nth(nth) {
            let with = |wrong| decode::<Step>(&[&text[..start], wrong, &text[start + right.len()..]].concat());
            assert_eq!(with(r#""limit":"7""#), decode(&text));
            assert!(with(r#""limit":-1"#).is_err_and(|error| error.ends_with(&format!("limit: {NEGATIVE}"))), "{text}");
            assert!(with(r#""other":7"#).is_err_and(|error| error.ends_with("needs `limit` too")), "{text}");
        }
    }
}
