//! Wraps a client's connection to learn two things that the HTTP server does not report: how much memory its unfinished
//! request headers take, and whether the client has gone. Here "headers" includes the request line.

use std::cell::Cell;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::header;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tokio_util::io::InspectReader;

/// How long a request's headers may take to arrive.
pub(crate) const HEADERS_TIMEOUT: Duration = Duration::from_secs(5);
/// The memory for the unfinished headers of all connections together. A connection that does not fit is closed.
const HEADER_BUDGET: usize = 32 << 20;
/// Headers larger than this may use only half the budget, so that ordinary requests always find room.
const USUAL_HEADER_BYTES: usize = 4 << 10;
/// The HTTP server buffers no more than this for a request's headers.
const MAX_HEADER_BYTES: usize = 128 << 10;
/// Parsing drops white space, so the length computed for a request's headers may be off by this much.
const HEADER_LENGTH_TOLERANCE: i64 = 1024;

static UNFINISHED_HEADER_BYTES: AtomicUsize = AtomicUsize::new(0);
static OPEN_CONNECTIONS: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct Connection {
    stream: Either<TcpStream, Box<TlsStream<Metered>>>,
    client: Client,
}

/// Tells of each read, so that a handshake's bytes count as unfinished headers do.
type Metered = InspectReader<TcpStream, Box<dyn Fn(&[u8])>>;

/// What handlers see of a connection.
#[derive(Clone, Default)]
pub(crate) struct Client(Rc<ClientState>);

#[derive(Default)]
struct ClientState {
    /// Bytes read that belong to no request yet. It is negative while a body is still to come.
    unparsed: Cell<i64>,
    /// Its part of [`UNFINISHED_HEADER_BYTES`].
    charged: Cell<usize>,
    is_shaking_hands: Cell<bool>,
    local_address: Option<SocketAddr>,
    /// Set once it is known to come from the user that runs hookshelf, or from root.
    is_own_user: Cell<bool>,
    is_gone: Cell<bool>,
    gone: Notify,
}

/// Lives as long as a request is being handled.
pub(crate) struct ActiveRequest {
    client: Client,
    is_chunked: bool,
}

pub(crate) fn is_any_open() -> bool {
    OPEN_CONNECTIONS.load(Ordering::Relaxed) > 0
}

pub(crate) fn has_unfinished_headers() -> bool {
    UNFINISHED_HEADER_BYTES.load(Ordering::Relaxed) > 0
}

pub(crate) fn declared_length(request: &HttpRequest) -> Option<usize> {
    request.headers().get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// Roughly how many bytes the request line and the headers took on the wire.
pub(crate) fn headers_length(request: &HttpRequest) -> usize {
    let target = request.uri().path_and_query().map_or(0, |target| target.as_str().len());
    let headers =
        request.headers().iter().map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len());
    request.method().as_str().len() + target + "  HTTP/1.1\r\n\r\n".len() + headers.sum::<usize>()
}

impl Connection {
    /// With an acceptor, it first does the TLS handshake, within the same time and memory as a request's headers.
    pub(crate) async fn open(stream: TcpStream, tls: Option<TlsAcceptor>) -> io::Result<Self> {
        let mut state = ClientState::default();
        state.local_address = stream.local_addr().ok();
        let client = Client(state.into());
        let Some(acceptor) = tls else { return Ok(Self::counted(Either::Left(stream), client)) };
        let Client(state) = client.clone();
        state.is_shaking_hands.set(true);
        let count = move |bytes: &[u8]| {
            if state.is_shaking_hands.get() && !state.charge(state.charged.get() + bytes.len()) {
                state.leave();
            }
        };
        let metered: Metered = InspectReader::new(stream, Box::new(count));
        let stream = tokio::select! {
            stream = tokio::time::timeout(HEADERS_TIMEOUT, Box::pin(acceptor.accept(metered))) => stream??,
            () = client.gone() => return Err(io::ErrorKind::OutOfMemory.into()),
        };
        client.0.is_shaking_hands.set(false);
        client.0.charge(0);
        Ok(Self::counted(Either::Right(stream.into()), client))
    }

    fn counted(stream: Either<TcpStream, Box<TlsStream<Metered>>>, client: Client) -> Self {
        OPEN_CONNECTIONS.fetch_add(1, Ordering::Relaxed);
        Self { stream, client }
    }

    pub(crate) fn client(&self) -> Client {
        self.client.clone()
    }
}

impl Client {
    pub(crate) fn of(request: &HttpRequest) -> Self {
        request.conn_data::<Self>().cloned().unwrap_or_default()
    }

    /// Marks the start of a request, and subtracts the length of its headers and body from the count of unparsed bytes.
    pub(crate) fn begin(self, request: &HttpRequest) -> ActiveRequest {
        let is_chunked = request.headers().contains_key(header::TRANSFER_ENCODING);
        let body = if is_chunked { u32::MAX as usize } else { declared_length(request).unwrap_or(0) };
        let length = i64::try_from(headers_length(request).saturating_add(body)).unwrap_or(i64::MAX);
        self.0.unparsed.update(|unparsed| unparsed.saturating_sub(length));
        ActiveRequest { client: self, is_chunked }
    }

    pub(crate) fn local_address(&self) -> Option<SocketAddr> {
        self.0.local_address
    }

    pub(crate) fn is_own_user(&self) -> &Cell<bool> {
        &self.0.is_own_user
    }

    /// Whether the client has closed its side.
    pub(crate) fn is_gone(&self) -> bool {
        self.0.is_gone.get()
    }

    pub(crate) async fn gone(&self) {
        let notified = self.0.gone.notified();
        if !self.is_gone() {
            notified.await;
        }
    }
}

impl Drop for ActiveRequest {
    fn drop(&mut self) {
        let unparsed = &self.client.0.unparsed;
        if self.is_chunked || (-HEADER_LENGTH_TOLERANCE..HEADER_LENGTH_TOLERANCE).contains(&unparsed.get()) {
            unparsed.set(0);
        }
    }
}

impl ClientState {
    fn leave(&self) {
        self.is_gone.set(true);
        self.gone.notify_waiters();
    }
    /// Sets this connection's share of the header budget to `bytes`. Returns false if that exceeds the budget.
    fn charge(&self, bytes: usize) -> bool {
        let before = self.charged.replace(bytes);
        if bytes <= before {
            if bytes < before {
                UNFINISHED_HEADER_BYTES.fetch_sub(before - bytes, Ordering::Relaxed);
            }
            return true;
        }
        let total = UNFINISHED_HEADER_BYTES.fetch_add(bytes - before, Ordering::Relaxed) + (bytes - before);
        total <= if bytes > USUAL_HEADER_BYTES { HEADER_BUDGET / 2 } else { HEADER_BUDGET }
    }
}

impl Drop for ClientState {
    fn drop(&mut self) {
        self.charge(0);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        OPEN_CONNECTIONS.fetch_sub(1, Ordering::Relaxed);
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = into.filled().len();
        let result = ready!(Pin::new(&mut self.stream).poll_read(cx, into));
        let (client, read) = (&self.client.0, into.filled().len() - before);
        client.unparsed.update(|unparsed| unparsed.saturating_add(read as i64));
        if read == 0 {
            client.leave();
        }
        Poll::Ready(result)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    /// The server flushes whenever it has parsed all it can, so any bytes still unparsed are unfinished headers.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let client = &self.client.0;
        if !client.charge(usize::try_from(client.unparsed.get()).unwrap_or(0).min(MAX_HEADER_BYTES)) {
            log::debug!("closing a connection: too many requests have unfinished headers");
            return Poll::Ready(Err(io::ErrorKind::OutOfMemory.into()));
        }
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
