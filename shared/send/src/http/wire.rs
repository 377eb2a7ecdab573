//! Wraps a connection to work around four faults in how awc reads responses.
//!
//! awc takes a 1xx for the final response, so every later request on that connection gets the previous request's
//! response. It misjudges whether a body ends with the connection. And it loses a response that arrives before the
//! whole request is written. What an app writes past the end of a response, such as a body after a 204, it takes for
//! the next response.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use actix_rt::net::{ActixStream, Ready};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::error::DialError;
use super::response_headers::{self, ResponseHeaders};

const MAX_HEADER_BYTES: usize = 128 << 10;
/// Of HTTP/2.
const FRAME_HEADER_BYTES: usize = 9;
/// Where the minor version stands in `HTTP/1.1`.
const MINOR_VERSION_AT: usize = 7;

trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

pub(super) struct Wire {
    stream: Box<dyn Stream>,
    /// Read from the stream and not yet handed on.
    buffer: Vec<u8>,
    state: State,
    /// The rest of the request is thrown away, as the server no longer takes it.
    cut_short: bool,
    /// Under TLS 1.3, an app refuses a client certificate only after the handshake, by closing the connection.
    awaits_admission: bool,
    /// Some proxies, such as Tinyproxy, close the connection after each response without saying so. A request sent on
    /// it in that moment fails. So a connection to a proxy is used again only if the proxy says `keep-alive`.
    is_to_proxy: bool,
    /// Whether it has carried a response before.
    is_reused: bool,
    /// Its host and port, and those of all the apps that have written past the end of a response.
    socket: String,
    overrunning: Rc<RefCell<HashSet<String>>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    AwaitingHeaders,
    /// The buffer starts with the final response's headers. With `None` it starts with something else, which awc will
    /// report as an error.
    HasHeaders(Option<ResponseHeaders>),
    Relaying,
}

impl Wire {
    pub(super) fn new(stream: impl AsyncRead + AsyncWrite + Unpin + 'static) -> Self {
        Self {
            stream: Box::new(stream),
            buffer: Vec::new(),
            state: State::Relaying,
            cut_short: false,
            awaits_admission: false,
            is_to_proxy: false,
            is_reused: false,
            socket: String::new(),
            overrunning: Rc::default(),
        }
    }

    /// For a connection on which a proxy reads the requests.
    pub(crate) fn to_proxy(stream: impl AsyncRead + AsyncWrite + Unpin + 'static) -> Self {
        Self { is_to_proxy: true, ..Self::new(stream) }
    }

    pub(crate) fn for_app(self, socket: &str, overrunning: Rc<RefCell<HashSet<String>>>) -> Self {
        Self { socket: socket.into(), overrunning, ..self }
    }

    /// For a TLS connection on which the app asked for a client certificate.
    pub(crate) fn awaiting_admission(self) -> Self {
        Self { awaits_admission: true, ..self }
    }

    /// Skips any 1xx responses, and reads until the final response's headers are in the buffer.
    fn poll_headers(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.state == State::AwaitingHeaders {
            let length = response_headers::length(&self.buffer);
            let may_be_http =
                self.buffer.trim_ascii_start().iter().zip(b"HTTP/").all(|(byte, expected)| byte == expected);
            if !may_be_http && self.is_reused {
                self.skip_overrun();
                continue;
            }
            if !may_be_http && self.buffer.len() < FRAME_HEADER_BYTES && self.buffer[0] == 0 {
                ready!(self.poll_more(cx))?;
                continue;
            }
            // A frame of the type SETTINGS or GOAWAY, on stream 0.
            if let [0, _, _, 4 | 7, _, 0, 0, 0, 0, ..] = self.buffer[..] {
                return Poll::Ready(Err(io::Error::other(DialError::OnlyHttp2)));
            }
            if length.is_none() && may_be_http && self.buffer.len() < MAX_HEADER_BYTES {
                ready!(self.poll_more(cx))?;
                continue;
            }
            match ResponseHeaders::parse(&self.buffer).or_else(|| self.repair(length?)) {
                Some(ResponseHeaders { status: 101, .. }) => {
                    return Poll::Ready(Err(io::Error::other("it switched protocols with status 101")));
                }
                Some(ResponseHeaders { status: 100..200, length, .. }) => drop(self.buffer.drain(..length)),
                head => self.state = State::HasHeaders(head),
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Drops what the app wrote after its last response, up to where the next one may start.
    fn skip_overrun(&mut self) {
        self.overrunning.borrow_mut().insert(self.socket.clone());
        let may_start_at =
            |at: &usize| self.buffer[*at..].iter().zip(b"HTTP/1.").all(|(byte, expected)| byte == expected);
        let start = memchr::memchr_iter(b'H', &self.buffer).find(may_start_at);
        self.buffer.drain(..start.unwrap_or(self.buffer.len()));
    }

    fn poll_more(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut chunk = [0; 2048];
        let mut chunk = ReadBuf::new(&mut chunk);
        let result = ready!(Pin::new(&mut self.stream).poll_read(cx, &mut chunk));
        if chunk.filled().is_empty() && self.awaits_admission {
            return Poll::Ready(Err(io::Error::other(DialError::ClientCertificate)));
        }
        if chunk.filled().is_empty() && result.is_ok() {
            self.state = State::HasHeaders(None);
        }
        self.awaits_admission = false;
        self.buffer.extend_from_slice(chunk.filled());
        Poll::Ready(result)
    }

    fn repair(&mut self, length: usize) -> Option<ResponseHeaders> {
        let repaired = response_headers::repair(&self.buffer[..length])?;
        self.buffer.splice(..length, repaired);
        ResponseHeaders::parse(&self.buffer)
    }

    fn adjust(&mut self, head: ResponseHeaders) {
        // awc reads to the end of the connection only under HTTP/1.0, and there it does so even for a length of 0.
        if self.buffer.starts_with(b"HTTP/") {
            self.buffer[MINOR_VERSION_AT] = if head.ends_with_connection { b'0' } else { b'1' };
        }
        let proxy_may_close = self.is_to_proxy && !head.says_keep_alive;
        let may_overrun = head.announces_forbidden_body || self.overrunning.borrow().contains(&self.socket);
        self.is_reused = true;
        if head.ends_with_connection
            || head.is_old_version
            || self.cut_short
            || proxy_may_close
            || may_overrun
        {
            let blank_line = if self.buffer[..head.length].ends_with(b"\r\n") { 2 } else { 1 };
            let end = head.length - blank_line;
            self.buffer.splice(end..end, *b"connection: close\r\n");
        }
    }

    /// Turns a write that failed, or that waits on a server that has already refused, into one that
    /// seems to work, so that awc goes on to read the response.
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
                    ready!(self.poll_headers(cx))?;
                    // A server that accepts early may still want the whole body.
                    if !matches!(self.state, State::HasHeaders(Some(ResponseHeaders { status: 300.., .. }))) {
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
        ready!(this.poll_headers(cx))?;
        if let State::HasHeaders(Some(head)) = std::mem::replace(&mut this.state, State::Relaying) {
            this.adjust(head);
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
            this.state = State::AwaitingHeaders;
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

/// awc requires this trait and never calls it. The trait allows a stream to report that it is ready when it is not.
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
