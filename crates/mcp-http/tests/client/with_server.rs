use mcp_core::Revision;
use mcp_core::client::Change;
use mcp_core::server::{Context, Server, ServerTool};
use mcp_core::types::{ElicitResult, SubscriptionFilter, Tool};
use mcp_http::client::{HttpClient, HttpTransport, reqwest};
use mcp_http::server::{HttpOptions, HttpServer};
use serde_json::{Value, json};

use crate::mock::{builder, patiently};

/// Gives the origin of a server whose one tool needs a header and a confirmation.
async fn serve(options: HttpOptions) -> (Server, String) {
    let object =
        |name: &str, field| json!({"type": "object", "properties": {name: field}}).as_object().unwrap().clone();
    let tool = Tool::new("refund", object("region", json!({"type": "string", "x-mcp-header": "Region"})));
    let refund = ServerTool::from_schema(tool, move |arguments: Value, ctx: Context| async move {
        let answer: Value = ctx.elicit_schema("confirm", "Sure?", object("ok", json!({"type": "boolean"}))).await?;
        Ok(format!("{} {}", arguments["region"], answer["ok"]))
    });
    let server = Server::builder("orders", "1.0.0").add(refund).attach(options).build().unwrap();
    let listener = HttpServer::bind("127.0.0.1:0", &server).await.unwrap();
    let origin = format!("http://{}", listener.local_addr());
    tokio::spawn(listener.run());
    (server, origin)
}

#[tokio::test(start_paused = true)]
#[expect(deprecated, reason = "HTTP+SSE must still work")]
async fn one_program_works_with_every_kind_of_endpoint_in_both_versions_of_http() {
    tokio::spawn(crate::clock::tick());
    let (modern, legacy, options) = (Revision::LATEST, Revision::LATEST_LEGACY, HttpOptions::default);
    let endpoints = [
        (options(), "/mcp", modern, true),
        (options(), "/mcp", legacy, false),
        (options().sessions(true), "/mcp", legacy, true),
        (options().legacy_sse(true), "/mcp/sse", legacy, true),
    ];
    let pools = [reqwest::Client::builder().http1_only(), reqwest::Client::builder().http2_prior_knowledge()];
    let pools = pools.map(|pool| HttpClient::new(pool).unwrap());
    for (pool, (options, path, revision, has_changes)) in
        pools.iter().flat_map(|pool| endpoints.clone().map(|it| (pool, it)))
    {
        let (server, origin) = serve(options).await;
        let client =
            builder().revision(revision).on_elicit(|_| async { Ok(ElicitResult::accept(json!({"ok": true}))?) });
        let client = client.connect(HttpTransport::new(origin + path).unwrap().client(pool.clone())).await.unwrap();
        let result = client.call("refund", json!({"region": "süd"})).await.unwrap();
        assert_eq!(result.text(), r#""süd" true"#, "{path} {revision}");

        let mut changes = client.listen(SubscriptionFilter::default().with_tools_list_changed(true)).await.unwrap();
        server.add(ServerTool::new("new", |_: mcp_core::server::NoArguments, _| async { Ok("") })).await.unwrap();
        let change = patiently(changes.next()).await.transpose().unwrap();
        assert_eq!(change, has_changes.then_some(Change::Tools), "{path} {revision}");
        assert_eq!(client.list_tools().await.unwrap().len(), 2);
        client.close().await;
    }
}
