use mcp_core::UriTemplate;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::generated::{any_text, seeded};
use crate::object;

fn matches(template: &str, uri: &str) -> Option<Value> {
    UriTemplate::parse(template).unwrap().matches(uri).map(Value::from)
}

#[test]
fn every_operator_matches_what_it_expands_to() {
    for (template, uri, variables) in [
        ("x://fixed", "x://fixed", json!({})),
        ("x://{a}/{b}", "x://1%2F2/%C3%A9", json!({"a": "1/2", "b": "é"})),
        ("x://{a,b}", "x://1,2", json!({"a": "1", "b": "2"})),
        ("x://{a*}", "x://1,2", json!({"a": ["1", "2"]})),
        ("x://{a}.json", "x://v1.json.json", json!({"a": "v1.json"})),
        ("x://{+a}/end", "x://1/end/2,3/end", json!({"a": "1/end/2,3"})),
        ("x://{+a}{?b}", "x://1/2?b=3", json!({"a": "1/2", "b": "3"})),
        ("x://{+a}{#b}", "x://1/2#3/4", json!({"a": "1/2", "b": "3/4"})),
        ("x://{a}{.b}", "x://name.txt", json!({"a": "name", "b": "txt"})),
        ("x://{a}{.b}", "x://name", json!({"a": "name"})),
        ("x://n{.a*}", "x://n.tar.gz", json!({"a": ["tar", "gz"]})),
        ("x://n{/a,b}", "x://n/1/2", json!({"a": "1", "b": "2"})),
        ("x://n{/a}{/b}", "x://n/1", json!({"a": "1"})),
        ("x://n{/a*,b}", "x://n/1/2/3", json!({"a": ["1", "2"], "b": "3"})),
        ("x://n{/a*}{?b}", "x://n/1/2?b=", json!({"a": ["1", "2"], "b": ""})),
        ("x://n{;a,b}", "x://n;a=1;b", json!({"a": "1", "b": ""})),
        ("x://n{?a,b*}", "x://n?b=1&b=2%263", json!({"b": ["1", "2&3"]})),
        ("x://n{?a}", "x://n", json!({})),
        ("x://n?v=1{&a}", "x://n?v=1&a=2", json!({"a": "2"})),
        ("x://n?a={a}{&b}", "x://n?a=1&b=2", json!({"a": "1", "b": "2"})),
        ("x://{a:2}/{a}", "x://%C3%A9b/%C3%A9bc", json!({"a": "ébc"})),
        ("x://{a}{b:1}", "x://12%C3%A9", json!({"a": "12", "b": "é"})),
        ("x://é/{a}", "x://%C3%A9/1", json!({"a": "1"})),
    ] {
        assert_eq!(matches(template, uri).as_ref(), Some(&variables), "{template}");
        assert_eq!(UriTemplate::parse(template).unwrap().expand(&object(variables)).unwrap(), uri);
    }
}

#[test]
fn uris_as_clients_really_write_them_match() {
    assert_eq!(matches("x://é/{a}", "x://é/a b@c:é%"), Some(json!({"a": "a b@c:é%"})));
    assert_eq!(matches("x://n{?a}{&b}", "x://n?other=0&b=2/3&a=1"), Some(json!({"a": "1", "b": "2/3"})));
}

#[test]
fn other_uris_do_not_match() {
    for (template, uri) in [
        ("x://{a}", "x://"),
        ("x://{a}", "x://1/2"),
        ("x://{a}", "x://1?b"),
        ("x://{a}", "y://1"),
        ("x://{a}", "x://%FF"),
        ("x://{a}0", "x://1%20"),
        ("x://n{/a}", "x://n/1/2"),
        ("x://n{/a}", "x://nn"),
        ("x://{a:2}", "x://123"),
        ("x://{a}/{a}", "x://1/12"),
        ("x://n{?a}", "x://n?a=1&a=2"),
    ] {
        assert_eq!(matches(template, uri), None, "{template} on {uri}");
    }
}

#[test]
fn a_long_uri_needs_no_backtracking() {
    assert_eq!(matches("x://{/id*}", &format!("x://{}?", "/a,".repeat(50_000))), None);
    assert_eq!(matches("x://{a}-{b}-{c}-{d}-{e}", &format!("x://{}/-a", "a-".repeat(50_000))), None);
    assert!(matches("x://{+a}/{+b}/{+c}!", &format!("x://{}!", "a/".repeat(50_000))).is_some());
}

#[test]
fn a_template_describes_itself_and_a_bad_one_is_refused() {
    let template = UriTemplate::parse("x://n/{a}{?b,c*}").unwrap();
    assert_eq!(template.variables().collect::<Vec<_>>(), ["a", "b", "c"]);
    assert_eq!(template.expand(&object(json!({"a": 1, "b": null, "c": {"k": true}}))).unwrap(), "x://n/1?k=true");
    for bad in ["x://{a", "x://a}", "x://{}", "x://{a b}", "x://{=a}"] {
        assert!(UriTemplate::parse(bad).unwrap_err().to_string().contains("RFC 6570"), "{bad}");
    }
}

/// An expression with variables named after `position`, and values for them.
fn any_expression(position: usize) -> impl Strategy<Value = (String, Vec<(String, Value)>)> {
    let word = any_text().prop_map(|text| format!("a{text}"));
    let operator = prop::sample::select(vec!["", "/", ";", "?"]);
    (operator, prop::collection::vec(word, 1..4), any::<bool>()).prop_map(move |(operator, words, explode)| {
        let values: Vec<Value> =
            if explode { vec![words.into()] } else { words.into_iter().map(Value::from).collect() };
        let names = Vec::from_iter((0..values.len()).map(|index| format!("v{position}{index}")));
        let text = format!("{{{operator}{}{}}}", names.join(","), if explode { "*" } else { "" });
        (text, names.into_iter().zip(values).collect())
    })
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn what_is_expanded_matches_with_the_same_values(
        first in any_expression(0), second in any_expression(1), end in prop::sample::select(vec!["", "!", "!é"]),
    ) {
        // Expansion encodes `!`, so it leaves only one reading.
        let template = UriTemplate::parse(&format!("x://n{}!{}{end}", first.0, second.0)).unwrap();
        let variables = first.1.into_iter().chain(second.1).collect();
        let uri = template.expand(&variables).unwrap();
        assert_eq!(template.matches(&uri), Some(variables), "{template} on {uri}");
    }

    #[test]
    fn a_reserved_expansion_keeps_its_text(path in any_text(), query in any_text(), fragment in any_text()) {
        // The RFC leaves these as they are in a reserved expansion, so they would mean something else.
        let plain = |text: &str| text.replace(['%', '?', '#'], "");
        let variables = object(json!({"p": format!("a{}", plain(&path)), "q": query, "f": plain(&fragment)}));
        let template = UriTemplate::parse("x://{+p}{?q}{#f}").unwrap();
        assert_eq!(template.matches(&template.expand(&variables).unwrap()), Some(variables));
    }

    #[test]
    fn any_text_is_a_template_or_an_error_and_matches_without_panic(
        pieces in prop::collection::vec(prop_oneof![any_text(), any_expression(0).prop_map(|it| it.0)], 0..3),
        uri in any_text(),
    ) {
        match UriTemplate::parse(&pieces.concat()) {
            Ok(template) => {
                let found = template.matches(&uri).unwrap_or_default();
                assert!(found.keys().all(|name| template.variables().any(|variable| variable == name)));
            }
            Err(error) => assert!(error.to_string().contains("RFC 6570")),
        }
    }
}
