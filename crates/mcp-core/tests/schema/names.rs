//! Names that the schema does not declare.

use std::collections::BTreeMap;

use mcp_core::schema::{Checker, check_spelling};
use proptest::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::generated::seeded;
use crate::{One, decode, object, read};

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
struct Purge {
    dry_run: bool,
    id: u8,
    x: u8,
    line1: u8,
}

const DRY: Purge = Purge { dry_run: true, id: 0, x: 0, line1: 0 };

fn meant<T>(path: &str, name: &str) -> Result<T, String> {
    Err(format!("{path}: unknown name; did you mean `{name}`?"))
}

fn strict<T: JsonSchema + serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    Checker::for_arguments::<T>().unwrap().decode_strict(text).map_err(|error| error.to_string())
}

#[test]
fn case_separators_and_one_typo_are_refused() {
    for name in ["dryRun", "DRY_RUN", "dry-run", "dry run", "dryrun", "dry_rum", "dry_rn", "dry_runs", "dyrRun"] {
        assert_eq!(decode::<Purge>(&json!({name: true}).to_string()), meant(name, "dry_run"));
    }
    assert_eq!(decode::<Purge>(r#" { "id" : 1 , "dry\u0052un" : true } "#), meant("dryRun", "dry_run"));
    assert_eq!(decode::<Purge>(r#"{"ID": 1}"#), meant("ID", "id"));
    assert_eq!(decode::<Purge>(r#"{"id": "1", "dryRun": true}"#), meant("dryRun", "dry_run"));
}

#[test]
fn other_words_are_ignored() {
    for name in ["y", "ids", "line2", "line", "dry", "toolCallId", "_meta", "", "_"] {
        assert_eq!(decode(&json!({"dry_run": true, name: {"dryRun": "}\"]"}}).to_string()), Ok(DRY), "{name}");
    }
}

#[test]
fn a_twin_is_refused_only_if_it_disagrees() {
    assert_eq!(decode(r#"{"dryRun": true, "dry_run": true}"#), Ok(DRY));
    assert_eq!(decode(r#"{"dry_runs": 3, "dry_run": true}"#), Ok(DRY));
    assert_eq!(decode::<Purge>(r#"{"dryRun": true, "dry_run": false}"#), meant("dryRun", "dry_run"));
    assert_eq!(decode::<Purge>(r#"{"dry_rn": true, "dry_run": null}"#), meant("dry_rn", "dry_run"));
}

#[test]
fn a_misspelling_explains_a_missing_field() {
    assert_eq!(read::<One<u8>>(r#"{"X": 1}"#), meant("x.X", "x"));
}

#[test]
fn nested_names_are_checked() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    struct Tree {
        purge: Option<Purge>,
        #[serde(default)]
        children: Vec<Tree>,
    }
    let wrong = r#"{"dryRun": true}"#;
    assert_eq!(read::<Option<Box<Purge>>>(wrong), meant("x.dryRun", "dry_run"));
    assert_eq!(read::<Vec<Vec<Purge>>>(&format!("[[], [{{}}, {wrong}]]")), meant("x[1][1].dryRun", "dry_run"));
    assert_eq!(read::<(u8, Purge)>(&format!("[1, {wrong}]")), meant("x[1].dryRun", "dry_run"));
    assert_eq!(read::<BTreeMap<u8, Purge>>(&format!(r#"{{"1": {wrong}}}"#)), meant("x.1.dryRun", "dry_run"));
    assert_eq!(read::<Purge>(&json!(wrong).to_string()), meant("x.dryRun", "dry_run"));
    let tree = format!(r#"{{"children": [{{"children": [{{"purge": {wrong}}}]}}]}}"#);
    assert_eq!(decode::<Tree>(&tree), meant("children[0].children[0].purge.dryRun", "dry_run"));
}

#[test]
fn names_in_every_kind_of_enum_are_checked() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    enum External {
        Purge(Purge),
        Keep { days: Option<u8> },
    }
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    #[serde(tag = "op")]
    enum Internal {
        Purge(Purge),
        Keep { days: Option<u8> },
    }
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    #[serde(tag = "op", content = "with")]
    enum Adjacent {
        Purge(Purge),
        Note(Value),
    }
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    #[serde(untagged)]
    enum Untagged {
        Name(String),
        Purge(Purge),
    }
    assert_eq!(read::<External>(r#"{"Purge": {"dryRun": true}}"#), meant("x.Purge.dryRun", "dry_run"));
    assert_eq!(read::<External>(r#"{"Keep": {"day": 1}}"#), meant("x.Keep.day", "days"));
    assert_eq!(decode::<Internal>(r#"{"dryRun": true, "op": "Purge"}"#), meant("dryRun", "dry_run"));
    assert_eq!(decode(r#"{"dryRun": true, "op": "Keep"}"#), Ok(Internal::Keep { days: None }));
    assert_eq!(strict(r#"{"dry_run": null, "op": "Keep"}"#), Ok(Internal::Keep { days: None }));
    assert_eq!(decode::<Adjacent>(r#"{"with": {"dryRun": true}, "op": "Purge"}"#), meant("with.dryRun", "dry_run"));
    assert_eq!(decode(r#"{"with": {"dryRun": 1}, "op": "Note"}"#), Ok(Adjacent::Note(json!({"dryRun": 1}))));
    assert_eq!(read::<Untagged>(r#"{"dryRun": true}"#), meant("x.dryRun", "dry_run"));
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Flat<T> {
    #[serde(flatten)]
    inner: T,
}

#[test]
fn flattened_names_are_checked() {
    assert_eq!(decode::<Flat<Purge>>(r#"{"dryRun": true}"#), meant("dryRun", "dry_run"));
    assert_eq!(decode::<Flat<Option<Flat<Purge>>>>(r#"{"dry_rn": true}"#), meant("dry_rn", "dry_run"));
}

#[test]
fn the_keys_of_a_map_are_data() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    struct Labelled {
        label: Option<String>,
        #[serde(flatten)]
        rest: BTreeMap<String, u8>,
    }
    assert_eq!(strict(r#"{"x": {"X": 1}}"#), Ok(One { x: BTreeMap::from([("X".to_owned(), 1_u8)]) }));
    assert_eq!(strict(r#"{"x": {"X": 1}}"#), Ok(One { x: json!({"X": 1}) }));
    assert_eq!(strict(r#"{"labels": 1}"#), Ok(Labelled { label: None, rest: [("labels".into(), 1)].into() }));
    assert_eq!(decode::<Labelled>(r#"{"Label": 1}"#), meant("Label", "label"));
}

#[test]
fn an_alias_is_a_known_name() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    struct Aliased {
        #[serde(alias = "dryRun", alias = "simulate")]
        dry_run: Option<bool>,
        count: Option<u8>,
    }
    let aliased = || Aliased { dry_run: Some(true), count: None };
    assert_eq!(decode(r#"{"dryRun": true, "trace": 1}"#), Ok(aliased()));
    assert_eq!(decode(r#"{"dryRun": true}"#), Ok(Flat { inner: aliased() }));
    assert_eq!(decode(r#"{"dryRun": true}"#), Ok(Flat { inner: Some(aliased()) }));
    assert_eq!(strict(r#"{"simulate": true}"#), Ok(Flat { inner: aliased() }));
    assert_eq!(read::<Vec<Aliased>>(r#"[{"dryRun": true}, {"DryRun": true}]"#), meant("x[1].DryRun", "dry_run"));
    assert!(decode::<Aliased>(r#"{"count": -1, "dryRun": true}"#).unwrap_err().starts_with("count: "));
}

#[test]
fn a_strict_decoding_refuses_every_unknown_name() {
    assert_eq!(strict(r#"{"dry_run": true}"#), Ok(DRY));
    let refusal = "x[0].y: unknown name; the names here are `dry_run`, `id`, `x`, `line1`";
    assert_eq!(strict::<One<Vec<Purge>>>(r#"{"x": [{"y": 1}]}"#), Err(refusal.into()));
    assert_eq!(strict::<()>(r#"{"y": 1}"#), Err("y: unknown name; there are no arguments".into()));
}

fn foreign() -> mcp_core::json::JsonObject {
    let variant = |tag, name: &str| json!({"type": "object", "properties": {"op": {"const": tag}, name: {}}});
    object(json!({
        "type": "object",
        "allOf": [{"properties": {"dryRun": {"type": "boolean"}}}],
        "properties": {
            "steps": {"type": "array", "items": {"oneOf": [{"$ref": "#/$defs/Move"}, {"$ref": "#/$defs/Copy"}]}},
            "next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]},
            "loop": {"$ref": "#/properties/loop"},
        },
        "$defs": {"Move": variant("move", "toPath"), "Copy": variant("copy", "keepMode")},
    }))
}

#[test]
fn a_foreign_schema_is_followed_through_its_references() {
    let check = |text| check_spelling(&foreign(), text).map_err(|error| error.to_string());
    assert_eq!(check(r#"{"next": {"dry_run": true}}"#), meant("next.dry_run", "dryRun"));
    assert_eq!(check(r#"{"steps": [{"to_path": 1, "op": "move"}]}"#), meant("steps[0].to_path", "toPath"));
    assert_eq!(check(r#"{"steps": [{"to_path": 1, "op": "copy"}], "loop": {"a": 1}}"#), Ok(()));
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn text_that_is_not_json_has_only_the_misspellings_that_are_in_it(
        pieces in prop::collection::vec(
            prop::sample::select(
                &["{", "}", "[", "]", "\"", "\\", ":", ",", "é", "1", "\"next\"", "\"steps\"", "\"Next\""][..],
            ),
            0..30,
        ),
    ) {
        let text = format!("{{{}", pieces.concat());
        if let Err(error) = check_spelling(&foreign(), &text) {
            assert!(error.problem.starts_with("unknown name") && text.contains(['N', 'n', 's']), "{text}: {error}");
        }
    }
}
