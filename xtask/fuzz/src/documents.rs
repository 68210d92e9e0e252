//! What the extensions read.

use mcp::ai::Format;
use mcp::skills::Skills;
use serde_json::Value;

/// A `SKILL.md` is served only under its folder's name.
pub fn frontmatter(data: &[u8]) {
    if let Ok(skills) = Skills::from_files([("greet/SKILL.md", data)]) {
        assert_eq!(skills.entries().map(|skill| skill.name()).collect::<Vec<_>>(), ["greet"]);
    }
}

/// A model provider's JSON, read as each thing in each format, and written again.
pub fn provider(data: &[u8]) {
    let Ok(value) = serde_json::from_slice::<Value>(data) else { return };
    for format in [Format::OpenAiChat, Format::OpenAiResponses, Format::Anthropic, Format::Gemini] {
        let items = format.turn(&value).unwrap_or_else(|_| vec![value.clone()]);
        _ = format.read_tools(&items).map(|tools| format.write_tools(&tools));
        _ = format.read_calls(&items).map(|calls| format.write_calls(&calls));
        _ = format.read_replies(&items).map(|replies| format.write_replies(&replies));
    }
}
