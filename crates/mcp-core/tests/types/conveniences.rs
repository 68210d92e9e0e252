use mcp_core::types::*;
use mcp_core::{Error, Revision};
use serde_json::{Value, json};

use crate::{decode, encode};

#[test]
fn constructors_write_what_the_wire_expects() {
    let link = ResourceLink::new("file:///a", "a").with_size(3).with_annotations(Annotations::new().with_priority(1));
    assert_eq!(
        encode(&CallToolResult::new([link.into(), ContentBlock::image([1, 2], "image/png")])),
        json!({"content": [
            {"type": "resource_link", "uri": "file:///a", "name": "a", "size": 3, "annotations": {"priority": 1}},
            {"type": "image", "data": "AQI=", "mimeType": "image/png"},
        ]})
    );
}

#[test]
fn a_result_parses_from_structured_content_or_text() {
    let structured = |content: Value| CallToolResult::from_text("prose").with_structured_content(content);
    assert_eq!(structured(json!([1, 2])).parse::<Vec<u8>>().unwrap(), [1, 2]);
    assert_eq!(structured(json!({"result": [1, 2]})).parse::<Vec<u8>>().unwrap(), [1, 2]);
    assert!(matches!(structured(json!({"result": 1, "more": 2})).parse::<u8>(), Err(Error::Decode(_))));

    assert_eq!(CallToolResult::from_text("42").parse::<u8>().unwrap(), 42);
    for text in ["42", "prose", "\"quoted\"", "{}"] {
        assert_eq!(CallToolResult::from_text(text).parse::<String>().unwrap(), text);
    }
    assert!(matches!(CallToolResult::error("no").parse::<String>(), Err(Error::Tool(result)) if result.text() == "no"));
}

#[test]
fn an_empty_elicitation_capability_means_forms() {
    let modes = |capabilities: Value| {
        let capabilities: ClientCapabilities = decode(&capabilities).unwrap();
        (capabilities.supports_form(), capabilities.supports_url())
    };
    assert_eq!(modes(json!({})), (false, false));
    assert_eq!(modes(json!({"elicitation": {}})), (true, false));
    assert_eq!(modes(json!({"elicitation": {"url": {}}})), (false, true));
    assert_eq!(modes(json!({"elicitation": {"form": {}, "url": {}}})), (true, true));
}

#[test]
fn levels_order_by_severity() {
    let levels = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
    assert!(levels.map(LoggingLevel::from).is_sorted_by(|less, more| less < more));
}

#[test]
fn methods_know_their_revisions() {
    assert_eq!(method::Ping::REVISIONS, Revision::V2024_11_05..=Revision::V2025_11_25);
    assert_eq!(method::Elicit::REVISIONS, Revision::V2025_06_18..=Revision::LATEST);
    assert_eq!(method::Discover::REVISIONS, Revision::V2026_07_28..=Revision::LATEST);
}

#[test]
fn bytes_of_any_length_come_back() {
    for length in (0..100).chain([10_000]) {
        let bytes = Vec::from_iter((0..=255).rev().cycle().take(length));
        let ContentBlock::Image(image) = ContentBlock::image(&bytes, "image/png") else { panic!("not an image") };
        assert_eq!(image.to_bytes(), Ok(bytes));
    }
    assert_eq!(BlobResourceContents::new("a:b", "AP8").to_bytes(), Ok(vec![0, 255]));
    assert_eq!(BlobResourceContents::new("a:b", "AP8A\r\n/w==\n").to_bytes(), Ok(vec![0, 255, 0, 255]));
    assert_eq!(AudioContent::new("?", "audio/wav").to_bytes().unwrap_err().path, "data");
}
