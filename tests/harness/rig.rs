//! A receiver and its forwarders on a scratch database.

use serde_json::{Value, json};

use super::{App, Connection, Events, JsonExt, Message, Process, Scratch, Signal, eventually};

pub(crate) const LISTENING: &str = "listening on http://";

pub(crate) struct Rig {
    pub receiver: Process,
    pub forwarders: Vec<Process>,
    pub port: u16,
    pub scratch: Scratch,
    /// It goes with each request to the API that has no credentials of its own.
    pub token: Option<String>,
}

impl Rig {
    /// A receiver and one forwarder.
    pub(crate) fn new() -> Self {
        Self::with(1, &[])
    }

    pub(crate) fn with(forwarders: usize, settings: &[(&str, &str)]) -> Self {
        Self::start(Scratch::new(settings), forwarders)
    }

    /// For what only SQLite does.
    pub(crate) fn on_sqlite(forwarders: usize) -> Self {
        Self::start(Scratch::on_sqlite(&[]), forwarders)
    }

    pub(crate) fn start(scratch: Scratch, forwarders: usize) -> Self {
        let mut rig = Self::of(scratch, &["receiver"]);
        (0..forwarders).for_each(|_| rig.add_forwarder());
        rig
    }

    pub(crate) fn of(scratch: Scratch, args: &[&str]) -> Self {
        let mut receiver = scratch.run(args);
        Self { port: receiver.port(LISTENING), receiver, forwarders: Vec::new(), scratch, token: None }
    }

    pub(crate) fn add_forwarder(&mut self) {
        let mut forwarder = self.scratch.run(&["forwarder"]);
        forwarder.line("forwarder ready");
        self.forwarders.push(forwarder);
    }

    /// Ends the receiver with this signal and starts another, on a new port.
    pub(crate) fn restart_receiver(&mut self, signal: Signal) {
        self.receiver.signal(signal);
        self.receiver.exit();
        self.start_receiver();
    }

    /// The one before must have ended.
    pub(crate) fn start_receiver(&mut self) {
        self.receiver = self.scratch.run(&["receiver"]);
        self.port = self.receiver.port(LISTENING);
    }

    #[track_caller]
    pub(crate) fn send(&self, request: &Message) -> Message {
        let mut request = request.clone();
        if let Some(token) = &self.token
            && !request.target().starts_with("/in/")
            && request.header("authorization").or(request.header("cookie")).is_none()
        {
            request = request.bearer(token);
        }
        Connection::open(self.port).send(&request).expect("no answer")
    }

    #[track_caller]
    pub(crate) fn get(&self, target: &str) -> Message {
        self.send(&Message::request("GET", target))
    }

    pub(crate) fn post(&self, target: &str, body: Value) -> Message {
        self.send(&Message::request("POST", target).body(body.to_string()))
    }

    pub(crate) fn patch(&self, target: &str, body: Value) -> Message {
        self.send(&Message::request("PATCH", target).body(body.to_string()))
    }

    pub(crate) fn delete(&self, target: &str) -> Message {
        self.send(&Message::request("DELETE", target))
    }

    pub(crate) fn events(&self, query: &str) -> Events {
        Events::open(self.port, &Message::request("GET", &format!("/api/events{query}"))).unwrap()
    }

    /// Creates an endpoint and gives its id.
    #[track_caller]
    pub(crate) fn endpoint(&self, mut fields: Value) -> String {
        fields.as_object_mut().unwrap().entry("name").or_insert("test".into());
        self.post("/api/endpoints", fields).expect(201)["id"].text().into()
    }

    /// An endpoint that forwards to `app`, with up to three attempts in quick succession.
    pub(crate) fn relay(&self, app: &App) -> String {
        self.relay_to(&app.url("/"))
    }

    pub(crate) fn relay_to(&self, url: &str) -> String {
        self.endpoint(json!({ "forwardUrl": url, "retry": { "maxAttempts": 3, "baseMs": 1 } }))
    }

    #[track_caller]
    pub(crate) fn change(&self, endpoint: &str, fields: Value) -> Value {
        self.patch(&format!("/api/endpoints/{endpoint}"), fields).expect(200)
    }

    /// Adds a destination for `app`, and gives its path in the API.
    #[track_caller]
    pub(crate) fn destination(&self, endpoint: &str, app: &App, mut fields: Value) -> String {
        fields.as_object_mut().unwrap().entry("name").or_insert("app".into());
        fields["url"] = app.url("/").into();
        let created = self.post(&format!("/api/endpoints/{endpoint}/destinations"), fields).expect(201);
        format!("/api/destinations/{}", created["id"].text())
    }

    /// Sends a body to an endpoint, and gives the delivery's id.
    #[track_caller]
    pub(crate) fn deliver(&self, endpoint: &str, body: impl AsRef<[u8]>) -> String {
        self.send(&inbound(endpoint).body(body)).id()
    }

    pub(crate) fn flood(&self, endpoint: &str, count: usize) {
        flood(self.port, endpoint, count);
    }

    #[track_caller]
    pub(crate) fn delivery(&self, id: &str) -> Value {
        self.get(&format!("/api/deliveries/{id}")).expect(200)
    }

    /// The delivery, once it is no longer pending.
    #[track_caller]
    pub(crate) fn finished(&self, id: &str) -> Value {
        eventually("the delivery to finish", || {
            Some(self.delivery(id)).filter(|it| it["status"] != "pending")
        })
    }

    pub(crate) fn replay(&self, id: &str, fields: Value) -> Message {
        self.post(&format!("/api/deliveries/{id}/replay"), fields)
    }

    #[track_caller]
    pub(crate) fn list(&self, endpoint: &str, query: &str) -> Value {
        self.get(&format!("/api/endpoints/{endpoint}/deliveries?{query}")).expect(200)["deliveries"].clone()
    }

    #[track_caller]
    pub(crate) fn read_endpoint(&self, endpoint: &str) -> Value {
        self.get(&format!("/api/endpoints/{endpoint}")).expect(200)
    }

    pub(crate) fn counts(&self, endpoint: &str) -> Value {
        self.read_endpoint(endpoint)["counts"].clone()
    }

    /// The counts, once nothing is pending.
    #[track_caller]
    pub(crate) fn drained(&self, endpoint: &str) -> Value {
        eventually("the backlog to drain", || {
            Some(self.counts(endpoint)).filter(|counts| counts["pending"] == 0)
        })
    }

    pub(crate) fn rows(&self, table: &str) -> i64 {
        self.scratch.number(&format!("SELECT count(*) FROM {table}"))
    }
}

/// A POST to `/in/` and whatever follows.
pub(crate) fn inbound(rest: &str) -> Message {
    Message::request("POST", &format!("/in/{rest}"))
}

/// Sends the numbers below `count` as bodies, over several connections.
pub(crate) fn flood(port: u16, endpoint: &str, count: usize) {
    std::thread::scope(|scope| {
        for first in 0..16 {
            scope.spawn(move || {
                let mut connection = Connection::open(port);
                for number in (first..count).step_by(16) {
                    connection.send(&inbound(endpoint).body(number.to_string())).unwrap().expect(200);
                }
            });
        }
    });
}
