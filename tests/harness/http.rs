//! HTTP/1.1 written and read by hand, so that tests control and see every byte.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::PATIENCE;

/// A request or a response.
#[derive(Clone, Debug, Default)]
pub(crate) struct Message {
    pub first_line: String,
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: Vec<u8>,
}

impl Message {
    pub(crate) fn request(method: &str, target: &str) -> Self {
        Self { first_line: format!("{method} {target} HTTP/1.1"), ..Self::default() }
    }

    pub(crate) fn with(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.headers.push((name.into(), value.as_ref().into()));
        self
    }

    pub(crate) fn bearer(self, token: &str) -> Self {
        self.with("Authorization", format!("Bearer {token}"))
    }

    pub(crate) fn body(self, body: impl AsRef<[u8]>) -> Self {
        Self { body: body.as_ref().into(), ..self }
    }

    pub(crate) fn all(&self, wanted: &str) -> Vec<String> {
        let named = self.headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case(wanted));
        named.map(|(_, value)| String::from_utf8_lossy(value).into()).collect()
    }

    pub(crate) fn header(&self, name: &str) -> Option<String> {
        self.all(name).into_iter().next()
    }

    pub(crate) fn target(&self) -> &str {
        self.first_line.split(' ').nth(1).unwrap()
    }

    pub(crate) fn status(&self) -> u16 {
        self.target().parse().unwrap()
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    /// The delivery that a reply or a forwarded request names.
    #[track_caller]
    pub(crate) fn id(&self) -> String {
        self.header("x-hookshelf-delivery").unwrap_or_else(|| panic!("{}: {}", self.first_line, self.text()))
    }

    /// Asserts the status, and gives the JSON if there is any.
    #[track_caller]
    pub(crate) fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status(), status, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Asserts the status and the error's shape, and gives the error.
    #[track_caller]
    pub(crate) fn error(&self, status: u16) -> Value {
        let error = self.expect(status)["error"].clone();
        assert!(error["code"].is_string() && error["message"].is_string(), "{}", self.text());
        error
    }

    pub(crate) fn bytes(&self, port: u16) -> Vec<u8> {
        let mut whole = self.clone();
        if self.header("host").is_none() {
            whole = whole.with("Host", format!("127.0.0.1:{port}"));
        }
        if self.header("content-length").or(self.header("transfer-encoding")).is_none() {
            whole = whole.with("Content-Length", self.body.len().to_string());
        }
        let mut bytes = format!("{}\r\n", whole.first_line).into_bytes();
        for (name, value) in &whole.headers {
            bytes.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
        }
        [&bytes, &b"\r\n"[..], &self.body].concat()
    }

    pub(crate) fn read_head(reader: &mut impl BufRead) -> Option<Self> {
        let mut line = || {
            let mut line = Vec::new();
            reader.read_until(b'\n', &mut line).ok()?;
            Some(line.strip_suffix(b"\r\n")?.to_vec())
        };
        let mut message = Self { first_line: String::from_utf8(line()?).ok()?, ..Self::default() };
        loop {
            let line = line()?;
            let Some(colon) = line.iter().position(|byte| *byte == b':') else { return Some(message) };
            message = message.with(str::from_utf8(&line[..colon]).ok()?, line[colon + 1..].trim_ascii());
        }
    }

    pub(crate) fn read(reader: &mut impl BufRead) -> Option<Self> {
        let mut message = Self::read_head(reader)?;
        if message.header("transfer-encoding").is_some() {
            message.body = std::iter::from_fn(|| read_chunk(reader)).flatten().collect();
            return Some(message);
        }
        message.body = vec![0; message.header("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut message.body).ok()?;
        Some(message)
    }
}

/// The next chunk of a chunked body; `None` at its end.
fn read_chunk(reader: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut length = String::new();
    reader.read_line(&mut length).ok()?;
    let mut chunk = vec![0; usize::from_str_radix(length.trim(), 16).ok()? + 2];
    reader.read_exact(&mut chunk).ok()?;
    chunk.truncate(chunk.len() - 2);
    Some(chunk).filter(|chunk| !chunk.is_empty())
}

pub(crate) struct Connection {
    pub stream: BufReader<TcpStream>,
    port: u16,
}

impl Connection {
    pub(crate) fn try_open(port: u16) -> Option<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Some(Self { stream: BufReader::new(stream), port })
    }

    pub(crate) fn open(port: u16) -> Self {
        Self::try_open(port).unwrap()
    }

    /// A server that answers early may close before all is written, so a failure here is not one.
    pub(crate) fn write(&mut self, bytes: &[u8]) {
        let _ = self.stream.get_mut().write_all(bytes);
    }

    pub(crate) fn start(&mut self, request: &Message) {
        self.write(&request.bytes(self.port));
    }

    pub(crate) fn answer(&mut self) -> Option<Message> {
        Message::read(&mut self.stream)
    }

    pub(crate) fn send(&mut self, request: &Message) -> Option<Message> {
        self.start(request);
        self.answer()
    }
}

/// An open event stream.
pub(crate) struct Events {
    connection: Connection,
    unread: String,
}

impl Events {
    pub(crate) fn open(port: u16, request: &Message) -> Result<Self, u16> {
        let mut connection = Connection::open(port);
        connection.start(request);
        match Message::read_head(&mut connection.stream).unwrap().status() {
            200 => Ok(Self { connection, unread: String::new() }),
            status => Err(status),
        }
    }

    /// The next frame, heartbeats too; `None` at the end of the stream.
    pub(crate) fn frame(&mut self) -> Option<String> {
        while !self.unread.contains("\n\n") {
            self.unread += str::from_utf8(&read_chunk(&mut self.connection.stream)?).unwrap();
        }
        Some(self.unread.drain(..self.unread.find("\n\n")? + 2).collect())
    }

    /// The next event's name and data.
    pub(crate) fn event(&mut self) -> (String, Value) {
        super::eventually("an event", || {
            let frame = self.frame().expect("the stream ended");
            let (name, data) = frame.strip_prefix("event: ")?.split_once("\ndata: ")?;
            Some((name.to_owned(), serde_json::from_str(data).unwrap()))
        })
    }
}
