//! Clients that are slow, silent, endless, half-closed or wrong, against a server process under a memory cap.
//!
//! Each test ends by waiting until the server has let go of every descriptor, task and call. It asks as another caller.

#![cfg(target_os = "linux")]

mod abandoned;
mod bodies;
mod budget;
mod messages;
mod stalls;

use mcp_tests::CappedServer;
use mcp_tests::raw::{Connection, Request};
use serde_json::json;

/// The default of `max_bytes`.
const MAX_BYTES: usize = 32 << 20;

fn server(variables: &[(&str, &str)]) -> CappedServer {
    mcp_tests::raise_descriptor_limit();
    CappedServer::start(env!("CARGO_BIN_EXE_stress"), variables)
}

fn echo() -> Request {
    Request::call("echo", json!({"text": "hi"}))
}

/// Reads a response that must have `status`, and an error that names `cause`. Gives its id.
#[track_caller]
fn refused(connection: &mut Connection, status: u16, cause: &str) -> serde_json::Value {
    let (actual, mut reply) = (connection.status(), connection.last_message());
    assert!(actual == status && reply["error"]["message"].as_str().unwrap().contains(cause), "{actual} {reply}");
    reply["id"].take()
}
