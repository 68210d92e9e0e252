//! Lets a stream that stays open for hours leave hyper behind.
//!
//! hyper's buffers and state are three quarters of what an idle HTTP/1.1 stream would cost. So hyper writes only the
//! head of such a response. Once that is out, the socket is taken from it, and carries the events and nothing more.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use futures_util::{StreamExt, stream};
use http::header::CONNECTION;
use http::{HeaderValue, Response};
use mcp_core::lock;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::sync::oneshot;

use super::socket::Socket;
use crate::server::body::Body;

const EVENTS_PER_WRITE: usize = 16;

/// Where a connection's stream waits for its head to be sent.
#[derive(Clone, Default)]
pub(super) struct Handover(Arc<Mutex<Option<axum::body::Body>>>);

impl Handover {
    /// The socket to give to hyper, and the way that it comes back.
    pub(super) fn lend(&self, socket: Socket) -> (Lent, oneshot::Receiver<Lasting>) {
        let (back, returned) = oneshot::channel();
        (Lent { socket: Some((socket, back)), handover: self.clone() }, returned)
    }

    /// Swaps a lasting body for one that never ends, of which hyper says that it is chunked.
    pub(super) fn intercept(&self, response: &mut Response<Body>) {
        let Body::Lasting(events) = response.body_mut() else { return };
        let stand_in = axum::body::Body::from_stream(stream::pending::<io::Result<Bytes>>());
        *lock(&self.0) = Some(std::mem::replace(events, stand_in));
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
}

/// A socket on which a response's head has been sent, and the events that follow.
pub(super) struct Lasting {
    socket: Socket,
    events: axum::body::Body,
}

impl Lasting {
    /// Ends with the events, or when the client leaves.
    pub(super) async fn send(self) -> io::Result<()> {
        let (mut reader, mut writer) = tokio::io::split(self.socket);
        let mut batches = self.events.into_data_stream().ready_chunks(EVENTS_PER_WRITE);
        let sending = async {
            while let Some(events) = batches.next().await {
                // The events count towards the server's budget until they are dropped, so they outlast the write.
                let events = events.into_iter().collect::<Result<Vec<_>, _>>().map_err(io::Error::other)?;
                let data = events.concat();
                let length = format!("{:x}\r\n", data.len());
                writer.write_all_buf(&mut Buf::chain(length.as_bytes(), &data[..]).chain(&b"\r\n"[..])).await?;
            }
            writer.write_all(b"0\r\n\r\n").await
        };
        let left = async {
            while reader.read(&mut [0; 64]).await? > 0 {}
            Ok(())
        };
        tokio::select! {
            outcome = sending => outcome,
            outcome = left => outcome,
        }
    }
}

pub(super) struct Lent {
    socket: Option<(Socket, oneshot::Sender<Lasting>)>,
    handover: Handover,
}

impl Lent {
    /// Once the socket has gone back, hyper waits until it is dropped.
    fn socket(&mut self) -> Poll<Pin<&mut Socket>> {
        self.socket.as_mut().map_or(Poll::Pending, |(socket, _)| Poll::Ready(Pin::new(socket)))
    }
}

impl AsyncRead for Lent {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        ready!(self.socket()).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Lent {
    /// hyper flushes only when it has written all that it holds, and a TCP socket has nothing to flush.
    fn poll_flush(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        let waiting = lock(&self.handover.0).take();
        if let Some(events) = waiting
            && let Some((socket, back)) = self.socket.take()
        {
            let _closed = back.send(Lasting { socket, events });
        }
        Poll::Ready(Ok(()))
    }

    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        ready!(self.socket()).poll_write(cx, data)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.socket()).poll_write_vectored(cx, data)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.socket()).poll_shutdown(cx)
    }
}
