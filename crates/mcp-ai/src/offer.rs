//! A tool as a model sees it, and the way back to its own names.

use std::collections::{HashMap, HashSet};

use mcp_core::json::JsonObject;
use mcp_core::schema::{self, SchemaError};
use mcp_core::types::Tool;
use serde_json::Value;

use crate::names;

pub(crate) struct Offer {
    /// With a name and a schema that every provider accepts.
    pub tool: Tool,
    pub own_name: String,
    /// The tool's own name for each argument that had to be renamed.
    pub own_arguments: HashMap<String, String>,
}

impl Offer {
    pub(crate) fn new(label: &str, own: &Tool, is_taken: impl Fn(&str) -> bool) -> Result<Self, SchemaError> {
        let input_schema = schema::portable_input_schema(&own.input_schema)?;
        let mut tool = own.clone();
        tool.name = names::of_tool(label, &own.name, is_taken);
        tool.input_schema = input_schema;
        let own_arguments = rename_arguments(&mut tool.input_schema);
        Ok(Self { tool, own_name: own.name.clone(), own_arguments })
    }

    /// The model's arguments, under the names that the tool knows.
    pub(crate) fn restore(&self, arguments: JsonObject) -> JsonObject {
        let own = |name: String| self.own_arguments.get(&name).cloned().unwrap_or(name);
        arguments.into_iter().map(|(name, value)| (own(name), value)).collect()
    }
}

fn rename_arguments(schema: &mut JsonObject) -> HashMap<String, String> {
    let Value::Object(properties) = schema["properties"].take() else { unreachable!("a portable schema has them") };
    let (mut offered, mut new_names) = (JsonObject::new(), HashMap::new());
    for (own, property) in &properties {
        let is_taken = |name: &str| name != own && (properties.contains_key(name) || offered.contains_key(name));
        let name = names::of_argument(own, is_taken);
        new_names.extend((name != *own).then(|| (own.clone(), name.clone())));
        offered.insert(name, property.clone());
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        let names = required.iter().filter_map(Value::as_str).map(|own| new_names.get(own).map_or(own, String::as_str));
        // Gemini refuses a name that is required but not defined, and JSON Schema one that is repeated.
        let mut seen = HashSet::new();
        *required = names.filter(|name| offered.contains_key(*name) && seen.insert(*name)).map(Value::from).collect();
    }
    schema["properties"] = offered.into();
    new_names.into_iter().map(|(own, new)| (new, own)).collect()
}
