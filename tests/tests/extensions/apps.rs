//! The checklist example in Chromium, and what we send against the extension's schema.

#[path = "../../../crates/mcp/examples/apps/checklist.rs"]
mod checklist;

use mcp::Revision;
use mcp::apps::{EXTENSION_ID, Permission};
use mcp::client::ClientExtension;
use mcp::json::JsonObject;
use mcp::prelude::*;
use mcp::server::ServerBuilder;
use mcp::types::ClientCapabilities;
use mcp_tests::{Program, free_address, tools};
use serde_json::Value;

async fn serve(builder: ServerBuilder) -> String {
    let server = HttpServer::bind("127.0.0.1:0", &builder.build().unwrap()).await.unwrap();
    let url = format!("http://{}/mcp", server.local_addr());
    tokio::spawn(server.run());
    url
}

/// Set `MCP_SCREENSHOT` to the path of a PNG file to see the page.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Node and Chromium"]
async fn the_checklist_works_through_the_official_bridge() {
    let page = free_address();
    let url = serve(checklist::builder().attach(HttpOptions::default().allow_origin(format!("http://{page}")))).await;
    let mut script = tools::node_script("tests/extensions/browser.mjs");
    script
        .args([&url, &page.port().to_string(), include_str!("host.mjs")])
        .arg(tools::command("chromium").get_program());
    Program::run(&mut script);

    let text_host = Client::builder("plain", "1.0.0").connect(url).await.unwrap();
    let shown = text_host.call("show_checklist", ()).await.unwrap().text();
    assert_eq!(shown, "Checklist:\n[ ] Write the notes\n[x] Tag the release\n[ ] Announce <b>1.0</b>");
}

#[tokio::test]
async fn a_stateless_server_remembers_that_a_legacy_host_shows_views() {
    let ask = ServerTool::new("ask", |_: NoArguments, ctx| async move { Ok(ctx.shows_views()) });
    let url = serve(Server::builder("views", "1.0.0").add(ask)).await;
    let bulky = JsonObject::from_iter([("com.example/bulky".into(), json!({"data": "x".repeat(10_000)}))]);
    for revision in [Revision::LATEST, Revision::V2025_11_25, Revision::V2025_06_18] {
        let host = || Client::builder("host", "1.0.0").revision(revision);
        let with_views =
            host().capabilities(ClientCapabilities::new().with_extensions(bulky.clone())).extension(ShowApps);
        for (host, expected) in [(with_views, "true"), (host(), "false")] {
            assert_eq!(host.connect(&*url).await.unwrap().call("ask", ()).await.unwrap().text(), expected);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Node"]
async fn all_that_we_send_fits_the_official_schema() {
    const ORIGIN: &str = "https://example.com";
    let view = View::new("<!doctype html>").connect_to(ORIGIN).load_from(ORIGIN).frame(ORIGIN).base_uri(ORIGIN);
    let permissions = [Permission::Camera, Permission::Microphone, Permission::Geolocation, Permission::ClipboardWrite];
    let view = permissions.into_iter().fold(view.domain("view.example.com").border(false), View::permission);
    let tool = ServerTool::new("tool", |_: NoArguments, _| async { Ok(()) }).ui("ui://all").model_only(true);
    let url = serve(checklist::builder().add(view.at("ui://all", "all")).add(tool)).await;
    let client = Client::builder("host", "1.0.0").extension(ShowApps).connect(url).await.unwrap();

    let print_schema = "console.log(JSON.stringify(require('@modelcontextprotocol/ext-apps/schema.json').$defs))";
    let schemas: Value = Program::run(tools::node().args(["--eval", print_schema])).parse().unwrap();
    let check = |name: &str, sent: &Value| {
        assert!(sent.is_object() && schemas[name]["additionalProperties"] == false, "{name}: {sent}");
        jsonschema::validate(&schemas[name], sent).unwrap();
    };
    for tool in client.list_tools().await.unwrap() {
        check("McpUiToolMeta", &tool.meta.unwrap()["ui"]);
    }
    for resource in client.list_resources().await.unwrap() {
        let read = json!(client.read_resource(&resource.uri).await.unwrap());
        check("McpUiResourceMeta", &read["contents"][0]["_meta"]["ui"]);
        assert_eq!(read["contents"][0]["_meta"], json!(resource.meta));
    }
    let mut declared = ClientCapabilities::new();
    ShowApps.declare(&mut declared, Revision::LATEST);
    check("McpUiClientCapabilities", &json!(declared.extension(EXTENSION_ID)));
}
