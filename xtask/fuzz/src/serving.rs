//! A whole server, in memory. This reaches the parsers that have no entry point of their own.

use std::io::Cursor;
use std::sync::LazyLock;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use http::{Request, StatusCode};
use mcp::http::server::Endpoint;
use mcp::prelude::*;
use mcp::transport::Lines;
use tokio::io::AsyncReadExt;
use tower::ServiceExt;

use crate::schemas::Arguments;
use crate::{block_on, is_json};

#[derive(serde::Deserialize, JsonSchema)]
struct Item {
    id: u32,
}

static SERVER: LazyLock<Server> = LazyLock::new(|| {
    let echo = ServerTool::new("echo", |arguments: Arguments, _| async move { Ok(format!("{arguments:?}")) });
    let ask =
        ServerTool::new("ask", |_: NoArguments, ctx| async move { Ok(ctx.elicit::<Item>("which", "?").await?.id) });
    let item = ServerResource::new("item://{id}", "item", |Item { id }, _| async move { Ok(id.to_string()) });
    Server::builder("fuzz", "1").add([echo, ask]).add(item).limits(|limits| limits.page_size = 1).build().unwrap()
});

/// Whatever comes in, the server ends with its input, and writes only lines of JSON.
pub fn stdio(data: &[u8]) {
    let output = block_on(async {
        let mut output = Vec::new();
        let (writer, mut reader) = tokio::io::duplex(1 << 16);
        let serving = SERVER.serve(Lines::new(Cursor::new(data.to_vec()), writer));
        let both = async { tokio::try_join!(serving, async { Ok(reader.read_to_end(&mut output).await?) }) };
        tokio::time::timeout(Duration::from_secs(60), both).await.expect("the server must end").unwrap();
        output
    });
    assert!(output.split_inclusive(|byte| *byte == b'\n').all(is_json));
}

/// The input is a method, header lines, an empty line and a body. `SESSION` stands for a stored session's id.
///
/// This covers session ids, event ids, `Accept`, `Content-Type`, `Host`, `Origin` and the mirrored headers.
pub fn http(text: &str) {
    const INITIALIZE: &str = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25",
        "capabilities":{"elicitation":{}},"clientInfo":{"name":"fuzz","version":"1"}}}"#;
    block_on(async {
        let options = HttpOptions::default().sessions(text.contains("SESSION"));
        let router: Router = Router::new().map_mcp("/mcp", &Endpoint::new(&SERVER, options).unwrap());
        let hello = request(&format!("POST\nhost:localhost\ncontent-type:application/json\n\n{INITIALIZE}")).unwrap();
        let greeting = router.clone().oneshot(hello).await.unwrap();
        let session = greeting.headers()["mcp-session-id"].to_str().unwrap();

        let Some(request) = request(&text.replace("SESSION", session)) else { return };
        let (head, body) = router.oneshot(request).await.unwrap().into_parts();
        assert_ne!(head.status, StatusCode::INTERNAL_SERVER_ERROR);
        // A stream need not end.
        let Ok(body) = tokio::time::timeout(Duration::from_secs(1), to_bytes(body, usize::MAX)).await else { return };
        let (body, kind) = (body.unwrap(), head.headers.get("content-type"));
        assert!(body.is_empty() || is_json(&body) || kind.is_some_and(|kind| kind == "text/event-stream"));
    });
}

fn request(text: &str) -> Option<Request<Body>> {
    let (head, body) = text.split_once("\n\n").unwrap_or((text, ""));
    let mut lines = head.lines();
    let mut request = Request::builder().uri("/mcp").method(lines.next()?);
    for (name, value) in lines.filter_map(|line| line.split_once(':')) {
        request = request.header(name, value);
    }
    request.body(body.to_owned().into()).ok()
}
