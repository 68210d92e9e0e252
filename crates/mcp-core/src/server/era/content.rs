//! Content that an older revision has no block for is sent in a block that it has.

use crate::Revision;
use crate::types::{BlobResourceContents, ContentBlock, EmbeddedResource, ResourceContents, TextContent};

pub(super) fn lower_content(block: &mut ContentBlock, revision: Revision) {
    *block = match block {
        ContentBlock::Audio(audio) if revision < Revision::V2025_03_26 => {
            let blob = BlobResourceContents::new("audio:content", std::mem::take(&mut audio.data));
            let mut embedded = EmbeddedResource::new(ResourceContents::Blob(blob.with_mime_type(&audio.mime_type)));
            embedded.annotations = audio.annotations.take();
            ContentBlock::Resource(embedded)
        }
        ContentBlock::ResourceLink(link) if revision < Revision::V2025_06_18 => {
            let description = link.description.as_ref().map(|text| format!("\n{text}")).unwrap_or_default();
            let mut text = TextContent::new(format!("{}: {}{description}", link.name, link.uri));
            text.annotations = link.annotations.take();
            ContentBlock::Text(text)
        }
        ContentBlock::Unknown(object) if !revision.is_modern() => {
            ContentBlock::text(serde_json::Value::Object(std::mem::take(object)).to_string())
        }
        _ => return,
    };
}
