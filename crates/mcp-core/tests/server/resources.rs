use std::borrow::Cow;
use std::sync::Arc;

use mcp_core::server::{NoArguments, ResourceOutput, ServerResource};
use serde_json::json;

use crate::peer::*;

fn returning<T: ResourceOutput<M>, M>(uri: &str, value: fn() -> T) -> ServerResource {
    ServerResource::new(uri, "resource", move |_: NoArguments, _| async move { Ok(value()) })
}

#[tokio::test]
async fn a_variable_cannot_lead_out_of_a_folder_unless_that_is_allowed() {
    let templates = ["file:///{+path}{?find}", "one://{name}", "list://root{/parts*}"];
    let resources = templates.map(|template| returning(template, || "read"));
    let mut guarded = Peer::new(&server_of(resources.clone()), MODERN).await;
    let mut open = Peer::new(&server_of(resources.map(|resource| resource.allow_any_path(true))), MODERN).await;
    for uri in [
        "file:///../secret",
        "file:///a/%2E%2e/%2e./secret",
        "file:////etc/secret",
        "one://..",
        "one://%5B%22..%22%5D",
        "one://..%2Fsecret",
        "one://%2Fetc%2Fsecret",
        "list://root/a/../../secret",
        "list://root/a/%2Fetc",
        "list://root//etc",
    ] {
        assert_error(&guarded.request("resources/read", json!({ "uri": uri })).await, -32602, "allow_any_path");
        assert_eq!(
            open.request("resources/read", json!({ "uri": uri })).await["result"]["contents"][0]["text"],
            "read"
        );
    }
    for uri in ["file:///a/./b..c/.d/?find=../x", "one://main..next", "one://a%2Fb", "list://root/a/", "list://root/"] {
        let response = guarded.request("resources/read", json!({ "uri": uri })).await;
        assert_eq!(response["result"]["contents"][0]["text"], "read", "{response}");
    }
}

#[tokio::test]
async fn bytes_are_a_blob_whatever_holds_them() {
    const BYTES: &[u8] = &[0, 255];
    let server = server_of([
        returning("a://0", || BYTES),
        returning("a://1", || Some(BYTES.to_vec())),
        returning("a://2", || Box::<[u8]>::from(BYTES)),
        returning("a://3", || Arc::<[u8]>::from(BYTES)),
        returning("a://4", || Arc::new(BYTES.to_vec())),
        returning("a://5", || Some(Cow::Borrowed(BYTES))),
        returning("a://none", || None::<Vec<u8>>),
    ]);
    let mut peer = Peer::new(&server, MODERN).await;
    for uri in (0..6).map(|n| format!("a://{n}")) {
        let blob = json!([{"uri": uri, "blob": "AP8=", "mimeType": "application/octet-stream"}]);
        assert_eq!(peer.request("resources/read", json!({ "uri": uri })).await["result"]["contents"], blob);
    }
    assert_error(&peer.request("resources/read", json!({"uri": "a://none"})).await, -32602, "Resource not found");
}
