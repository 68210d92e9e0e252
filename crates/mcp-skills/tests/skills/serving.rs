//! Listing, getting and reading.

use futures_util::StreamExt;
use mcp_core::Revision;
use mcp_core::client::Client;
use mcp_core::jsonrpc::{ErrorCode, Message, Request};
use mcp_core::server::Caller;
use mcp_skills::Manifest;
use mcp_skills::{Mismatch, SkillError, Skills, SkillsClient};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::{builder, connect, skill_md, write};

async fn children(client: &Client, uri: &str) -> Vec<String> {
    let children = client.read_directory(uri).await.unwrap().into_iter();
    children.map(|child| format!("{} {}", child.uri, child.mime_type.unwrap())).collect()
}

fn is_invalid_params<T>(outcome: Result<T, SkillError>) -> bool {
    matches!(outcome, Err(SkillError::Request(error)) if error.code() == Some(ErrorCode::INVALID_PARAMS))
}

#[tokio::test]
async fn every_revision_lists_gets_and_reads_across_pages() {
    let folder = tempdir().unwrap();
    write(folder.path(), "team/refunds/SKILL.md", skill_md("refunds"));
    write(folder.path(), "team/refunds/forms/año {1} 100%.txt", "abc");
    write(folder.path(), "team/refunds/logo.png", b"\x89PNG\xff");
    write(folder.path(), "team/refunds/appeals/SKILL.md", skill_md("appeals"));
    write(folder.path(), "team/refunds-eu/SKILL.md", skill_md("refunds-eu"));
    std::fs::create_dir(folder.path().join("team/refunds/empty")).unwrap();
    let skills = Skills::from_folder(folder.path()).unwrap();
    let server = builder().limits(|limits| limits.page_size = 2).extension(skills).build().unwrap();

    for revision in Revision::ALL {
        let client = connect(&server, *revision).await;
        let listed = client.list_skills().await.unwrap();
        assert_eq!(listed.iter().map(|skill| skill.name()).collect::<Vec<_>>(), ["refunds-eu", "refunds", "appeals"]);
        let entry = client.get_skill("skill://team/refunds/SKILL.md").await.unwrap();
        assert_eq!(entry, listed[1]);
        let Manifest::Files(files) = &entry.resources else { panic!("{entry:?}") };
        assert_eq!(
            json!(files[2]),
            json!({
                "uri": "skill://team/refunds/forms/a%C3%B1o%20%7B1%7D%20100%25.txt",
                "digest": "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
                "size": 3,
            })
        );

        let skill = client.load_skill(&entry).await.unwrap();
        let paths = ["SKILL.md", "appeals/SKILL.md", "forms/año {1} 100%.txt", "logo.png"];
        assert_eq!(skill.files().collect::<Vec<_>>(), paths);
        assert_eq!(*skill.read("./forms/año {1} 100%.txt").await.unwrap(), *b"abc");
        assert_eq!(*skill.read("forms/../logo.png").await.unwrap(), *b"\x89PNG\xff");

        let expected = [
            "skill://team/refunds/SKILL.md text/markdown",
            "skill://team/refunds/appeals inode/directory",
            "skill://team/refunds/empty inode/directory",
            "skill://team/refunds/forms inode/directory",
            "skill://team/refunds/logo.png image/png",
        ];
        assert_eq!(children(&client, "skill://team/refunds").await, expected);
        assert_eq!(children(&client, "skill://team").await.len(), 2);
        assert!(children(&client, "skill://team/refunds/empty").await.is_empty());
        assert!(is_invalid_params(client.read_directory("skill://team/refunds/logo.png").await));
        assert!(is_invalid_params(client.get_skill("skill://team/refunds/logo.png").await));
    }
}

#[tokio::test]
async fn a_replaced_skill_must_be_fetched_again() {
    let version = |text: &str| Skills::from_files([("a/SKILL.md", &*skill_md("a")), ("a/data.txt", text)]).unwrap();
    let server = builder().extension(version("one")).build().unwrap();
    let client = connect(&server, Revision::LATEST).await;
    let old = client.load_skill(&client.list_skills().await.unwrap()[0]).await.unwrap();

    version("two").replace_on(&server).await.unwrap();
    assert!(matches!(old.read("data.txt").await, Err(SkillError::Changed { mismatch: Mismatch::Digest, .. })));
    let new = client.load_skill(&client.get_skill(&old.entry().uri).await.unwrap()).await.unwrap();
    assert_eq!(*new.read("data.txt").await.unwrap(), *b"two");
}

#[tokio::test]
async fn a_filter_hides_a_skill_from_every_method() {
    let skills = Skills::from_files(["open", "hidden"].map(|name| (format!("x/{name}/SKILL.md"), skill_md(name))));
    let server = builder().extension(skills.unwrap()).filter(|_, primitive| !primitive.key().contains("hidden"));
    let client = connect(&server.build().unwrap(), Revision::LATEST).await;
    assert_eq!(client.list_skills().await.unwrap().len(), 1);
    assert_eq!(children(&client, "skill://x").await, ["skill://x/open inode/directory"]);
    assert!(is_invalid_params(client.get_skill("skill://x/hidden/SKILL.md").await));
    assert!(is_invalid_params(client.read_directory("skill://x/hidden").await));
}

#[tokio::test]
async fn a_scope_guards_every_method() {
    let skills = Skills::from_files([("a/SKILL.md", skill_md("a"))]).unwrap().scope("skills:read");
    let server = builder().extension(skills).build().unwrap();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let file = "skill://a/SKILL.md";
    for (method, uri) in
        [("skills/list", ""), ("skills/get", file), ("resources/read", file), ("resources/directory/read", "skill://a")]
    {
        let request = Request::new(1, method, &json!({"uri": uri, "_meta": meta})).unwrap();
        let reply = server.dispatch(Message::Request(request), Caller::default()).next().await.unwrap();
        let reply: Value = serde_json::from_slice(&reply.into_frame().into_bytes()).unwrap();
        assert_eq!(reply["error"]["data"]["requiredScopes"], json!(["skills:read"]), "{method}");
    }
}
