//! A server's forms and URLs, asked at the terminal.

use std::collections::HashMap;

use mcp_core::BoxError;
use mcp_core::json::JsonObject;
use mcp_core::schema::Checker;
use mcp_core::types::{ElicitAction, ElicitFormParams, ElicitParams, ElicitResult, ElicitUrlParams};
use serde_json::{Value, json};
use url::Url;

use crate::output::{line, note};
use crate::show::{indented, plain};
use crate::terminal::{Dialogue, yes_or_no};

/// `asker` is the server as the user named it, which the server cannot choose. Ctrl-D dismisses the question.
pub(crate) async fn answer(asker: String, request: ElicitParams) -> Result<ElicitResult, BoxError> {
    let mut dialogue = Dialogue::open().await;
    let introduce = |message: &str| note(format!("{asker} asks:\n{}", indented(message)));
    let answer = match request {
        ElicitParams::Form(form) => {
            introduce(&form.message);
            fill(&mut dialogue, &form).await
        }
        ElicitParams::Url(page) => {
            introduce(&page.message);
            visit(&mut dialogue, &page).await
        }
        _ => None,
    };
    Ok(answer.unwrap_or_else(ElicitResult::cancel))
}

async fn visit(dialogue: &mut Dialogue, page: &ElicitUrlParams) -> Option<ElicitResult> {
    // Parsing shows a look-alike host in Punycode. Another scheme could start any program.
    let Some(url) = Url::parse(&page.url).ok().filter(|url| matches!(url.scheme(), "http" | "https")) else {
        note(format!("Declined: {} is not a web address.", line(&page.url)));
        return Some(ElicitResult::decline());
    };
    note(format!("  {url}"));
    if url.host_str()?.split('.').any(|label| label.starts_with("xn--")) {
        note("This host's name has letters from outside ASCII, and may imitate another.");
    }
    if !dialogue.confirm(&format!("Open this page of {}?", url.host_str()?)).await? {
        return Some(ElicitResult::decline());
    }
    std::thread::spawn(move || {
        if let Err(error) = webbrowser::open(url.as_str()) {
            note(format!("\nOpen it yourself: {error}"));
        }
    });
    dialogue.ask("Press Enter when you have finished there.").await?;
    Some(ElicitResult::new(ElicitAction::Accept))
}

async fn fill(dialogue: &mut Dialogue, form: &ElicitFormParams) -> Option<ElicitResult> {
    let schema = json!(form.requested_schema);
    let required = |name: &str| schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
    let properties = schema["properties"].as_object().into_iter().flatten();
    let fields: Vec<_> = properties.map(|(name, schema)| Field { name, schema, required: required(name) }).collect();
    loop {
        if !dialogue.confirm(if fields.is_empty() { "Accept?" } else { "Answer?" }).await? {
            return Some(ElicitResult::decline());
        }
        let mut content = JsonObject::new();
        for field in &fields {
            content.extend(field.ask(dialogue).await?.map(|value| (field.name.to_owned(), value)));
        }
        if fields.is_empty() || dialogue.confirm(&format!("Send {}?", json!(content))).await? {
            return Some(ElicitResult::new(ElicitAction::Accept).with_content(content));
        }
    }
}

struct Field<'a> {
    name: &'a str,
    schema: &'a Value,
    required: bool,
}

impl Field<'_> {
    /// Asks until the answer fits. The inner `None` is a field that was left out.
    async fn ask(&self, dialogue: &mut Dialogue) -> Option<Option<Value>> {
        if let Some(description) = self.schema["description"].as_str() {
            note(indented(description));
        }
        for (index, (_, title)) in self.choices().iter().enumerate() {
            note(format!("  {}) {}", index + 1, line(title)));
        }
        loop {
            match self.read(&dialogue.ask(&self.prompt()).await?) {
                Ok(value) => return Some(value),
                Err(problem) => note(format!("  {}", line(problem))),
            }
        }
    }

    fn prompt(&self) -> String {
        let hint = match self.kind() {
            "boolean" => Some("y/n"),
            "array" => Some("separated by commas"),
            kind @ ("integer" | "number") => Some(kind),
            _ => self.schema["format"].as_str().map(|format| match format {
                "date" => "such as 2026-01-31",
                "date-time" => "such as 2026-01-31T09:00:00Z",
                other => other,
            }),
        };
        let hints: Vec<_> = hint.into_iter().chain((!self.required).then_some("optional")).collect();
        let hints = if hints.is_empty() { String::new() } else { format!(" ({})", hints.join(", ")) };
        let default = self.default().map(|value| format!(" [{}]", self.title_of(value))).unwrap_or_default();
        format!("{}{hints}{default}:", self.schema["title"].as_str().unwrap_or(self.name))
    }

    fn read(&self, typed: &str) -> Result<Option<Value>, String> {
        if typed.trim().is_empty() {
            let value = self.default().cloned();
            return if value.is_none() && self.required { Err("An answer is required.".into()) } else { Ok(value) };
        }
        let value = match self.kind() {
            "boolean" => yes_or_no(typed).ok_or("Type y or n.")?.into(),
            "integer" | "number" => Value::Number(typed.trim().parse().map_err(|_| "Type a number, such as 1500.")?),
            "array" => typed.split(',').map(|item| self.choose(item.trim())).collect::<Result<_, _>>()?,
            _ => self.choose(typed)?,
        };
        if let Some(format) = self.schema["format"].as_str().filter(|format| !has_format(&value, format)) {
            return Err(format!("Type a valid {format}."));
        }
        // A schema that cannot be checked here is left to the server.
        if let Ok(checker) = Checker::for_schema(alone(self.schema)) {
            checker.check(&json!({ "answer": value })).map_err(|error| error.problem)?;
        }
        Ok(Some(value))
    }

    /// A choice by its number, value or title, or any text if there are no choices.
    fn choose(&self, typed: &str) -> Result<Value, String> {
        let (choices, word) = (self.choices(), typed.trim());
        if choices.is_empty() {
            return Ok(typed.into());
        }
        // A choice that is itself a number wins over a position.
        let named = choices.iter().find(|(value, title)| plain(value) == word || title == word);
        let chosen = named.or_else(|| choices.get(word.parse::<usize>().ok()?.checked_sub(1)?));
        chosen.map(|(value, _)| (*value).clone()).ok_or_else(|| format!("Type a number from 1 to {}.", choices.len()))
    }

    /// Each value with its title, in any of the protocol's spellings.
    fn choices(&self) -> Vec<(&Value, String)> {
        let schema = self.schema.get("items").unwrap_or(self.schema);
        let listed = |key| schema[key].as_array().into_iter().flatten();
        let plain_ones = listed("enum").enumerate().map(|(index, value)| (value, &schema["enumNames"][index]));
        let titled = listed("oneOf").chain(listed("anyOf")).filter_map(|one| Some((one.get("const")?, &one["title"])));
        plain_ones
            .chain(titled)
            .map(|(value, title)| (value, plain(if title.is_null() { value } else { title })))
            .collect()
    }

    fn title_of(&self, value: &Value) -> String {
        let titles: HashMap<_, _> = self.choices().into_iter().collect();
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter();
        values.map(|value| titles.get(value).cloned().unwrap_or_else(|| plain(value))).collect::<Vec<_>>().join(", ")
    }

    fn kind(&self) -> &str {
        self.schema["type"].as_str().unwrap_or("string")
    }

    fn default(&self) -> Option<&Value> {
        self.schema.get("default").filter(|value| !value.is_null())
    }
}

fn has_format(value: &Value, format: &str) -> bool {
    let validator = jsonschema::options().should_validate_formats(true).build(&json!({ "format": format }));
    validator.ok().is_none_or(|validator| validator.is_valid(value))
}

/// The schema of a form with this one field.
fn alone(field: &Value) -> JsonObject {
    JsonObject::from_iter([("type".into(), json!("object")), ("properties".into(), json!({ "answer": field }))])
}
