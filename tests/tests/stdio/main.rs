//! A real server process, driven through its standard streams by clients that share no code with the SDK.

#[cfg(target_os = "linux")]
mod faults;
mod streams;
#[cfg(windows)]
mod windows;

use serde_json::{Value, json};

const SERVER: &str = env!("CARGO_BIN_EXE_noisy-server");

fn request(id: impl Into<Value>, method: &str, mut params: Value) -> String {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    format!("{}\n", json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params}))
}

fn call(id: impl Into<Value>, name: &str, arguments: Value) -> String {
    request(id, "tools/call", json!({"name": name, "arguments": arguments}))
}

fn text(response: &Value) -> &str {
    response["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {response}"))
}
