//! The stream and the posted messages of one client, as a connection that the server can serve.

use std::io;

use bytes::Bytes;
use mcp_core::jsonrpc::Frame;
use mcp_core::server::Caller;
use mcp_core::transport::{MessageReader, MessageWriter, Received, Transport};
use tokio::sync::mpsc;

use super::Posted;
use crate::server::sse;
use crate::server::visitor::Visitor;

pub(super) struct SseTransport(Reader, Writer);

impl SseTransport {
    /// It ends when the stream that reads `outbox` does.
    pub(super) fn new(posted: mpsc::Receiver<Posted>, outbox: mpsc::Sender<Bytes>) -> Self {
        Self(Reader { posted, outbox: outbox.clone(), sender: None }, Writer(outbox))
    }
}

struct Reader {
    posted: mpsc::Receiver<Posted>,
    outbox: mpsc::Sender<Bytes>,
    /// Of the message that was read last.
    sender: Option<Visitor>,
}

struct Writer(mpsc::Sender<Bytes>);

impl Transport for SseTransport {
    fn split(self, _max_bytes: usize) -> (impl MessageReader, impl MessageWriter) {
        (self.0, self.1)
    }
}

impl MessageReader for Reader {
    async fn read(&mut self) -> io::Result<Option<Received>> {
        let posted = tokio::select! {
            posted = self.posted.recv() => posted,
            () = self.outbox.closed() => None,
        };
        let (message, sender) = posted.unzip();
        self.sender = sender;
        Ok(message.map(Received::Message))
    }

    fn introduce(&mut self, caller: Caller) -> Caller {
        self.sender.take().into_iter().fold(caller, |caller, sender| sender.introduce(caller))
    }
}

impl MessageWriter for Writer {
    async fn write(&mut self, frames: Vec<Frame>) -> io::Result<()> {
        for frame in frames {
            self.0.send(sse::message(None, frame)).await.map_err(|_| io::ErrorKind::BrokenPipe)?;
        }
        Ok(())
    }

    async fn close(self) -> io::Result<()> {
        Ok(())
    }
}
