//! A client that has closed our input while its replies are piling up.

use std::io;
use std::time::Duration;

use mcp_core::server::{NoArguments, ServerTool};
use mcp_core::transport::{LineReader, LineWriter, MessageReader, MessageWriter, Received, Transport};
use mcp_core::types::meta;
use serde_json::json;
use tokio::io::{AsyncReadExt, DuplexStream};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::peer::*;

struct HungUp<T>(T);

impl Transport for HungUp<(String, DuplexStream)> {
    fn split(self, max_bytes: usize) -> (impl MessageReader, impl MessageWriter) {
        let (requests, output) = self.0;
        (HungUp(LineReader::new(io::Cursor::new(requests), max_bytes)), LineWriter::new(output))
    }
}

impl<R: MessageReader> MessageReader for HungUp<R> {
    async fn read(&mut self) -> io::Result<Option<Received>> {
        // Lets the reply to the request before be made.
        sleep(Duration::from_millis(1)).await;
        self.0.read().await
    }

    fn has_hung_up(&self) -> bool {
        true
    }
}

/// Serves `calls`. The tool `large` has a reply of 2 MiB.
fn serve(calls: &[&str]) -> (JoinHandle<mcp_core::Result<()>>, DuplexStream) {
    let large = ServerTool::new("large", |_: NoArguments, _| async { Ok("x".repeat(2 << 20)) });
    let meta = json!({meta::PROTOCOL_VERSION: MODERN, meta::CLIENT_CAPABILITIES: {}});
    let call =
        |name| json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "_meta": meta}});
    let requests = String::from_iter(calls.iter().map(|name| format!("{}\n", call(name))));
    let (output, replies) = tokio::io::duplex(64 << 10);
    (tokio::spawn(async move { server_of(large).serve(HungUp((requests, output))).await }), replies)
}

/// The end of the input is seen while a reply is being written, or not until there is room.
const CALLS: [&[&str]; 3] = [&["large"], &["large", "large"], &["large", "a", "b", "c"]];

#[tokio::test(start_paused = true)]
async fn one_that_reads_nothing_is_given_up() {
    for calls in CALLS {
        let ((serving, _replies), start) = (serve(calls), Instant::now());
        let says_so = serving.await.unwrap().is_err_and(|error| error.to_string().contains("input unread"));
        assert_eq!(says_so, calls.len() > 1, "{calls:?}");
        assert!((5..=15).contains(&start.elapsed().as_secs()), "{calls:?} took {:?}", start.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn one_that_reads_slowly_loses_nothing() {
    for calls in CALLS {
        let ((_serving, mut replies), mut read) = (serve(calls), Vec::new());
        while (&mut replies).take(64 << 10).read_buf(&mut read).await.unwrap() > 0 {
            sleep(Duration::from_secs(2)).await;
        }
        assert_eq!(read.iter().filter(|byte| **byte == b'\n').count(), calls.len());
    }
}
