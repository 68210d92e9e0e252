//! Generated command lines, variables and env files. Each run of the program is given many values.

use std::fs;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Map, Value, json};

use self::support::{any_json, seeded};
use crate::rig::{Outcome, Running, User};
use crate::shop::Shop;

#[path = "../../../mcp-core/tests/support/generated.rs"]
mod support;

/// Rich in what these parsers treat specially.
fn text() -> impl Strategy<Value = String> {
    let pieces =
        ["a", "1", " ", "\n", "\"", "'", "\\", "#", "\"#", "=", ":", ":-", "$", "${", "${userHome}", "}", "~", "é"];
    vec(select(pieces.to_vec()), 0..6).prop_map(|pieces| pieces.concat())
}

/// A value, and one of the ways to write it in an env file.
fn setting() -> impl Strategy<Value = (String, String)> {
    let without = |letters: &'static [char]| text().prop_map(move |text| text.replace(letters, ""));
    prop_oneof![
        without(&['\n', ' ', '"', '\'']).prop_map(|value| (value.clone(), value)),
        without(&['\n', '\'']).prop_map(|value| (format!("'{value}'"), value)),
        without(&['\\']).prop_map(|value| (json!(value).to_string(), value)),
    ]
}

/// Starts a server that only records `words`, as `sh` expands them. `value` is the input `id` and the variable `SET`.
fn start(user: &User, words: &str, arguments: &[String], value: &str) -> Outcome {
    user.write("record.sh", &format!(r#"printf '%s\0' {words} > record"#));
    let arguments = [&["record.sh".to_owned()], arguments].concat();
    let entry = json!({"command": "sh", "args": arguments, "envFile": ".env"});
    user.write("mcp.json", &json!({"servers": {"it": entry}}).to_string());
    let mut command = user.command(&["info", "it", "-c", "mcp.json", "--input", &format!("id={value}")]);
    Running::start(command.env("SET", value).env_remove("UNSET")).finish()
}

fn recorded(user: &User) -> Vec<String> {
    fs::read_to_string(user.project().join("record")).unwrap().split_terminator('\0').map(String::from).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 100, ..seeded(8) })]

    #[test]
    fn words_arrive_as_text_and_json_as_itself(values in vec((text(), any_json()), 40)) {
        let (shop, mut words, mut expected) = (Shop::open(), Vec::new(), Map::new());
        for (n, (text, json)) in values.into_iter().enumerate() {
            words.extend([format!("a{n}={text}"), format!("b{n}:={json}"), json!({format!("c{n}"): json}).to_string()]);
            expected.extend([(format!("a{n}"), text.into()), (format!("b{n}"), json.clone()), (format!("c{n}"), json)]);
        }
        let line: Vec<_> = ["call", &shop.url, "echo"].into_iter().chain(words.iter().map(String::as_str)).collect();
        let sent: Value = User::new().json(&line)["content"][0]["text"].as_str().unwrap().parse().unwrap();
        assert_eq!(sent, Value::Object(expected));
    }

    #[test]
    fn an_env_file_gives_each_value_whole(
        lines in vec((select(&["", "export ", "  "][..]), setting(), select(&["\n", "\r\n", " # a\n\n"][..])), 100),
    ) {
        let (user, mut file, mut words, mut expected) = (User::new(), String::new(), String::new(), Vec::new());
        for (n, (before, (written, value), after)) in lines.into_iter().enumerate() {
            file += &format!("{before}V{n}={written}{after}");
            words += &format!(r#" "$V{n}""#);
            expected.push(value);
        }
        user.write(".env", &file);
        start(&user, &words, &[], "");
        assert_eq!(recorded(&user), expected);
    }

    #[test]
    fn a_variable_is_expanded_once_in_any_place(value in text(), places in vec((text(), 0..4_usize, text()), 50)) {
        let literal = |text: &str| format!("<{}>", text.replace("${", "$ {"));
        let (user, variables) = (User::new(), ["${input:id}", "${env:SET}", "${SET}", "${UNSET:-}${SET:-}"]);
        let around = |middle: &dyn Fn(usize) -> String| -> Vec<_> {
            places.iter().map(|(before, which, after)| literal(before) + &middle(*which) + &literal(after)).collect()
        };
        user.write(".env", "");
        start(&user, r#""$@""#, &around(&|which| variables[which].into()), &value);
        assert_eq!(recorded(&user), around(&|_| value.clone()));
    }

    #[test]
    fn any_text_is_taken_or_named_as_a_mistake(texts in vec(text(), 4)) {
        let user = User::new();
        for (file, arguments) in [(format!("V={}", texts[0]), &[][..]), (String::new(), &texts[..])] {
            user.write(".env", &file);
            let outcome = start(&user, "", arguments, "");
            assert!(outcome.code == 4 || outcome.code == 2 && outcome.err.contains("mcp.json"), "{outcome:?}");
        }
    }
}
