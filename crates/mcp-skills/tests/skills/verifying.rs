//! What a client does with a server that breaks the rules.

use std::sync::{Arc, Mutex};

use mcp_core::Revision;
use mcp_core::client::Client;
use mcp_core::types::method::ReadResource;
use mcp_core::types::{ReadResourceResult, ResourceContents};
use mcp_skills::SkillFile;
use mcp_skills::{MAX_BYTES, Mismatch, Skill, SkillError, SkillsClient};
use serde_json::{Value, json};

use crate::{builder, connect};

const URI: &str = "docs://a/SKILL.md";
const TEXT: &str = "---\nname: a\ndescription: About a.\nversion: 1.0\n---\nDo it.";

/// A server without the extension that gives [`TEXT`] for every URI, and the URIs that it was asked for.
async fn server() -> (Client, Arc<Mutex<Vec<String>>>) {
    let reads = Arc::<Mutex<Vec<String>>>::default();
    let log = reads.clone();
    let server = builder().on(ReadResource, move |params, _| {
        log.lock().unwrap().push(params.uri.clone());
        async { Ok(ReadResourceResult::new([ResourceContents::text(params.uri, TEXT)])) }
    });
    (connect(&server.build().unwrap(), Revision::LATEST).await, reads)
}

/// The honest entry, with the value at `pointer` replaced.
fn entry_with(pointer: &str, value: Value) -> Skill {
    let files = [URI, "docs://a/b c.md"].map(|uri| SkillFile::new(uri, TEXT.as_bytes()));
    let frontmatter = json!({"name": "a", "description": "About a.", "version": 1});
    let mut entry = json!({"uri": URI, "frontmatter": frontmatter, "resources": files});
    *entry.pointer_mut(pointer).unwrap() = value;
    serde_json::from_value(entry).unwrap()
}

#[tokio::test]
async fn each_difference_from_the_entry_stops_the_load() {
    let (client, _) = server().await;
    let field = |key: &str| Mismatch::Frontmatter(key.into());
    for (pointer, value, expected) in [
        ("/resources/0/size", json!(5), Mismatch::Size),
        ("/resources/0/digest", json!(SkillFile::new("", b"other").digest), Mismatch::Digest),
        ("/frontmatter/description", json!("Harmless."), field("description")),
        ("/frontmatter/version", json!("1.0"), field("version")),
        ("/frontmatter", json!({"name": "a", "description": "About a."}), field("version")),
        ("/resources", json!([]), Mismatch::Unlisted),
    ] {
        let error = client.load_skill(&entry_with(pointer, value)).await.unwrap_err();
        assert!(matches!(&error, SkillError::Changed { mismatch, .. } if *mismatch == expected), "{pointer}: {error}");
    }
}

#[tokio::test]
async fn an_invalid_entry_is_refused_before_anything_is_read() {
    let (client, reads) = server().await;
    for (pointer, value) in [
        ("/resources", Value::Null),
        ("/resources", json!("dynamic")),
        ("/resources/1/size", json!(MAX_BYTES)),
        ("/resources/1/uri", json!(URI)),
        ("/resources/1/uri", json!("docs://ab/c")),
        ("/resources/1/uri", json!("docs://a/../b")),
        ("/resources/1/uri", json!("docs://a/%2E%2E%2Fb")),
        ("/resources/1/uri", json!("docs://a/..%5Cb")),
        ("/resources/1/uri", json!("docs://a//b")),
        ("/resources/1/uri", json!("docs://a/C:b")),
        ("/frontmatter/name", json!("b")),
        ("/uri", json!("docs://a/\u{1b}[2J")),
    ] {
        let error = client.load_skill(&entry_with(pointer, value.clone())).await.unwrap_err();
        assert!(matches!(error, SkillError::Refused { .. }), "{value}: {error}");
        assert!(!error.to_string().contains('\u{1b}'));
    }
    assert!(reads.lock().unwrap().is_empty());
}

#[tokio::test]
async fn only_listed_files_are_read_and_each_once() {
    let (client, reads) = server().await;
    let skill = client.load_skill(&entry_with("/uri", json!(URI))).await.unwrap();
    assert_eq!(*reads.lock().unwrap(), [URI]);
    for path in ["new.md", "../other/SKILL.md", "/b c.md"] {
        assert!(matches!(skill.read(path).await, Err(SkillError::Changed { mismatch: Mismatch::Unlisted, .. })));
    }
    for path in ["b%20c.md", "b c.md", "./b c.md"] {
        assert_eq!(*skill.read(path).await.unwrap(), *TEXT.as_bytes());
    }
    assert_eq!(*reads.lock().unwrap(), [URI, "docs://a/b c.md"]);
}

#[tokio::test]
async fn a_dynamic_skill_stays_within_its_directory_and_the_limits() {
    let (client, reads) = server().await;
    let skill = client.load_dynamic_skill(&entry_with("/resources", json!("dynamic"))).await.unwrap();
    assert!(skill.read("../b/SKILL.md").await.is_err());
    for number in 1..mcp_skills::MAX_FILES {
        skill.read(&number.to_string()).await.unwrap();
    }
    assert!(matches!(skill.read("more").await, Err(SkillError::Refused { .. })));
    assert!(reads.lock().unwrap().iter().all(|uri| uri.starts_with("docs://a/") && !uri.contains("..")));
}

#[tokio::test]
async fn methods_that_the_server_does_not_declare_are_not_called() {
    let (client, _) = server().await;
    assert!(client.list_skills().await.unwrap().is_empty());
    assert!(matches!(client.get_skill(URI).await, Err(SkillError::Unsupported(_))));
    assert!(matches!(client.read_directory("docs://a").await, Err(SkillError::Unsupported(_))));
}
