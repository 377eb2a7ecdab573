//! A connection that hands awc only the answers that it reads rightly.
//!
//! Left alone, awc takes a 1xx for the final answer and then gives each request on that connection
//! the previous one's; reads a body that ends with the connection as empty; and loses an answer that
//! comes before the request is written.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use actix_rt::net::{ActixStream, Ready};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const LARGEST_HEAD: usize = 128 << 10;
/// Where the minor version stands in `HTTP/1.1`.
const MINOR_VERSION_AT: usize = 7;

trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

pub struct Wire {
    stream: Box<dyn Stream>,
    /// Read from the stream and not yet handed on.
    buffer: Vec<u8>,
    state: State,
    /// The rest of the request is thrown away, as the server no longer takes it.
    cut_short: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    AwaitingHead,
    /// The buffer starts with the final head; or with something else, which awc will report.
    HasHead(Option<Head>),
    Relaying,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Head {
    length: usize,
    status: u16,
    is_old_version: bool,
    ends_with_connection: bool,
}

impl Head {
    /// `Ok(None)` if more is needed.
    fn parse(bytes: &[u8]) -> Result<Option<Self>, httparse::Error> {
        let mut headers = [httparse::EMPTY_HEADER; 96];
        let mut response = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(length) = response.parse(bytes)? else { return Ok(None) };
        let status = response.code.unwrap_or_default();
        let has = |name: &str| response.headers.iter().any(|header| header.name.eq_ignore_ascii_case(name));
        Ok(Some(Self {
            length,
            status,
            is_old_version: response.version == Some(0),
            ends_with_connection: !(has("content-length")
                || has("transfer-encoding")
                || matches!(status, 204 | 304)),
        }))
    }
}

impl Wire {
    pub fn new(stream: impl AsyncRead + AsyncWrite + Unpin + 'static) -> Self {
        Self { stream: Box::new(stream), buffer: Vec::new(), state: State::Relaying, cut_short: false }
    }

    /// Reads past any 1xx, until the final head is in the buffer.
    fn poll_head(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.state == State::AwaitingHead {
            match Head::parse(&self.buffer) {
                Ok(Some(Head { status: 101, .. })) => {
                    return Poll::Ready(Err(io::Error::other("it switched protocols with status 101")));
                }
                Ok(Some(Head { status: 100..200, length, .. })) => drop(self.buffer.drain(..length)),
                Ok(None) if self.buffer.len() < LARGEST_HEAD => {
                    let mut chunk = [0; 2048];
                    let mut chunk = ReadBuf::new(&mut chunk);
                    ready!(Pin::new(&mut self.stream).poll_read(cx, &mut chunk))?;
                    if chunk.filled().is_empty() {
                        self.state = State::HasHead(None);
                    }
                    self.buffer.extend_from_slice(chunk.filled());
                }
                parsed => self.state = State::HasHead(parsed.ok().flatten()),
            }
        }
        Poll::Ready(Ok(()))
    }

    fn mend(&mut self, head: Head) {
        if head.ends_with_connection && self.buffer.starts_with(b"HTTP/") {
            self.buffer[MINOR_VERSION_AT] = b'0';
        }
        if head.ends_with_connection || head.is_old_version || self.cut_short {
            let blank_line = if self.buffer[..head.length].ends_with(b"\r\n") { 2 } else { 1 };
            let end = head.length - blank_line;
            self.buffer.splice(end..end, *b"connection: close\r\n");
        }
    }

    /// Turns a write that failed, or that waits on a server that has already refused, into one that
    /// seems to work, so that awc goes on to read the answer.
    fn write_with<T>(
        &mut self,
        cx: &mut Context<'_>,
        done: T,
        write: impl FnOnce(Pin<&mut Box<dyn Stream>>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if !self.cut_short {
            match write(Pin::new(&mut self.stream), cx) {
                Poll::Ready(Ok(written)) => return Poll::Ready(Ok(written)),
                Poll::Ready(Err(_)) => {}
                Poll::Pending => {
                    ready!(self.poll_head(cx))?;
                    // A server that accepts early may still want the whole body.
                    if !matches!(self.state, State::HasHead(Some(Head { status: 300.., .. }))) {
                        return Poll::Pending;
                    }
                }
            }
        }
        self.cut_short = true;
        Poll::Ready(Ok(done))
    }
}

impl AsyncRead for Wire {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        ready!(this.poll_head(cx))?;
        if let State::HasHead(Some(head)) = std::mem::replace(&mut this.state, State::Relaying) {
            this.mend(head);
        }
        if this.buffer.is_empty() {
            return Pin::new(&mut this.stream).poll_read(cx, into);
        }
        let length = this.buffer.len().min(into.remaining());
        into.put_slice(this.buffer.drain(..length).as_slice());
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Wire {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        if this.state == State::Relaying {
            this.state = State::AwaitingHead;
        }
        this.write_with(cx, bytes.len(), |stream, cx| stream.poll_write(cx, bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().write_with(cx, (), |stream, cx| stream.poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

/// awc requires this trait and never calls it. A readiness that is not true is allowed.
impl ActixStream for Wire {
    fn poll_read_ready(&self, _: &mut Context<'_>) -> Poll<io::Result<Ready>> {
        Poll::Ready(Ok(Ready::READABLE))
    }

    fn poll_write_ready(&self, _: &mut Context<'_>) -> Poll<io::Result<Ready>> {
        Poll::Ready(Ok(Ready::WRITABLE))
    }
}

impl std::fmt::Debug for Wire {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Wire")
    }
}
