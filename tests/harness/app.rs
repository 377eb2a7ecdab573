//! A destination whose responses a test scripts.

use std::io::{BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use super::{Message, eventually};

/// Gives the raw answer to a request. After `None`, or a response with no length, the connection is closed.
type Script = dyn Fn(&Message) -> Option<Vec<u8>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct App {
    pub port: u16,
    seen: Arc<Mutex<Vec<Message>>>,
    script: Arc<Mutex<Arc<Script>>>,
}

pub(crate) fn answer(status: u16) -> Option<String> {
    answer_with(status, "", "")
}

/// Each of `headers` ends in CRLF.
pub(crate) fn answer_with(status: u16, headers: &str, body: &str) -> Option<String> {
    Some(format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n{body}", body.len()))
}

impl App {
    pub(crate) fn always(status: u16) -> Self {
        Self::new(move |_| answer(status))
    }

    pub(crate) fn new(script: impl Fn(&Message) -> Option<String> + Send + Sync + 'static) -> Self {
        Self::over(|stream| stream, script)
    }

    /// Responds with these bytes.
    pub(crate) fn raw(response: Vec<u8>) -> Self {
        let app = Self::always(200);
        *app.script.lock().unwrap() = Arc::new(move |_| Some(response.clone()));
        app
    }

    /// Holds each request until the gate opens, then accepts it.
    pub(crate) fn behind(gate: &Gate) -> Self {
        let gate = gate.clone();
        Self::new(move |_| {
            gate.wait();
            answer(200)
        })
    }

    pub(crate) fn over<S: Read + Write + Send + 'static>(
        wrap: impl Fn(TcpStream) -> S + Send + 'static,
        script: impl Fn(&Message) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let script = move |request: &Message| script(request).map(String::into_bytes);
        let app = Self { port, seen: Arc::default(), script: Arc::new(Mutex::new(Arc::new(script))) };
        let serving = app.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (app, stream) = (serving.clone(), wrap(stream));
                thread::spawn(move || app.serve(BufReader::new(stream)));
            }
        });
        app
    }

    fn serve(&self, mut stream: BufReader<impl Read + Write>) -> Option<()> {
        loop {
            let request = Message::read(&mut stream)?;
            self.seen.lock().unwrap().push(request.clone());
            let script = self.script.lock().unwrap().clone();
            let answer = script(&request)?;
            stream.get_mut().write_all(&answer).ok()?;
            memchr::memmem::find(&answer, b"content-length")?;
        }
    }

    pub(crate) fn answer_from_now_on(&self, status: u16) {
        *self.script.lock().unwrap() = Arc::new(move |_| answer(status).map(String::into_bytes));
    }

    pub(crate) fn url(&self, rest: &str) -> String {
        format!("http://127.0.0.1:{}{rest}", self.port)
    }

    pub(crate) fn seen(&self) -> Vec<Message> {
        self.seen.lock().unwrap().clone()
    }

    pub(crate) fn count(&self) -> usize {
        self.seen.lock().unwrap().len()
    }

    /// Waits for at least this many requests.
    #[track_caller]
    pub(crate) fn received(&self, count: usize) -> Vec<Message> {
        eventually("requests at the app", || (self.count() >= count).then(|| self.seen()))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub(crate) fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    pub(crate) fn wait(&self) {
        drop(self.0.1.wait_while(self.0.0.lock().unwrap(), |is_open| !*is_open));
    }
}

/// A URL at which nothing listens: only the superuser may take this port.
pub(crate) const NOWHERE: &str = "http://127.0.0.1:1/";
